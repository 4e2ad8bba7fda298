"""Tells a file's format by its first bytes, whatever its name."""

import re
from pathlib import Path

_SIGNATURES = {
    "sqlite": rb"SQLite format 3\0",
    "gzip": rb"\x1f\x8b\x08",
    "xlsx": rb"PK\x03\x04",
    "xls": rb"\xd0\xcf\x11\xe0",
    "parquet": rb"(?s)PAR[1E].*\0",  # Without a NUL, it is a table whose first column has such a name.
}


def first_bytes(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(4096)


def format_of(path: Path) -> str:
    start = first_bytes(path)
    return next((name for name, signature in _SIGNATURES.items() if re.match(signature, start)), "text")
