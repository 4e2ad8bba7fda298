"""Decides each column's type from its survey, and converts its cells."""

import math
import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from decimal import Decimal

from ditto_workflows.analysis import ReadOptions

from ._dates import ORDERS, has_short_year, in_century_to, parse_date
from ._grid import EMPTY_TEXT, Grid
from ._limits import ambiguous, shown
from ._numbers import MARKS, parse_number
from ._survey import MAX_CACHED_DATES, MISSING_IN_TEXT, Evidence, Example, Survey, is_missing
from ._table_info import ColumnType

Cells = Sequence[str | float]
# SQLite stores NaN as NULL, and the sqlite3 module binds it several times faster than None.
NULL = math.nan
_ORDER_WORDS = {"dmy": "day first", "mdy": "month first", "ymd": "year first"}
_DATE_NAME = re.compile(
    r"Date|(?i:(?<![a-z])(?:date|fecha|created|updated|ordered|shipped|born)|datum|_at$|_on$|日期|日付)"
)


@dataclass
class ColumnPlan:
    """How to store one column."""

    type: ColumnType
    convert: Callable[[int, str], Cells]
    """Takes a chunk's first row number and its joined cells."""
    notes: list[str] = field(default_factory=list)
    mixed: bool = False
    """Whether some cells are text, which `convert` leaves empty and a second column must keep."""


class _BoundedCache(dict[str, str | float]):
    """A bounded cache whose hits cost only a lookup, which is quicker than `lru_cache` for a million cells."""

    def __init__(self, convert: Callable[[str], str | float]) -> None:
        self._convert = convert

    def __missing__(self, cell: str) -> str | float:
        if len(cell) > 1000:
            return self._convert(cell)
        if len(self) >= MAX_CACHED_DATES:
            self.clear()
        return self.setdefault(cell, self._convert(cell))


def verbatim(*, raw: bool) -> ColumnPlan:
    if raw:
        return ColumnPlan("text", lambda _, column: column.split("\0"))
    note = "Kept as written, as --text asks."
    return ColumnPlan("text", lambda _, column: _cells(column, [""]), [note])


def exact_text(*notes: str) -> ColumnPlan:
    """For a format that has a null of its own, so that no text stands for one."""
    special: dict[str, str | float] = {"": NULL, EMPTY_TEXT: ""}
    return ColumnPlan("text", lambda _, column: [special.get(c, c) for c in column.split("\0")], list(notes))


def unconverted_text(column: str, values: Cells) -> Cells:
    """Return the text of each cell that has content but gave no value."""
    cells = zip(column.split("\0"), values, strict=True)
    return [cell.strip() if value != value and not is_missing(cell) else NULL for cell, value in cells]


