"""A report of format 2: the question, the answer and the result first, and how they came about folded away."""

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from ditto_workflows.analysis import Plan, Report
from ditto_workflows.analysis._internal import Figure

from ..evidence._catalog import scalars
from ..evidence._check import grounds_of, prose
from ..evidence.figures._units import write_column
from ._blocks import Block, Cell, Cite, Document, Findings, Paragraph, Prose, Row, Run, Section, Table, clip
from ._layout import Layout, format_value
from ._sections import files_table, footer, issues, result_section, scripted_notice, sources, without_empty
from ._sql_lines import readable

_TITLE_CHARACTERS = 200
_LINKED_OPERANDS = 12
_FAILED = {
    "explain": (
        "No explanation",
        "The result below was computed from the sources, but no explanation of it passed the checks, so none is given.",
    ),
    "plan": (
        "Not proven",
        "The task failed. What follows is its last attempt, which did not pass the checks.",
    ),
}
_INTERRUPTED = "The result below was computed from the sources, but explaining it failed with {code}."
_KINDS = {
    "cell": "A cell",
    "derived": "Computed",
    "method": "Part of the method",
    "asked": "From the question",
}
_FORMULAS = {
    "count": "the number of rows",
    "distinct": "the number of different values",
    "change": "the relative change",
    "at_least": "a lower bound",
    "at_most": "an upper bound",
}


def compose(report: Report, contents: Mapping[str, bytes]) -> tuple[Document, Document]:
    """Give the report with its details in the open, and with them folded. `contents` has `embedded_files` by name."""
    page = _Page(report)
    result = page.result(contents)
    title = clip(" ".join((report.instruction or f"The result of {report.mode}").split()), _TITLE_CHARACTERS)
    blocks: list[Block] = []
    if report.instruction and len(report.instruction) > _TITLE_CHARACTERS:
        blocks.append(Paragraph(report.instruction, label="Request"))
    if report.failure:
        label, notice = _FAILED[report.failure.stage]
        if report.failure.stage == "explain" and report.failure.code != "CLAIM_REJECTED":
            notice = _INTERRUPTED.format(code=report.failure.code)
        blocks.append(Paragraph(notice, "warning", label))
    blocks += [*page.answer(), *scripted_notice(report), result]
    if report.interpretation and report.interpretation.limitations:
        places = [f"limitations[{index}]" for index in range(len(report.interpretation.limitations))]
        blocks.append(Section("Limitations", [Findings([(page.runs(place), ()) for place in places])]))
    details = list(page.details())

    def document(*, folded: bool) -> Document:
        sections = [Section(name, inner, folded, anchor) for name, inner, anchor in details if inner]
        return Document(title, [*blocks, Section("Details", sections)], footer(report), "answer")

    return document(folded=False), document(folded=True)


