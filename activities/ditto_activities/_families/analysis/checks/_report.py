"""Checks a data or code report: its pages, citations and numbers and, given the sources, its quotes and SQL."""

import re
import tempfile
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from ditto_activities._publishing._findings import Findings, counted
from ditto_activities._publishing._folder import Folder
from ditto_activities._publishing._manifest import MANIFEST, MARKDOWN, REPORT, Manifest, pretty
from ditto_workflows.analysis import Report
from ditto_workflows.analysis._internal import Issue

from ..evidence._check import check_interpretation, grounds_of
from ..report._files import HTML, RENDERERS, RESULT, pages
from ..report._sections import embedded_files
from ._rerun import rerun
from ._sources import Reader, check_matches, match_sources, project_reader

_MAX_LINE = 10_000_000
_ADVICE_TO_A_MODEL = re.compile(
    r" (Copy (it|a pointer|the path)|Drop it|Name its row|Call it|Quote a whole|Cite a value)\b.*", re.DOTALL
)


def check_analysis(found: Folder, manifest: Manifest | None, sources: Sequence[Path | str]) -> bool:
    """Return False, having checked nothing, if the report cannot be read."""
    if (report := found.load(REPORT, Report)) is None:
        return False
    names = {REPORT, MARKDOWN, HTML, *(file.file for file in report.delivery.files)}
    found.expected |= names
    found.check_hashes([*(manifest.files if manifest else ()), *report.delivery.files, *report.outcome.files])
    if manifest and not found.blames(REPORT):
        found.check_manifest(MANIFEST, manifest, "analysis", report.task_id, names)
    if report.failure:
        found.unchecked.append(
            f"Anything more: the task failed with {report.failure.code}, so it has no answer."
        )
    if report.format == 1 and (
        report.figures or report.failure or (manifest and manifest.renderer == RENDERERS[2])
    ):
        found.fault(REPORT, "altered", "It claims format 1, and is not of that format.")
    _check_pages(report, manifest, found)
    with tempfile.TemporaryDirectory(prefix="ditto-verify-") as name:
        scratch = Path(name)
        copies = match_sources(report, sources, found.root, scratch, found)
        read = project_reader(report, copies, scratch) if copies else None
        _check_claims(report, read, found)
        rerun(found.root, report, copies, scratch, found, searched=check_matches(report, read, found))
    return True


def _check_pages(report: Report, manifest: Manifest | None, found: Folder) -> None:
    made, shown = {RESULT: pretty(report.outcome.result)}, embedded_files(report)
    claim = f"That {MARKDOWN} and {HTML} say what {REPORT} does"
    if any(found.blames(file.file) for file in shown):
        found.unchecked.append(f"{claim}: a file in them has changed.")
    elif found.can_render(manifest, RENDERERS[report.format], claim):
        made |= pages(report, {file.file: (found.root / file.file).read_bytes() for file in shown})
    if agreeing := found.compare(made, REPORT):
        found.checked.append(f"What {REPORT} gives when it is written out again: {', '.join(agreeing)}.")


def _check_claims(report: Report, read: Reader | None, found: Findings) -> None:
    if (interpretation := report.interpretation) is None:
        return
    sources = read or (lambda path: _source_from_quotes(interpretation.issues, path))
    figures = None if report.format == 1 else report.figures
    problems = check_interpretation(interpretation, figures, replace(grounds_of(report), sources=sources))
    for problem in problems:
        found.fault(REPORT, "unsupported", _ADVICE_TO_A_MODEL.sub("", problem))
    quotes = f"The lines quoted by {counted(len(interpretation.issues), 'issue')}"
    if not problems:
        citations = counted(sum(len(insight.evidence) for insight in interpretation.insights), "citation")
        if figures is None:
            found.checked.append(f"{citations} and the numbers in the answer, against the result.")
            found.unchecked.append(
                "That each number is said of its own row: a report of format 1 does not bind them."
            )
        else:
            found.checked.append(
                f"{citations} and {counted(len(figures), 'figure')}, each against what it is bound to."
            )
        if interpretation.issues and read:
            found.checked.append(f"{quotes}, against the sources.")
    if interpretation.issues and not read:
        found.unchecked.append(f"{quotes}: that needs the sources.")


def _source_from_quotes(issues: Sequence[Issue], path: str) -> str:
    """Stand in for a source with just the quoted lines, since the answer may use their numbers."""
    lines = {issue.line: issue.quote for issue in issues if issue.path == path and issue.line <= _MAX_LINE}
    return "\n".join(lines.get(number, "") for number in range(1, max(lines, default=0) + 1))
