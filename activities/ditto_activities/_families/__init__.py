"""The bundled families, and what takes all of them."""

import os
from collections.abc import Collection, Sequence

from ditto_runtime._internal import UNDO_LOOP, Components, UndoLoop

from .._publishing._findings import ReportVerification
from .._publishing._verify import verify_folder
from . import agent, analysis, conversation, jobs, release
from ._family import Family

_UNDO = Family(workflow_prefix=UNDO_LOOP, workflows=lambda: [UndoLoop])
"""The engine's own Loop, so that whatever replays the bundled ones has it too."""

_PACKAGES = (analysis, agent, jobs, conversation, release)
FAMILIES: tuple[Family, ...] = (*(package.FAMILY for package in _PACKAGES), _UNDO)


def tools_of(names: Collection[str]) -> list[object]:
    """Load the tools of the families whose packages have these names, here and in `ditto_workflows`."""
    return [each.FAMILY.tools() for each in _PACKAGES if each.__name__.rpartition(".")[2] in names]


def bundled_loop(workflow_type: str) -> type | None:
    """Find a Loop's class, trying first the family whose prefix fits best, so that no other is loaded."""
    fitting = [family for family in FAMILIES if workflow_type.startswith(family.workflow_prefix)]
    for family in sorted(fitting, key=lambda family: len(family.workflow_prefix), reverse=True):
        if loop := Components().add(family.workflows()).workflows.get(workflow_type):
            return loop
    return None


def verify_report(
    folder: str | os.PathLike[str], sources: Sequence[str | os.PathLike[str]] = ()
) -> ReportVerification:
    """Check the folder of a data or code task, of a job recovery, or of conversations.

    Given a data or code task's `sources`, also check their hashes, the quoted lines, and that the SQL gives the
    result. Raises INVALID_INPUT for a folder that holds no report, or a SOURCE_ error for an unreadable source.
    """
    return verify_folder(folder, sources, [check for family in FAMILIES for check in family.folder_checks])
