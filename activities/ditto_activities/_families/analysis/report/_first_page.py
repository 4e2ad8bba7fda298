"""A report of format 1. Its bytes stay as they are, so that `verify` can write a released folder's pages again."""

from collections.abc import Iterator, Mapping

from ditto_workflows.analysis import Interpretation, Report

from ._blocks import Block, Bullets, Cite, Document, Paragraph, Section, clip
from ._layout import Layout, format_value
from ._sections import (
    DIFFS,
    files_table,
    footer,
    issues,
    result_section,
    scripted_notice,
    sources,
    without_empty,
)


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
    result = result_section(report, contents, layout, cited)

    blocks: list[Block] = []
    if report.instruction:
        blocks.append(Paragraph(report.instruction, label="Request"))
    blocks += scripted_notice(report)
    if interpretation:
        blocks += _answer_sections(interpretation, anchors, layout.labels)
    blocks.append(result)
    blocks.append(Section(f"Plan: {clip(report.plan.tool, 200)}", _plan(report)))
    if evidence := without_empty(report.outcome.evidence):
        blocks.append(Section("How it ran", Layout().blocks(evidence)))
    blocks += [
        Section("Sources", list(sources(report))),
        Section("Files", [files_table(report.delivery.files)]),
    ]
    return Document(f"Report: {report.mode}", blocks, footer(report))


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
    yield from issues(interpretation)
    if interpretation.limitations:
        yield Section("Limitations", [Bullets([(text, ()) for text in interpretation.limitations])])


def _plan(report: Report) -> list[Block]:
    if not (arguments := without_empty(report.plan.arguments)):
        return [Paragraph("It has no arguments.", "aside")]
    blocks = Layout().blocks(arguments)
    has_diff = any(file.file.lower().endswith(DIFFS) for file in report.delivery.files)
    if has_diff:
        return [
            Paragraph("The diff above shows what it did.", "aside"),
            Section("arguments", blocks, folded=True),
        ]
    return blocks
