"""JSON and JSON Lines, as grids: one for each array of records."""

import re
import tempfile
from collections.abc import Iterator
from itertools import chain, islice
from pathlib import Path
from typing import IO, Any

from ditto_workflows.analysis import ReadOptions

from ._encoding import encoding_notes, not_in_encoding
from ._formats import first_bytes
from ._grid import Grid
from ._json_records import Keys, Records
from ._json_stream import JsonStream
from ._limits import MAX_COLUMNS, MAX_JSON_HELD_CHARS, MAX_JSON_TABLES, shown, too_large, unreadable

_START = re.compile(r'\s*(?:\{\s*"|\[\s*[{\[])')
_LINE_START = re.compile(r"^[ \t]*[{\[]", re.MULTILINE)
_LINES_SUFFIXES = (".jsonl", ".ndjson")
_IN_A_TABLE = object()


def is_json(name: str, path: Path, encoding: str) -> bool:
    """Tell by the first signs. A name settles only what a CSV file could start with too."""
    start = first_bytes(path).decode(encoding, "replace").lstrip("\ufeff")
    is_named = Path(name).suffix.lower() in (".json", *_LINES_SUFFIXES)
    return bool(_START.match(start)) or (is_named and bool(_LINE_START.search(start)))


def read_json(name: str, path: Path, encoding: str, options: ReadOptions, scratch: Path) -> Iterator[Grid]:
    with path.open(encoding=encoding) as file, tempfile.TemporaryFile(dir=scratch) as spool:
        document = _Document(name, file, spool, options.header_row != 0)
        try:
            document.read()
            notes = encoding_notes(encoding, "JSON", options.encoding) + document.notes
            for keys, table in document.tables.items():
                source = [f"Read from the array {shown('.'.join(keys))}."] if keys else []
                grid = table.grid(keys[-1] if len(document.tables) > 1 else Path(name).stem)
                grid.notes[:0], notes = notes + source, []
                yield grid
        except UnicodeError:
            raise not_in_encoding(name, encoding) from None
        except (RecursionError, ValueError):
            raise unreadable(f"{name} is nested too deeply. Export the rows as one array.") from None


