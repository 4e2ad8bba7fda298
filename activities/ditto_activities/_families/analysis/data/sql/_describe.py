"""The text from which a model writes SQL."""

import re
import sqlite3
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from typing import Protocol

from ._inferred_joins import candidates, values_match_key
from ._samples import copy_columns, one_line, sample_column
from ._schema import Column, Table, open_snapshot, quote, read_tables, sql_name

# Work is bounded in cells and steps, never in time, so that a snapshot always gives the same text.
_CELLS_PER_TABLE = 10_000_000
_CELLS_IN_ALL = 30_000_000
_FEWEST_ROWS = 1000
_COLUMNS_AT_ONCE = 100
_MILLION_STEPS_PER_COLUMN = 300
_JOINS_TRIED = 200
_ROWS_READ_FOR_JOINS = 5_000_000
_TABLES_JOINED = 50
_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|\d+|[^\W\d_]")


def describe(
    database: Path, *, notes: Mapping[str, Sequence[str]] = {}, question: str = "", budget: int = 24000
) -> str:
    """Return CREATE statements with keys, likely joins, row counts and sample values, in at most `budget` characters.

    If that is too few, samples go first, then columns, then names. Tables that the question mentions keep
    their detail longest, and closing comments say what was left out. `notes` are remarks by table name.
    """
    with open_snapshot(database) as db:
        tables = by_relevance(read_tables(db), question)
        writer = _SchemaWriter(db, notes, question, [table for table, _ in tables[:_TABLES_JOINED]])
        blocks = fit(tables, writer, budget)
    return ("\n".join(blocks) or "-- The database has no tables.")[:budget]


class Writer(Protocol):
    """Writes a table's statement on one line, or with samples."""

    def brief(self, table: Table, room: int | None = None) -> str: ...

    def full(self, table: Table) -> str: ...


