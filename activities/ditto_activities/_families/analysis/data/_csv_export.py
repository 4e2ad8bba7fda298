"""The writer of every delivered CSV: UTF-8 with a byte order mark for Excel, commas and CRLF.

Text that a spreadsheet could run as a formula gets one leading apostrophe: text that starts with `=`, `+`, `-`
or `@` (also in full width, or after blanks), a tab or a line break. Text that only looks so guarded gets one too,
so it can be undone exactly. Numbers, and text that is a plain negative number, stay as they are.
Null and empty text are both an empty cell.
"""

import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import BinaryIO

_FORMULA = re.compile(r"'*(?:[\t\r\n]|[\s\x00-\x1f\u200b\ufeff]*[=+\-@＝＋－＠])")
_NEGATIVE = re.compile(r"-(?:[0-9]+(?:\.[0-9]*)?|\.[0-9]+)(?:[eE][+-]?[0-9]+)?")
# Excel splits at semicolons in many locales, so text that holds one is quoted too.
_NEEDS_QUOTES = re.compile(r'[",;\t\r\n]')
_HARMLESS = re.compile(r'\w[^",;\t\r\n]*').fullmatch


class CsvWriter:
    """Writes the header at once, then whole rows while the file stays within `max_bytes`."""

    def __init__(self, file: BinaryIO, columns: Sequence[str], *, max_bytes: int | None = None) -> None:
        self._file = file
        self._max_bytes = max_bytes
        self.size = file.write(b"\xef\xbb\xbf" + _line(columns))

    def write(self, row: Iterable[object]) -> bool:
        """Write the row. If it does not fit, write nothing and return False."""
        line = _line(row)
        if self._max_bytes is not None and self.size + len(line) > self._max_bytes:
            return False
        self.size += self._file.write(line)
        return True


def write_csv(path: Path, columns: Sequence[str], rows: Iterable[Iterable[object]]) -> None:
    """Write a whole table, one row at a time."""
    with path.open("wb") as file:
        writer = CsvWriter(file, columns)
        for row in rows:
            writer.write(row)


def _line(row: Iterable[object]) -> bytes:
    # Readers skip a blank line, which would drop a row whose only cell is empty.
    return (",".join(map(_cell, row)) or '""').encode(errors="backslashreplace") + b"\r\n"


def _cell(value: object) -> str:
    if value is None:
        return ""
    text = str(value)
    if type(value) is int or _HARMLESS(text):
        return text
    if _FORMULA.match(text) and not _NEGATIVE.fullmatch(text):
        text = f"'{text}"  # A spreadsheet shows this, and does not run it.
    return '"' + text.replace('"', '""') + '"' if _NEEDS_QUOTES.search(text) else text