class _Document:
    """Finds the tables in a file."""

    def __init__(self, name: str, file: IO[str], spool: IO[bytes], has_header: bool) -> None:
        self._name, self._file, self._spool, self._has_header = name, file, spool, has_header
        self._stream = JsonStream(name, file)
        self._in_tables = 0
        self._late_names: dict[Keys, list[str]] = {}
        """The `columns` that came after their object's rows, by that object."""
        self.tables: dict[Keys, Records] = {}
        self.notes: list[str] = []

    def read(self) -> None:
        if Path(self._name).suffix.lower() not in _LINES_SUFFIXES or self._stream.peek() == "[":
            rest = self._walk(())
            if self._late_names:
                self._start_over()
                rest = self._walk(())
            if not self._stream.peek():
                members = rest if isinstance(rest, dict) else {}
                if not self.tables:
                    self._take_columns(members)
                if not self.tables:
                    self.tables[()] = self._table(_object_records(members))
                elif left_out := list(_left_out(rest, ())):
                    listed = ", ".join(shown(".".join(keys)) for keys in left_out[:10])
                    self.notes.append(
                        f"Members outside the tables are left out ({len(left_out):,}): {listed}."
                    )
                return
        self._start_over()
        self.tables[()] = self._table(self._lines())

    def _start_over(self) -> None:
        self._file.seek(0)
        self._stream, self._in_tables = JsonStream(self._name, self._file), 0
        self.tables, self.notes = {}, []

    def _take_columns(self, document: dict[str, Any]) -> None:
        """Make tables of the members that hold an array for each column, if plain values stand beside them."""
        if not all(isinstance(member, dict) for member in document.values()):
            for key, member in document.items():
                if (
                    isinstance(member, dict)
                    and len(member) > 1
                    and _are_columns(member)
                    and all(member.values())
                ):
                    document[key] = self._add((key,), _object_records(member))

    def _lines(self) -> Iterator[Any]:
        while self._stream.peek():
            value = self._stream.value()
            is_page = isinstance(value, list) and all(isinstance(each, dict) for each in value)
            yield from value if is_page else [value]

    def _walk(self, keys: Keys, names: Any = None) -> Any:
        """Return the next value, without the arrays of records in it, which become tables."""
        stream, start = self._stream, self._stream.position
        if stream.peek() == "{":
            found: dict[str, Any] = {}
            for _ in stream.members():
                key = stream.key()
                found[key] = self._walk((*keys, key), found.get("columns", self._late_names.get(keys)))
                if key == "columns" and _are_names(found[key]) and _IN_A_TABLE in found.values():
                    self._late_names[keys] = found[key]
                self._check_held()
            return found
        if stream.peek() != "[":
            return stream.value()
        items = (stream.value() for _ in stream.members())
        first = next(items, _IN_A_TABLE)
        if first is _IN_A_TABLE:
            return []
        if keys and not isinstance(first, dict | list):
            scalars = [first]
            for item in items:
                scalars.append(item)
                self._check_held()
            return scalars
        added = self._add(keys, chain([first], items), names)
        self._in_tables += stream.position - start
        return added

    def _add(self, keys: Keys, records: Iterator[Any], names: Any = None) -> object:
        if len(self.tables) == MAX_JSON_TABLES:
            raise too_large(
                f"{self._name} has over {MAX_JSON_TABLES} arrays of records, which is the limit. "
                "Export the rows as one array, or as JSON Lines."
            )
        self.tables[keys] = self._table(records, names)
        return _IN_A_TABLE

    def _check_held(self) -> None:
        if self._stream.position - self._in_tables > MAX_JSON_HELD_CHARS:
            raise too_large(
                f"{self._name} has over {MAX_JSON_HELD_CHARS:,} characters outside arrays of records, which is "
                "the limit. Export the rows as one array, or as JSON Lines."
            )

    def _table(self, records: Iterator[Any], names: Any = None) -> Records:
        """Records that are arrays take their names from `names`, or else from a first record of strings."""
        head = list(islice(records, 1))
        if not _are_names(names) and self._has_header and head and _are_names(head[0]):
            names = head.pop()
            self.notes.append("An array's first row names its columns. Use --header-row 0 if it is data.")
        header = names[: MAX_COLUMNS + 1] if _are_names(names) else []
        return Records(self._name, self._spool, chain(head, records), header)


def _are_names(value: Any) -> bool:
    return isinstance(value, list) and bool(value) and all(isinstance(each, str) for each in value)


def _are_columns(members: dict[str, Any]) -> bool:
    values = list(members.values())
    return all(isinstance(each, list) and len(each) == len(values[0]) for each in values)


def _object_records(document: dict[str, Any]) -> Iterator[dict[str, Any]]:
    """Read an object with no array of records: as columns, as records under their keys, or as one record."""
    values = list(document.values())
    if _are_columns(document):
        return (dict(zip(document, row, strict=True)) for row in zip(*values, strict=True))
    if not all(isinstance(each, dict) for each in values):
        return iter([document])
    labels = list(values[0])
    if labels and all(map(str.isdigit, labels)) and all(list(each) == labels for each in values):
        rows = {label: {name: cells[label] for name, cells in document.items()} for label in labels}
    elif len(values) > 1:
        rows = document
    else:
        return _object_records(values[0])
    if all(label == str(at) for at, label in enumerate(rows)):  # pandas' default index is no data.
        return iter(rows.values())
    key = "_key" if any("key" in row for row in rows.values()) else "key"
    return ({key: label, **row} for label, row in rows.items())


def _left_out(value: Any, keys: Keys) -> Iterator[Keys]:
    if isinstance(value, dict):
        for key, member in value.items():
            yield from _left_out(member, (*keys, key))
    elif value is not _IN_A_TABLE:
        yield keys
