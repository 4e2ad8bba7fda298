"""The data and code workflows, their tools and the check of their reports."""

from collections.abc import Sequence
from pathlib import Path

from ditto_activities._publishing._folder import Folder
from ditto_activities._publishing._manifest import Manifest
from ditto_activities._publishing._verify import ReportCheck

from .._family import Family


def _load_workflows() -> list[object]:
    from ditto_workflows.analysis import MODES

    return [*MODES.values()]


def _load_tools() -> list[object]:
    from . import _publish, _sources, _stages
    from .code import _baseline, _patching, _project, _searching
    from .data import _follow_up, _material, _tools

    return [
        _sources,
        _stages,
        _publish,
        _material,
        _tools,
        _follow_up,
        _project,
        _searching,
        _baseline,
        _patching,
    ]


def _check(found: Folder, manifest: Manifest | None, sources: Sequence[Path | str]) -> bool:
    from .checks._report import check_analysis

    return check_analysis(found, manifest, sources)


FAMILY = Family(
    workflow_prefix="ditto.",
    workflows=_load_workflows,
    tools=_load_tools,
    folder_checks=[ReportCheck("analysis", _check, reads_sources=True)],
)