class _Page:
    def __init__(self, report: Report) -> None:
        self._report, self._figures = report, report.figures
        self._texts = prose(report.interpretation) if report.interpretation else {}
        grounds = grounds_of(report)
        self._values, self._cells = grounds.values, grounds.cells
        insights = report.interpretation.insights if report.interpretation else ()
        cited = [citation.pointer for insight in insights for citation in insight.evidence]
        cited += [pointer for figure in self._figures for pointer in self._operands(figure)]
        self._anchors = {at: f"c{n}" for n, at in enumerate(dict.fromkeys(cited), 1) if at in self._values}
        written = {
            cell.pointer: text
            for column in self._cells.columns.values()
            for cell, text in zip(
                column.cells, write_column([(c.value, c.unit) for c in column.cells]), strict=True
            )
        }
        self._layout = Layout(self._anchors, written)

    def _operands(self, figure: Figure) -> list[str]:
        """Give a figure's cells. A whole column is linked by its first."""
        columns = self._cells.columns
        found = [columns[at].cells[0].pointer if "*" in at and at in columns else at for at in figure.cells]
        return found[:_LINKED_OPERANDS]

    def result(self, contents: Mapping[str, bytes]) -> Section:
        cited = {at: self._values[at] for at in self._anchors}
        return result_section(self._report, contents, self._layout, cited)

    def answer(self) -> Iterator[Block]:
        """Call it after `result`, which names the cells."""
        if not (interpretation := self._report.interpretation):
            return
        yield Prose(self.runs("summary"))
        findings = []
        for index, insight in enumerate(interpretation.insights):
            place = f"insights[{index}].text"
            linked = {at for figure in self._figures if figure.place == place for at in figure.cells}
            unsaid = [
                c for c in insight.evidence if c.pointer not in linked and not _is_said(c.value, insight.text)
            ]
            if insight.text != interpretation.summary or unsaid:
                findings.append(
                    (self.runs(place), [self._cite(c.pointer) for c in unsaid if c.pointer in self._anchors])
                )
        yield from [Findings(findings)] if findings else []
        yield from issues(interpretation)

    def _cite(self, pointer: str) -> Cite:
        value = clip(format_value(self._values[pointer]), 80)
        return Cite(self._layout.labels[pointer], value, pointer, self._anchors[pointer])

    def runs(self, place: str) -> list[Run]:
        """Split a text at its figures. One that is a cell links to the cell, and any other to its line of the table."""
        text, runs, last = self._texts[place], [], 0
        for number, figure in enumerate(self._figures, 1):
            if figure.place == place and last <= figure.start < figure.end:
                is_cell = figure.kind == "cell" and figure.cells and figure.cells[0] in self._anchors
                anchor = self._anchors[figure.cells[0]] if is_cell else f"f{number}"
                runs += [
                    Run(text[last : figure.start]),
                    Run(text[figure.start : figure.end], anchor, self._how(figure)),
                ]
                last = figure.end
        return [run for run in [*runs, Run(text[last:])] if run.text]

    def _how(self, figure: Figure) -> str:
        functions = re.findall(r"(?:^|(?<=\())([a-z_]+)\(", figure.formula or "")
        names = [
            f"all of {self._cells.columns[at].name}"
            if "*" in at and at in self._cells.columns
            else self._layout.labels.get(at, at)
            for at in figure.cells[:_LINKED_OPERANDS]
        ]
        more = [f"{len(figure.cells) - len(names)} more"] if len(figure.cells) > len(names) else []
        parts = [
            " for ".join(_FORMULAS.get(name, f"the {name}") for name in functions),
            ", ".join([*names, *more]),
        ]
        return ": ".join(filter(None, [_KINDS[figure.kind], " of ".join(filter(None, parts))]))

    def _figure_table(self) -> list[Block]:
        rows = []
        for number, figure in enumerate(self._figures, 1):
            operands = [at for at in self._operands(figure) if at in self._anchors]
            link = self._anchors[operands[0]] if operands else "plan" if figure.kind == "method" else ""
            text = self._texts.get(figure.place, "")[figure.start : figure.end]
            how = Cell(self._how(figure), link=f"#{link}" if link else "")
            rows.append(
                Row(
                    number,
                    [
                        Cell(text, anchor=f"f{number}"),
                        how,
                        Cell(figure.formula or ", ".join(figure.cells), "code"),
                    ],
                )
            )
        return [Table([Cell("Figure"), Cell("Bound to"), Cell("In result.json")], rows)] if rows else []

    def details(self) -> Iterator[tuple[str, Sequence[Block], str]]:
        report = self._report
        if report.failure and report.failure.message:
            yield "Why the task failed", Layout().blocks(report.failure.message, name="content"), ""
        yield "What each figure is bound to", self._figure_table(), ""
        is_sql = any(entry.name == "sql" for entry in scalars(report.plan.arguments))
        yield "The SQL" if is_sql else f"The plan: {clip(report.plan.tool, 200)}", _plan(report.plan), "plan"
        looks = [
            Section(
                f"{number}. {clip(each.plan.tool, 200)}",
                [*_plan(each.plan), *Layout().blocks(each.answer, name="content")],
            )
            for number, each in enumerate(report.lookups, 1)
        ]
        yield "What the model looked at first", looks, ""
        earlier = [
            Section(
                clip(each.instruction or "No question", _TITLE_CHARACTERS),
                [Paragraph(each.task_id, "aside", "Task"), *_plan(each.plan)],
            )
            for each in report.follows
        ]
        yield "Earlier questions", earlier, ""
        evidence = without_empty(report.outcome.evidence)
        yield "How it ran", Layout().blocks(evidence) if evidence else [], ""
        yield "Sources", list(sources(report)), ""
        yield "Files", [files_table(report.delivery.files)], ""


def _is_said(value: object, text: str) -> bool:
    return isinstance(value, str) and bool(value) and value.casefold() in text.casefold()


def _plan(plan: Plan) -> list[Block]:
    arguments = without_empty(_with_readable_sql(plan.arguments))
    return Layout().blocks(arguments) if arguments else [Paragraph("It has no arguments.", "aside")]


def _with_readable_sql(value: Any, depth: int = 0) -> Any:
    if depth < 4 and isinstance(value, dict):
        return {
            key: readable(item)
            if key == "sql" and isinstance(item, str)
            else _with_readable_sql(item, depth + 1)
            for key, item in value.items()
        }
    return (
        [_with_readable_sql(item, depth + 1) for item in value]
        if depth < 4 and isinstance(value, list)
        else value
    )
