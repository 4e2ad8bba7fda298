"""The tools behind conversations, and the check of their folders. Each application brings its own Loop."""

from ditto_activities._publishing._folder import Folder
from ditto_activities._publishing._verify import LayoutCheck

from .._family import Family


def _load_tools() -> list[object]:
    from . import _earlier, _journal

    return [_earlier, _journal]


def _check(found: Folder) -> bool:
    if not found.has("results"):
        return False
    from ._checks import check_conversations

    return bool(check_conversations(found))


FAMILY = Family(tools=_load_tools, folder_checks=[LayoutCheck("conversation", _check)])
