"""`report.md`."""

import json
from collections.abc import Iterator
from typing import Any

from ditto_workflows.analysis import Interpretation, Report

from .._markup import code_block, code_span, inline, table

_ROWS_SHOWN = 50
_JSON_SHOWN = 6000


def render_markdown(report: Report) -> str:
    return "\n\n".join(_blocks(report)) + "\n"


def _blocks(report: Report) -> Iterator[str]:
    yield f"# Report: {inline(report.mode)}"
    if report.instruction:
        yield f"**Request:** {inline(report.instruction)}"
    if any(author.scripted for author in report.authors):
        yield "**The model was scripted:** its replies were written in advance. Everything else ran for real."
    if report.interpretation:
        yield from _interpretation(report.interpretation)
    yield "## Result"
    yield from (f"**{inline(note)}**" for note in report.outcome.notes)
    yield from _result(report.outcome.result)
    yield f"## Plan: {inline(report.plan.tool)}"
    for name, value in report.plan.arguments.items():
        yield f"{inline(name)}:"
        yield code_block(value) if isinstance(value, str) else _json_block(value, "report.json")
    yield "## Sources"
    yield table(["Source", "SHA-256"], [[source.name, source.sha256] for source in report.sources])
    if report.notes:
        yield "\n".join(f"- {inline(note)}" for note in report.notes)
    yield "## Files"
    yield table(["File", "Bytes", "SHA-256"], [[f.file, f.bytes, f.sha256] for f in report.delivery.files])
    models = "".join(f", model {inline(author.model)}" for author in report.authors)
    yield f"Task {inline(report.task_id)}{models}."


def _interpretation(interpretation: Interpretation) -> Iterator[str]:
    yield "## Answer"
    yield inline(interpretation.summary)
    for insight in interpretation.insights:
        cited = [
            code_span(f"{c.pointer} = {json.dumps(c.value, ensure_ascii=False)}") for c in insight.evidence
        ]
        yield f"- {inline(insight.text)}" + (f" ({', '.join(cited)})" if cited else "")
    for issue in interpretation.issues:
        yield f"### {inline(issue.path)}, line {issue.line} ({issue.severity})"
        yield code_block(issue.quote)
        yield f"{inline(issue.reason)}\n\n**Fix:** {inline(issue.fix)}"
    if interpretation.limitations:
        yield "## Limitations"
        yield "\n".join(f"- {inline(text)}" for text in interpretation.limitations)


def _result(result: Any) -> Iterator[str]:
    from .._evidence._catalog import _is_table

    if not _is_table(result):
        yield _json_block(result, "result.json")
        return
    rows = result["rows"]
    yield table(result["columns"], rows[:_ROWS_SHOWN]) if rows else "No rows."
    if len(rows) > _ROWS_SHOWN:
        yield f"This table shows the first {_ROWS_SHOWN} rows."


def _json_block(value: Any, whole: str) -> str:
    text = json.dumps(value, ensure_ascii=False, indent=2)
    return code_block(text[:_JSON_SHOWN], "json") + (
        f"\n\nThe rest is in {whole}." * (len(text) > _JSON_SHOWN)
    )
