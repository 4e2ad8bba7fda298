"""The release application, which is a conversation, and its tools."""

from .._family import Family


def _load_workflows() -> list[object]:
    from ditto_workflows.release._internal import application

    return [application]


def _load_tools() -> list[object]:
    from . import _release

    return [_release]


FAMILY = Family(workflow_prefix="ditto.chat.", workflows=_load_workflows, tools=_load_tools)