class ColumnPlanner:
    """Plans a table's columns together, since one column can settle what another leaves open."""

    def __init__(self, grid: Grid, surveys: dict[int, Survey], options: ReadOptions) -> None:
        self._grid, self._surveys, self._options = grid, surveys, options
        numeric = [s.numbers for s in surveys.values() if s.mostly(s.numbers) and not _why_not_numbers(s)]
        written = [s.numbers for i, s in surveys.items() if i not in grid.float_columns]
        self._marks = _certain_conventions([each for each in written if each in numeric])
        self._orders = _certain_conventions([s.dates for s in surveys.values() if s.mostly(s.dates)])

    def plan(self, index: int, name: str) -> ColumnPlan:
        survey = self._surveys[index]
        if survey.mostly(survey.dates):
            plan = self._dates(survey, name)
        elif not survey.mostly(survey.numbers):
            plan = self._text(survey)
            if 10 * (survey.numbers.count + survey.dates.count) > survey.filled:
                plan.notes.append(
                    "Kept as text, though some cells are numbers or dates: they sort and compare as text."
                )
            return plan
        elif index in self._grid.percent_columns and survey.units == {"%", ""}:
            note = "Only some cells are shown as percentages, so all are as the workbook stores them: 25% is 0.25."
            mixed = survey.numbers.count < survey.filled or survey.numbers.rejected("point") is not None
            plan = ColumnPlan(
                "real", lambda _, column: list(map(_fraction, column.split("\0"))), [note], mixed
            )
        elif reason := _why_not_numbers(survey):
            plan = self._text(survey)
            plan.notes.append(f"Kept as text, since {reason}.")
            return plan
        else:
            plan = self._numbers(survey, name, index in self._grid.float_columns)
        plan.notes += _missing_note(survey, set(survey.missing))
        return plan

    def _text(self, survey: Survey) -> ColumnPlan:
        return _text(survey) if self._grid.declared is None else exact_text()

    def _numbers(self, survey: Survey, name: str, own_point: bool) -> ColumnPlan:
        unit = max(survey.units, default="")
        signs = survey.symbols & {".", ","}
        hint = None
        # Beside 500, 1.250 may well be in thousands whatever the delimiter.
        if not survey.bare and (self._grid.delimiter, signs) in ((",", {"."}), (";", {","})):
            hint = "point" if signs == {"."} else "comma", "as is usual with this delimiter"
        if unit in ("$", "£", "¥", "￥", "₹", "元", "円") and signs == {","}:
            hint = "point", "as is usual with this currency"
        if own_point:
            mark, why = "point", "as the workbook stores them"
        else:
            mark, why = self._choose(
                survey.numbers, name, "--decimal", self._options.decimal, self._marks, hint
            )
        kind: ColumnType = "real" if mark in survey.fractional else "integer"
        stray = survey.numbers.rejected(mark) is not None
        plan = ColumnPlan(kind, _number_converter(survey, mark, unit, stray))
        plan.mixed = stray or survey.numbers.count < survey.filled
        group = "," if mark == "point" else "."
        gaps = [
            sign for sign in sorted(survey.symbols) if sign in f"{group}'’" or (sign.isspace() and not unit)
        ]
        if why and not own_point and (gaps or mark == "comma" or len(survey.numbers.possible()) > 1):
            plan.notes.append(f"Numbers are read with a decimal {mark}, {why}.")
        if gaps:
            plan.notes.append(f"{' or '.join(map(repr, gaps))} separates thousands.")
        if unit:
            plan.notes.append(f"The sign {unit} is removed, and the numbers are not scaled.")
        if self._grid.declared is not None and not own_point:
            plan.notes.append("Numbers in quotes are read as numbers. Use --text to keep them as written.")
        if "(" in survey.symbols:
            plan.notes.append("Numbers in brackets are negative.")
        if _DATE_NAME.search(name) and _look_serial(survey):
            plan.notes.append(
                "Kept as numbers, though they look like a spreadsheet's serial dates. "
                "In SQL, date(value + 2415018.5) gives the day."
            )
        if kind == "real" and survey.digits > 17:
            plan.notes.append("Numbers are rounded to about 16 digits. Use --text to keep them all.")
        return plan

    def _dates(self, survey: Survey, name: str) -> ColumnPlan:
        dotted = all(
            text[:6].count(".") == 2 for p, (_, text) in survey.dates.examples.items() if p != (0, 0, 0)
        )
        hint = ("dmy", "as is usual with dots") if dotted else None
        order, why = self._choose(
            survey.dates, name, "--date-order", self._options.date_order, self._orders, hint
        )
        index = ORDERS.index(order)
        mixed = survey.dates.count < survey.filled or survey.dates.rejected(order) is not None

        latest = self._options.latest_year
        if latest is None and not self._grid.first_release and (late := survey.late_years.get(index)):
            raise ambiguous(
                f"{self._grid.place}, column {shown(name)}: the year of {_cite(late)} could be in the 1900s or "
                "the 2000s. Give the last year that two digits can mean, such as --latest-year 2029 for 1930 to "
                f"2029, or keep the column as written with --text {shown(name)}."
            )

        def one(cell: str) -> str | float:
            readings = parse_date(cell)
            day = readings[index] if readings else None
            if day and latest and has_short_year(cell, day):
                day = in_century_to(latest, day)
            return f"{day} 00:00:00" if day and survey.timed and len(day) == 10 else day or NULL

        known = _BoundedCache(one)

        def convert(_: int, column: str) -> Cells:
            if survey.reformatted or mixed or not column.isascii():
                return list(map(known.__getitem__, column.split("\0")))
            return _cells(column, survey.missing, strip=survey.padded)

        plan = ColumnPlan("datetime" if survey.timed else "date", convert, mixed=mixed)
        if why:
            plan.notes.append(f"Dates are read {_ORDER_WORDS[order]}, {why}.")
        if survey.reformatted:
            plan.notes.append(f"Dates are rewritten as YYYY-MM-DD{' HH:MM:SS' if survey.timed else ''}.")
        if survey.short_year:
            first, last = (
                (latest - 99, latest) if latest else (1969, 2068 if survey.late_years.get(index) else 2029)
            )
            plan.notes.append(
                f"Two-digit years are taken to lie between {first} and {last}. --latest-year sets the range."
            )
        return plan

    def _choose(
        self,
        evidence: Evidence,
        name: str,
        flag: str,
        given: str | None,
        elsewhere: set[str],
        hint: tuple[str, str] | None,
    ) -> tuple[str, str]:
        """Return the convention and the reason for it, which is empty where the choice changes nothing."""
        possible = evidence.possible()
        if possible and not evidence.ambiguous_example(possible):
            others = [example for c in evidence.conventions if (example := evidence.rejected(c))]
            return possible[0], f"as {_cite(max(others))} shows" if others else ""
        if given and (given in possible or not possible):
            return given, f"as {flag} asks"
        if len(elsewhere) == 1 and elsewhere <= set(possible):
            return min(elsewhere), "like the table's other columns"
        if hint and hint[0] in possible and not elsewhere:
            return hint
        if example := evidence.ambiguous_example(possible):
            problem = f"{_cite(example)} can be read in more than one way"
        else:
            clash = sorted({e for c in evidence.conventions[:2] if (e := evidence.rejected(c))})
            problem = f"{' and '.join(map(_cite, clash))} follow different conventions"
        choices = " or ".join(f"{flag} {choice}" for choice in possible or evidence.conventions)
        raise ambiguous(
            f"{self._grid.place}, column {shown(name)}: {problem}. "
            f"Choose {choices}, or keep the column as written with --text {shown(name)}."
        )