@dataclass
class _SchemaWriter:
    db: sqlite3.Connection
    notes: Mapping[str, Sequence[str]]
    question: str
    joinable: Sequence[Table]
    cells_left: int = _CELLS_IN_ALL
    joins_left: int = _JOINS_TRIED
    join_rows_left: int = _ROWS_READ_FOR_JOINS

    def brief(self, table: Table, room: int | None = None) -> str:
        """The statement on one line. With `room`, only as many columns as fit, the likeliest first."""
        if table.fault:
            return one_line(f"-- {sql_name(table.name)} cannot be queried: {table.fault[:200]}")
        head, columns, keys = self._head(table, self._rows(table)), table.columns, _constraints(table)
        if room is not None:
            asked, kept, keys = _words(self.question), set(), []
            room -= len(head) + 50
            for column in sorted(columns, key=lambda c: (not c.key_position, -_word_overlap(c.name, asked))):
                room -= len(_definition(column, table)) + 2
                if room >= 0:
                    kept.add(column)
            columns = tuple(column for column in columns if column in kept)
        cut = len(table.columns) - len(columns)
        body = ", ".join([*(_definition(column, table) for column in columns), *keys])
        return f"{head}{body});" + (f" -- {cut} more columns left out" if cut else "")

    def full(self, table: Table) -> str:
        rows = self._rows(table)
        if not rows:
            return self.brief(table)
        cells = min(_CELLS_PER_TABLE, self.cells_left)
        read = min(rows, max(cells // len(table.columns), _FEWEST_ROWS))
        self.cells_left -= read * len(table.columns)
        joins = dict(self._joins(table))
        parts = [
            (_definition(c, table), sample + joins.get(c.name, ""))
            for c, sample in zip(table.columns, self._samples(table, rows, read), strict=True)
        ]
        parts += [(constraint, "") for constraint in _constraints(table)]
        lines = [
            f"  {text}{',' if at < len(parts) else ''}{f' -- {remark}' if remark else ''}"
            for at, (text, remark) in enumerate(parts, 1)
        ]
        return "\n".join([self._head(table, rows), *lines, ");"])

    def _joins(self, table: Table) -> Iterator[tuple[str, str]]:
        """Remark, by column, on the joins that names suggest and values bear out, where no key is declared."""
        settled = {column for link in table.foreign_keys for column in link.columns}
        for column, parent, key in candidates(table, self.joinable):
            if column not in settled and self._refers(table, column, parent, key):
                settled.add(column)
                yield column, one_line(f"; matches {sql_name(parent.name)}.{sql_name(key)}")

    def _refers(self, table: Table, column: str, parent: Table, key: str) -> bool:
        self.joins_left -= 1
        if self.joins_left < 0 or not 0 < (rows := self._rows(parent) or 0) <= self.join_rows_left:
            return False
        self.join_rows_left -= rows
        with suppress(sqlite3.OperationalError, sqlite3.DataError):
            return values_match_key(self.db, table.name, column, parent.name, key)
        return False

    def _head(self, table: Table, rows: int | None) -> str:
        remarks = [] if rows is None else [f"{rows} row{'' if rows == 1 else 's'}"]
        remarks += [f"virtual table ({table.module})"] if table.module else []
        remarks += self.notes.get(table.name, ())
        comments = "".join(f"-- {one_line(remark[:500])}\n" for remark in remarks)
        return f"{comments}CREATE {'VIEW' if table.is_view else 'TABLE'} {sql_name(table.name)} ("

    def _rows(self, table: Table) -> int | None:
        # A view is never run: it can cost as much as any query.
        if not table.is_view and not table.fault:
            self._limit_steps()
            with suppress(sqlite3.OperationalError):
                return int(self.db.execute(f"SELECT count(*) FROM {quote(table.name)}").fetchone()[0])
        return None

    def _samples(self, table: Table, rows: int, read: int) -> Iterator[str]:
        for start in range(0, len(table.columns), _COLUMNS_AT_ONCE):
            source, columns = table.name, table.columns[start : start + _COLUMNS_AT_ONCE]
            if len(table.columns) > _COLUMNS_AT_ONCE:
                self._limit_steps()
                with suppress(sqlite3.OperationalError, sqlite3.DataError):
                    source = copy_columns(self.db, table.name, [column.name for column in columns], read)
            for column in columns:
                self._limit_steps()
                try:
                    yield sample_column(self.db, source, column.name, rows, read, self.question)
                except (sqlite3.OperationalError, sqlite3.DataError):
                    yield "values could not be sampled"

    def _limit_steps(self) -> None:
        calls = count()
        self.db.set_progress_handler(lambda: next(calls) > _MILLION_STEPS_PER_COLUMN, 1_000_000)


def fit(
    ranked: list[tuple[Table, bool]], writer: Writer, budget: int, spell: Callable[[str], str] = sql_name
) -> list[str]:
    no_samples = "-- To save space, sample values are left out of the tables written on one line."
    briefs = {table.name: writer.brief(table) for table, _ in ranked}
    crowded = sum(len(text) + 1 for text in briefs.values()) + len(no_samples) > budget
    names_room = min(budget // 4, sum(len(spell(name)) + 2 for name in briefs) + 80) if crowded else 0
    room = budget - names_room - len(no_samples) - 1
    blocks: dict[str, str] = {}
    tried: set[str] = set()
    detailed: set[str] = set()

    def place(table: Table, text: str) -> bool:
        nonlocal room
        cost = len(text) - (len(blocks[table.name]) if table.name in blocks else -1)
        if cost > room:
            return False
        room -= cost
        blocks[table.name] = text
        return True

    def add_briefs(tables: list[Table]) -> None:
        for table in tables:
            too_wide = len(briefs[table.name]) > budget // 2
            if not place(table, briefs[table.name]) and (too_wide or not blocks) and room > 200:
                place(table, writer.brief(table, room - 1 if len(ranked) == 1 else room // 2))

    def add_samples(tables: list[Table]) -> None:
        for table in tables:
            # A remark takes at least this much, so a table that cannot fit is not read.
            if table.name in blocks.keys() - tried and room >= 7 * len(table.columns):
                tried.add(table.name)
                if place(table, writer.full(table)):
                    detailed.add(table.name)

    everything = [table for table, _ in ranked]
    mentioned = [table for table, is_mentioned in ranked if is_mentioned]
    add_briefs(mentioned)
    if crowded:
        add_samples(mentioned[:5])
    add_briefs([table for table, is_mentioned in ranked if not is_mentioned])
    add_samples(everything)
    lines = [blocks[name] for name in sorted(blocks)]
    if blocks.keys() - detailed:
        lines.append(no_samples)
    if missing := [spell(table.name) for table in everything if table.name not in blocks]:
        lines.append(_left_out(missing, room + names_room))
    return lines


def _left_out(names: list[str], room: int) -> str:
    line = f"-- {len(names)} more tables are left out to save space:"
    for name in names:
        entry = f" {one_line(name)},"
        if len(line) + len(entry) + 2 > room:
            return f"{line} …"
        line += entry
    return line.removesuffix(",")


def by_relevance(tables: list[Table], question: str) -> list[tuple[Table, bool]]:
    """Order tables by how much the question names them, a table joined to them, or their columns."""
    asked = _words(question)
    named = {table.name.lower(): _word_overlap(table.name, asked) for table in tables}
    joined = dict.fromkeys(named, 0.0)
    for table in tables:
        for key in table.foreign_keys:
            if (parent := key.table.lower()) in named:
                child = table.name.lower()
                joined[child] = max(joined[child], named[parent])
                joined[parent] = max(joined[parent], named[child])

    def score(table: Table) -> float:
        columns = max((_word_overlap(column.name, asked) for column in table.columns), default=0)
        return 4 * named[table.name.lower()] ** 2 + 2 * joined[table.name.lower()] ** 2 + columns

    scored = sorted(((score(table), table) for table in tables), key=lambda pair: -pair[0])
    return [(table, points >= 1) for points, table in scored]


def _words(text: str) -> set[str]:
    return {re.sub(r"(?<=..)(ies|es|s|e|y)$", "", word.lower()) for word in _WORD.findall(text)}


def _word_overlap(name: str, asked: set[str]) -> float:
    own = _words(name) if asked else set()
    return len(own & asked) / len(own) if own else 0


def _definition(column: Column, table: Table) -> str:
    declared = column.type if re.fullmatch(r"[\w ]*(\([\d, ]+\))?", column.type) else quote(column.type)
    is_key = column.key_position and sum(bool(other.key_position) for other in table.columns) == 1
    return " ".join(filter(None, [sql_name(column.name), declared, "PRIMARY KEY" if is_key else ""]))


def _constraints(table: Table) -> list[str]:
    def names(columns: Iterable[str]) -> str:
        return f"({', '.join(map(sql_name, columns))})"

    key = sorted((column for column in table.columns if column.key_position), key=lambda c: c.key_position)
    primary = [f"PRIMARY KEY {names(column.name for column in key)}"] if len(key) > 1 else []
    return primary + [
        f"FOREIGN KEY {names(link.columns)} REFERENCES {sql_name(link.table)}"
        + (f" {names(link.targets)}" if link.targets else "")
        for link in table.foreign_keys
    ]
