"""A report, and any JSON result, in a form for the terminal."""

import json
from collections.abc import Sequence
from typing import Any

from ditto_activities._internal import is_table
from ditto_cli._lines import Part
from ditto_cli._output import Output
from ditto_runtime import Artifacts
from ditto_runtime._internal import start_of
from ditto_workflows.analysis import Interpretation, Report

_ROWS, _COLUMNS, _CELL_CHARACTERS = 25, 12, 200
_DIFF_LINES, _DIFF_BYTES = 120, 2**20
_NOTES = 8
_DIFF_STYLES = {"+++": "bold", "---": "bold", "+": "green", "-": "red", "@@": "cyan", "": ""}
_SEVERITY_STYLES = {"high": "bold red", "medium": "yellow", "low": "dim"}


async def show_report(out: Output, report: Report, artifacts: Artifacts) -> None:
    if report.interpretation:
        _show_answer(out, report.interpretation)
    if isinstance(sql := report.plan.arguments.get("sql"), str):
        parameters = report.plan.arguments.get("parameters")
        out.say()
        out.paragraph(f"{sql.strip()}  -- {_clipped(parameters)}" if parameters else sql.strip(), "dim")
    _show_value(out, _main_figures(report.outcome.tool, report.outcome.result))
    for file in report.outcome.files:
        if file.file.endswith((".diff", ".patch")) and file.bytes <= _DIFF_BYTES:
            _show_diff(out, (await artifacts.get(file.sha256)).decode(errors="replace"))
    reading = [note for note in report.notes if note not in report.outcome.notes]
    if len(reading) > _NOTES + 1:  # Counting one note would take the line that shows it.
        reading[_NOTES:] = [f"The report has {len(reading) - _NOTES} more notes."]
    limitations = report.interpretation.limitations if report.interpretation else ()
    notes = [(note, "yellow") for note in report.outcome.notes]
    notes += [(note, "dim") for note in (*limitations, *reading)]
    if any(author.scripted for author in report.authors):
        notes.append(("The model was scripted.", "yellow"))
    _bullets(out, notes)


def _main_figures(tool: str, result: Any) -> Any:
    """Leave logs, hashes and second views of the same figures to the report."""
    if not isinstance(result, dict):
        return result
    if tool in ("code_patch", "repository_tests"):
        run = result.get("after") or result.get("tests") or {}
        cases = (run.get("summary") or {}).get("cases", [])
        failing = [
            {"test": case["name"], "message": (case.get("message") or "").partition("\n")[0]}
            for case in cases
            if case.get("status") in ("failed", "error")
        ]
        counts = {name: value for name, value in result.items() if isinstance(value, int)}
        titles = {"fixed": "Fixed tests"}
        if "added_as_proof" in result:
            titles["added_as_proof"] = "New tests that fail on the old code"
        lists = {title: [{"test": name} for name in result.get(key, [])] for key, title in titles.items()}
        return {"Failing tests": failing, **lists, **counts}
    if tool == "data_profile" and "overview" in result:
        return result["overview"]
    return result


def _show_value(out: Output, value: Any) -> None:
    """Print JSON data: lists of records and `columns` with `rows` as tables, and the rest as named values."""
    facts: list[tuple[str, Any]] = []
    tables: list[tuple[str, list[str], list[list[Any]]]] = []
    _collect_tables(value, "", facts, tables)
    for name, columns, rows in tables:
        out.say()
        if name:
            out.say(name, "bold")
        out.table(columns[:_COLUMNS], [[_clipped(cell) for cell in row[:_COLUMNS]] for row in rows[:_ROWS]])
        for shown, found, what in ((_ROWS, len(rows), "rows"), (_COLUMNS, len(columns), "columns")):
            if found > shown:
                out.say(f"Showing {shown} of {found:,} {what}.", "dim")
        if not rows:
            out.say("No rows.", "dim")
    if facts:
        out.say()
        out.grid(
            [
                [[(name or "result", "dim")], "null" if fact is None else str(_clipped(fact))]
                for name, fact in facts[: 2 * _ROWS]
            ]
        )
        if len(facts) > 2 * _ROWS:
            out.say(f"Showing {2 * _ROWS} of {len(facts):,} values.", "dim")


def _show_diff(out: Output, diff: str) -> None:
    lines = diff.removesuffix("\n").split("\n")
    out.say()
    for line in lines[:_DIFF_LINES]:
        style = next(style for start, style in _DIFF_STYLES.items() if line.startswith(start))
        out.say(line.removesuffix("\r"), style)
    if len(lines) > _DIFF_LINES:
        out.say(f"Showing {_DIFF_LINES} of {len(lines):,} lines.", "dim")


def _show_answer(out: Output, answer: Interpretation) -> None:
    out.say()
    out.paragraph(answer.summary, "bold")
    _bullets(out, [insight.text for insight in answer.insights])
    for issue in answer.issues:
        out.say()
        out.say(
            [(f"{issue.path}:{issue.line}  ", "bold"), (issue.severity, _SEVERITY_STYLES[issue.severity])]
        )
        out.say(f"    {issue.quote}", "cyan")
        out.paragraph(f"{issue.reason}\nFix: {issue.fix}")


def _bullets(out: Output, lines: Sequence[Part]) -> None:
    if lines:
        out.say()
    for line in lines:
        out.grid([[[("•", "dim")], [line]]], gap=1)


def _collect_tables(value: Any, name: str, facts: list[Any], tables: list[Any]) -> None:
    if is_table(value):
        tables.append((name, value["columns"], value["rows"]))
        # The notes say when a result is truncated.
        shown = ("columns", "rows", "row_count", "truncated", "csv_truncated")
        value = {key: item for key, item in value.items() if key not in shown}
    if isinstance(value, dict):
        for key, item in value.items():
            _collect_tables(item, f"{name}.{key}" if name else key, facts, tables)
    elif isinstance(value, list) and value and all(isinstance(item, dict) for item in value):
        if any(_holds_table(item) for item in value):
            for index, item in enumerate(value):
                _collect_tables(item, f"{name}[{index}]", facts, tables)
        else:
            columns = list(dict.fromkeys(key for item in value for key in item))
            tables.append((name, columns, [[item.get(key) for key in columns] for item in value]))
    elif value != []:
        facts.append((name, value))


def _holds_table(record: dict[str, Any]) -> bool:
    lists = [item for item in record.values() if isinstance(item, list) and item]
    return is_table(record) or ("columns" in record and any(isinstance(item[0], dict) for item in lists))


def _clipped(value: Any) -> Any:
    if isinstance(value, dict | list | bool):
        value = json.dumps(value, ensure_ascii=False)
    return start_of(value, _CELL_CHARACTERS) if isinstance(value, str) else value