def _fraction(cell: str) -> float:
    if not (number := parse_number(cell)) or not (text := number.readings[MARKS.index("point")]):
        return NULL
    return float(Decimal(text).scaleb(-2 if number.unit else 0))


def _look_serial(survey: Survey) -> bool:
    """Tell whether the sampled numbers, as days since 1900, fall between 1954 and 2064."""
    examples = [text for _, text in survey.numbers.examples.values()]
    return survey.whole_digits <= 5 and all(
        re.fullmatch(r"[2-5][0-9]{4}(?:[.,][0-9]+)?", text) for text in examples
    )


def _cite(example: Example) -> str:
    return f"{shown(example[1])} in row {example[0]}"


def _certain_conventions(columns: list[Evidence]) -> set[str]:
    return {possible[0] for evidence in columns if len(possible := evidence.possible()) == 1}


def _why_not_numbers(survey: Survey) -> str | None:
    units = survey.units - {""}
    if survey.code:
        return f"a number would not keep {shown(survey.code)} as it is"
    if survey.whole_digits > (15 if survey.fractional >= set(survey.numbers.possible()) else 18):
        return "its numbers are too long to store exactly"
    if not survey.symbols and not units and 2 * survey.tokens > survey.filled - survey.numbers.count:
        return "it mixes whole numbers with codes: they sort and compare as text"
    if len(units) > 1 or (units & set("%‰") and "" in survey.units):
        listed = ", ".join(unit or "none" for unit in sorted(survey.units))
        return f"its numbers have different units ({listed}) and cannot be added up"
    return None


def _text(survey: Survey) -> ColumnPlan:
    absent = (MISSING_IN_TEXT | {""}) & survey.missing.keys()
    notes = ["Spaces around the cells are removed."] if survey.padded else []
    if "NA" in absent and 2 * survey.regions > survey.filled:
        absent -= {"NA"}
        notes.append("'NA' is kept as a value, since the other cells are codes like it.")

    notes += _missing_note(survey, set(absent))
    return ColumnPlan("text", lambda _, column: _cells(column, absent, strip=survey.padded), notes)


def _cells(column: str, absent: Iterable[str], *, strip: bool = False) -> Cells:
    cells = column.split("\0")
    if strip:
        cells = list(map(str.strip, cells))
    nulls: dict[str, str | float] = dict.fromkeys(absent, NULL)
    return list(map(nulls.get, cells, cells)) if nulls else cells


def _missing_note(survey: Survey, tokens: set[str]) -> list[str]:
    counts = ", ".join(f"{token!r} ({survey.missing[token]:,})" for token in sorted(tokens) if token)
    return [f"Read as missing: {counts}."] if counts else []


def _number_converter(survey: Survey, mark: str, unit: str, stray: bool) -> Callable[[int, str], Cells]:
    index = MARKS.index(mark)
    make: Callable[[str], int | float] = float if mark in survey.fractional else int
    keep = "+-−eE" + ".,"[index]
    changes = [(sign, "") for sign in (unit, *survey.symbols) if sign and sign not in keep]
    changes += [(",", "."), ("−", "-")]

    def plain(text: str) -> str:
        for old, new in changes:
            text = text.replace(old, new)
        return text

    absent = set(map(plain, survey.missing))

    def convert(first: int, column: str) -> Cells:
        if stray or first in survey.irregular:
            found = map(parse_number, column.split("\0"))
            return [make(text) if number and (text := number.readings[index]) else NULL for number in found]
        cells = _cells(plain(column), absent, strip=survey.padded or bool(unit))
        # SQLite turns digits into an integer exactly, but its decimals can be off in the last place.
        return list(map(float, cells)) if make is float else cells

    return convert
