"""What a report says, and in which order. Nothing here knows a mode by its name."""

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
    Cite,
    Document,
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
from ._layout import CELL_CHARACTERS, Layout, format_value

_IMAGES, _DIFFS = (".png",), (".patch", ".diff")
_EMBEDDED_FILES = 4
_EMBEDDED_BYTES = 4 * 2**20
_LISTED = 500
# A browser would run what is in a delivered page or drawing, so those are named and not linked.
_INERT = (".csv", ".json", ".log", ".txt", ".sql", ".py", ".md", *_IMAGES, *_DIFFS)
_SCRIPTED = "its replies were written in advance. Everything else ran for real."


def embedded_files(report: Report) -> list[File]:
    """Choose the delivered files that the report shows: the first charts and diffs that fit."""
    chosen: list[File] = []
    for file in report.delivery.files:
        fits = len(chosen) < _EMBEDDED_FILES and sum(f.bytes for f in [*chosen, file]) <= _EMBEDDED_BYTES
        if fits and file.file.lower().endswith(_IMAGES + _DIFFS):
            chosen.append(file)
    return chosen


def compose(report: Report, contents: Mapping[str, bytes]) -> Document:
    """`contents` has the bytes of `embedded_files`, by name."""
    interpretation = report.interpretation
    cited = {
        c.pointer: c.value
        for insight in (interpretation.insights if interpretation else ())
        for c in insight.evidence
    }
    anchors = {pointer: f"c{number}" for number, pointer in enumerate(cited, 1)}
    layout = Layout(anchors)
    result = [*_files_shown(report, contents), *layout.blocks(report.outcome.result)]
    if rest := [(at, layout.cell(cited[at], at, at)) for at in cited if at not in layout.labels]:
        result.append(Section("Other cited values", [Facts(rest)]))

    blocks: list[Block] = []
    if report.instruction:
        blocks.append(Paragraph(report.instruction, label="Request"))
    if any(author.scripted for author in report.authors):
        blocks.append(Paragraph(_SCRIPTED, "warning", "The model was scripted"))
    if interpretation:
        blocks += _answer_sections(interpretation, anchors, layout.labels)
    warnings = [Paragraph(note, "warning") for note in _listed(report.outcome.notes)]
    blocks.append(Section("Result", [*warnings, *result]))
    blocks.append(Section(f"Plan: {clip(report.plan.tool, 200)}", _plan(report)))
    if evidence := _without_empty(report.outcome.evidence):
        blocks.append(Section("How it ran", Layout().blocks(evidence)))
    blocks += [Section("Sources", list(_sources(report))), Section("Files", [_files(report.delivery.files)])]
    models = "".join(f", model {author.model}" for author in report.authors)
    footer = f"Task {report.task_id}{models}. To check this folder, run: dittoctl verify FOLDER SOURCE..."
    return Document(f"Report: {report.mode}", blocks, footer)


def _answer_sections(
    interpretation: Interpretation, anchors: Mapping[str, str], labels: Mapping[str, str]
) -> Iterator[Block]:
    findings = [
        (
            i.text,
            [
                Cite(labels[c.pointer], clip(format_value(c.value), 80), c.pointer, anchors[c.pointer])
                for c in i.evidence
            ],
        )
        for i in interpretation.insights
    ]
    yield Section("Answer", [Paragraph(interpretation.summary, "lead"), Bullets(findings)])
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
    if interpretation.limitations:
        yield Section("Limitations", [Bullets([(text, ()) for text in interpretation.limitations])])


def _files_shown(report: Report, contents: Mapping[str, bytes]) -> Iterator[Block]:
    names = [file.file for file in report.delivery.files if file.file.lower().endswith(_IMAGES + _DIFFS)]
    for name in names[:20]:
        if name not in contents:
            yield Paragraph(f"{name} does not fit in this report. It is in the same folder.", "aside")
        elif name.lower().endswith(_IMAGES):
            yield Image(name, _link(name), contents[name])
        else:
            yield from show_diff(name, contents[name].decode(errors="replace"))


def _plan(report: Report) -> list[Block]:
    if not (arguments := _without_empty(report.plan.arguments)):
        return [Paragraph("It has no arguments.", "aside")]
    blocks = Layout().blocks(arguments)
    has_diff = any(file.file.lower().endswith(_DIFFS) for file in report.delivery.files)
    if has_diff:
        return [
            Paragraph("The diff above shows what it did.", "aside"),
            Section("arguments", blocks, folded=True),
        ]
    return blocks


def _without_empty(value: Any, depth: int = 0) -> Any:
    """Leave out empty fields, and put short lists on one line."""
    if depth < 4 and isinstance(value, dict):
        return {
            key: _without_empty(item, depth + 1) for key, item in value.items() if item not in (None, [], {})
        }
    if depth < 4 and isinstance(value, list):
        if not any(isinstance(item, list | dict) for item in value):
            return json.dumps(value, ensure_ascii=False)[1:-1]
        return [_without_empty(item, depth + 1) for item in value]
    return value


def _sources(report: Report) -> Iterator[Block]:
    rows = []
    for number, source in enumerate(report.sources, 1):
        name = f"{source.name}/" if source.kind == "folder" else source.name
        rows.append(Row(number, [Cell(name), Cell(source.sha256, "hash")]))
    yield Table([Cell("Source"), Cell("SHA-256")], rows)
    options = Layout().blocks(_without_empty(report.read)) if report.read else []
    notes = [Bullets([(note, ()) for note in _listed(report.notes)])] if report.notes else []
    if options or notes:
        yield Section("How they were read", [*options, *notes])


def _files(files: Sequence[File]) -> Table:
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
