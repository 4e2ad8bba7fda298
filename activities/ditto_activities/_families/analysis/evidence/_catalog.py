"""The values of a result that a model is shown and can cite."""

import json
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from jsonpointer import escape
from pydantic import JsonValue

Scalar = str | bool | int | float | None

MAX_ENTRIES = 200
MAX_TEXT = 200
TABLE_FACTS = ("truncated", "csv_truncated", "row_count")


class Entry(NamedTuple):
    """A scalar. `name` is its column if it is a table's cell, and otherwise the nearest key."""

    pointer: str
    value: Scalar
    name: str = ""
    is_cell: bool = False


class Catalog(NamedTuple):
    """The entries in the result's own order, how many scalars were left out, and remarks on its tables."""

    entries: tuple[Entry, ...]
    omitted: int
    remarks: tuple[str, ...] = ()


def walk(node: Any, pointer: str = "", name: str = "") -> Iterator[tuple[str, Any, str, bool]]:
    """Yield `(pointer, node, name, is_cell)` depth first. A table's rows yield only their cells."""
    yield pointer, node, name, False
    if isinstance(node, dict):
        for key, child in node.items():
            at = f"{pointer}/{escape(key)}"
            if key == "rows" and is_table(node):
                yield at, child, key, False
                for index, row in enumerate(child):
                    for position, (column, cell) in enumerate(zip(node["columns"], row, strict=True)):
                        if isinstance(cell, Scalar):
                            yield f"{at}/{index}/{position}", cell, column, True
                        else:
                            yield from walk(cell, f"{at}/{index}/{position}", column)
            else:
                yield from walk(child, at, key)
    elif isinstance(node, list | tuple):
        for index, child in enumerate(node):
            yield from walk(child, f"{pointer}/{index}", name)


def scalars(result: JsonValue) -> list[Entry]:
    """Return every scalar, depth first."""
    return [Entry(*found) for found in walk(result) if isinstance(found[1], Scalar)]


def catalog(result: JsonValue) -> Catalog:
    """Return the first 200 scalars, depth first, without text of over 200 characters.

    Top-level scalars and each table's `truncated` and `row_count` get their places first, and the names of a
    very wide table's columns last, since each cell is shown with its name anyway. Several tables take
    turns, a row each, so that a long one does not push the others out.
    """
    everything = scalars(result)
    tables = {pointer: node for pointer, node, _, _ in walk(result) if is_table(node)}
    wide = {f"{pointer}/columns" for pointer, table in tables.items() if len(table["columns"]) > 50}

    def rank(entry: Entry) -> int:
        parent = entry.pointer.rpartition("/")[0]
        if entry.name in TABLE_FACTS and (not parent or parent in tables):
            return 0
        return 1 if not parent else 3 if parent in wide else 2

    short = [
        entry for entry in everything if not isinstance(entry.value, str) or len(entry.value) <= MAX_TEXT
    ]
    ranked = sorted(short, key=rank)
    if len(tables) > 1:
        inside = tuple(f"{pointer}/" for pointer in tables)
        places = [
            at for at, entry in enumerate(ranked) if rank(entry) == 2 and entry.pointer.startswith(inside)
        ]
        for at, entry in zip(places, sorted((ranked[at] for at in places), key=_row), strict=True):
            ranked[at] = entry
    chosen = {entry.pointer for entry in ranked[:MAX_ENTRIES]}
    entries = tuple(entry for entry in short if entry.pointer in chosen)
    remarks = [remark for pointer, table in tables.items() for remark in _remarks(pointer, table)]
    return Catalog(entries, len(everything) - len(entries), tuple(remarks[:20]))


def render_catalog(catalog: Catalog) -> str:
    """Write one `pointer = value` line for each entry, with values as JSON, and say what is missing."""
    lines = [
        f"{show(entry.pointer)[1:-1]} = {show(entry.value)}"
        + (f"  (column {show(entry.name[:80])})" if entry.is_cell else "")
        for entry in catalog.entries
    ]
    lines += catalog.remarks
    if catalog.omitted:
        lines.append(
            f"This list is truncated: {catalog.omitted} more values are not shown. Claim nothing about them."
        )
    return "\n".join(lines) or "The result is empty, so there is nothing to cite."


def show(value: object) -> str:
    """Write a value as JSON on one line."""
    text = json.dumps(value, ensure_ascii=False)
    return text.translate({code: f"\\u{code:04x}" for code in (0x85, 0x2028, 0x2029)})


def _row(entry: Entry) -> int:
    found = re.search(r"/rows/(\d+)/", entry.pointer)
    return int(found[1]) if found else -1


def is_table(node: Any) -> bool:
    return (
        isinstance(node, dict)
        and isinstance(columns := node.get("columns"), list | tuple)
        and isinstance(rows := node.get("rows"), list | tuple)
        and all(isinstance(column, str) for column in columns)
        and all(isinstance(row, list | tuple) and len(row) == len(columns) for row in rows)
    )


def _remarks(pointer: str, table: dict[str, Any]) -> Iterator[str]:
    rows, held, total = show(f"{pointer}/rows")[1:-1], len(table["rows"]), table.get("row_count")
    if table.get("truncated") is not True:
        if not held:
            yield f"{rows} is empty: no rows matched. Say so, and cite one of the values above."
    elif total == held and not table.get("csv_truncated"):
        yield f"{rows} is truncated: long text is clipped."
    else:
        of = (
            f" of {'more than ' if table.get('csv_truncated') else ''}{total}"
            if isinstance(total, int)
            else ""
        )
        yield f"{rows} is truncated: it holds only the first {held}{of} rows. Say so in the limitations."
