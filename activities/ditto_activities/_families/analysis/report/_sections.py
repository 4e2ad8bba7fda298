"""The parts that every format of a report lays out alike. Nothing here knows a mode by its name."""

import json
from collections.abc import Iterator, Mapping, Sequence
from typing import Any
from urllib.parse import quote

from ditto_workflows import File
from ditto_workflows.analysis import Interpretation, Report

from ._blocks import (
    Block,
    Bullets,
    Cell,
    Facts,
    Image,
    IssueBlock,
    Line,
    Paragraph,
    Row,
    Section,
    Table,
    clip,
)
from ._diff import show_diff
from ._layout import CELL_CHARACTERS, Layout

_IMAGES, DIFFS = (".png",), (".patch", ".diff")
_EMBEDDED_FILES = 4
_EMBEDDED_BYTES = 4 * 2**20
_LISTED = 500
# A browser would run what is in a delivered page or drawing, so those are named and not linked.
_INERT = (".csv", ".json", ".log", ".txt", ".sql", ".py", ".md", *_IMAGES, *DIFFS)
_SCRIPTED = "its replies were written in advance. Everything else ran for real."


def embedded_files(report: Report) -> list[File]:
    """Choose the delivered files that the report shows: the first charts and diffs that fit."""
    chosen: list[File] = []
    for file in report.delivery.files:
        fits = len(chosen) < _EMBEDDED_FILES and sum(f.bytes for f in [*chosen, file]) <= _EMBEDDED_BYTES
        if fits and file.file.lower().endswith(_IMAGES + DIFFS):
            chosen.append(file)
    return chosen


def footer(report: Report) -> str:
    models = "".join(f", model {author.model}" for author in report.authors)
    return f"Task {report.task_id}{models}. To check this folder, run: dittoctl verify FOLDER SOURCE..."


def issues(interpretation: Interpretation) -> Iterator[Block]:
    if interpretation.issues:
        faults = [
            IssueBlock(
                f"{issue.path}, line {issue.line}",
                issue.severity,
                Line(clip(issue.quote, CELL_CHARACTERS), str(issue.line), anchor=f"issue{number}"),
                issue.reason,
                issue.fix,
            )
            for number, issue in enumerate(interpretation.issues, 1)
        ]
        yield Section("Issues", faults)


def scripted_notice(report: Report) -> Iterator[Block]:
    if any(author.scripted for author in report.authors):
        yield Paragraph(_SCRIPTED, "warning", "The model was scripted")


def result_section(
    report: Report, contents: Mapping[str, bytes], layout: Layout, cited: Mapping[str, Any]
) -> Section:
    """`cited` has values by pointer. Those that find no place in the result are listed below it."""
    blocks: list[Block] = [Paragraph(note, "warning") for note in _listed(report.outcome.notes)]
    blocks += [*_files_shown(report, contents), *layout.blocks(report.outcome.result)]
    if rest := [(at, layout.cell(value, at, at)) for at, value in cited.items() if at not in layout.labels]:
        blocks.append(Section("Other cited values", [Facts(rest)]))
    return Section("Result", blocks)


def _files_shown(report: Report, contents: Mapping[str, bytes]) -> Iterator[Block]:
    names = [file.file for file in report.delivery.files if file.file.lower().endswith(_IMAGES + DIFFS)]
    for name in names[:20]:
        if name not in contents:
            yield Paragraph(f"{name} does not fit in this report. It is in the same folder.", "aside")
        elif name.lower().endswith(_IMAGES):
            yield Image(name, _link(name), contents[name])
        else:
            yield from show_diff(name, contents[name].decode(errors="replace"))


def without_empty(value: Any, depth: int = 0) -> Any:
    """Leave out empty fields, and put short lists on one line."""
    if depth < 4 and isinstance(value, dict):
        return {
            key: without_empty(item, depth + 1) for key, item in value.items() if item not in (None, [], {})
        }
    if depth < 4 and isinstance(value, list):
        if not any(isinstance(item, list | dict) for item in value):
            return json.dumps(value, ensure_ascii=False)[1:-1]
        return [without_empty(item, depth + 1) for item in value]
    return value


def sources(report: Report) -> Iterator[Block]:
    rows = []
    for number, source in enumerate(report.sources, 1):
        name = f"{source.name}/" if source.kind == "folder" else source.name
        digest = (
            Cell("queried in place", "null") if source.kind == "database" else Cell(source.sha256, "hash")
        )
        rows.append(Row(number, [Cell(name), digest]))
    yield Table([Cell("Source"), Cell("SHA-256")], rows)
    options = Layout().blocks(without_empty(report.read)) if report.read else []
    notes = [Bullets([(note, ()) for note in _listed(report.notes)])] if report.notes else []
    if options or notes:
        yield Section("How they were read", [*options, *notes])


def files_table(files: Sequence[File]) -> Table:
    rows = [
        Row(n, [Cell(f.file, link=_link(f.file)), Cell(str(f.bytes), "number"), Cell(f.sha256, "hash")])
        for n, f in enumerate(files[:_LISTED], 1)
    ]
    caption = f"{len(files) - _LISTED:,} more are listed in report.json." if len(files) > _LISTED else ""
    return Table([Cell("File"), Cell("Bytes"), Cell("SHA-256")], rows, caption)


def _listed(notes: Sequence[str]) -> list[str]:
    more = [f"{len(notes) - _LISTED:,} more notes are in report.json."] if len(notes) > _LISTED else []
    return [*(clip(note, CELL_CHARACTERS) for note in notes[:_LISTED]), *more]


def _link(name: str) -> str:
    return f"./{quote(name)}" if name.lower().endswith(_INERT) else ""
