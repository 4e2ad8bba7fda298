"""Chooses a text file's encoding, and checks the whole file against it."""

import codecs
from collections.abc import Iterator
from pathlib import Path

from ditto_activities._engine._charset import guess_encoding
from ditto_activities._engine._threads import check_cancelled

from ._limits import MAX_CELL_CHARS, MIB, shown, too_large, unreadable

_BYTE_ORDER_MARKED = ("utf-8-sig", "utf-16", "utf-32")


def choose_encoding(name: str, path: Path, given: str | None) -> str:
    """A file with a byte order mark ignores `given`, which is one option for all of a task's files."""
    try:
        "a".encode(given or "utf-8", "replace")
    except (LookupError, ValueError):
        raise unreadable(
            f"--encoding {shown(str(given))} is unknown. Try utf-8, cp1252, gbk or cp932."
        ) from None
    with path.open("rb") as file:
        guess = guess_encoding(file)
    if given and guess not in _BYTE_ORDER_MARKED:
        return given
    if guess is None:
        raise _not_text(name)
    return guess


def count_lines(name: str, path: Path, encoding: str) -> int:
    """Count the lines, and refuse a file that is not text in this encoding from end to end."""
    lines = unbroken = 0
    try:
        for text in _decoded(path, encoding):
            check_cancelled()
            if "\0" in text:
                line = lines + text.count("\n", 0, text.index("\0")) + 1
                raise _not_text(f"{name}, line {line}")
            breaks = text.count("\n") or text.count("\r")
            lines += breaks
            unbroken = 0 if breaks else unbroken + len(text)
            if unbroken > MAX_CELL_CHARS:
                raise too_large(
                    f"{name}, line {lines + 1}: the limit is {MAX_CELL_CHARS:,} characters a line."
                )
    except UnicodeError as error:
        if isinstance(error, UnicodeDecodeError):
            lines += error.object.count(b"\n", 0, error.start)
        raise not_in_encoding(f"{name}, line {lines + 1}", encoding) from None
    return lines + 1


def encoding_notes(encoding: str, layout: str, given: str | None) -> list[str]:
    notes = [f"Read as {encoding} text, {layout}."]
    if encoding not in ("utf-8", "utf-8-sig", given):
        notes.append(
            f"The encoding {encoding} was detected. If text looks wrong, name another with --encoding."
        )
    return notes


def not_in_encoding(place: str, encoding: str) -> Exception:
    return unreadable(
        f"{place}: this is not {encoding} text. "
        "Name the right encoding with --encoding, or save the file as UTF-8."
    )


def _decoded(path: Path, encoding: str) -> Iterator[str]:
    with path.open("rb") as file:
        yield from codecs.iterdecode(iter(lambda: file.read(MIB // 4), b""), encoding)


def _not_text(place: str) -> Exception:
    return unreadable(
        f"{place}: a NUL byte shows damage, or this is not a CSV, TSV, JSON, Parquet, XLSX, XLS or SQLite file. "
        "Export the table again as one of those."
    )
