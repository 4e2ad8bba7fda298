"""Names of tables and columns in SQL."""

import re
import sqlite3
import unicodedata
from collections.abc import Iterable
from contextlib import closing

import regex

from ._limits import MAX_NAME_CHARS

_DECOMPOSED = regex.compile(r"[^\0][\p{M}\u1160-\u11ff]+")
_INVISIBLE = re.compile("[\xad\u200b\u200e\u200f\u202a-\u202e\u2060\ufeff]")


class Names:
    """Hands out names that differ from each other, whatever their case."""

    def __init__(self, taken: Iterable[str] = ()) -> None:
        self._taken = {name.lower() for name in taken}

    def __contains__(self, name: str) -> bool:
        return name.lower() in self._taken

    def claim(self, wanted: str) -> str:
        """Return `wanted` if it is free, else the first free one of `wanted_2`, `wanted_3` and so on."""
        name, number = wanted, 1
        while name in self:
            number += 1
            name = f"{wanted}_{number}"
        self._taken.add(name.lower())
        return name


def composed(text: str) -> str:
    """Join letters with their accents, as a keyboard types them. NFC alone would also replace some kanji."""
    if unicodedata.is_normalized("NFC", text):
        return text
    return _DECOMPOSED.sub(lambda match: unicodedata.normalize("NFC", match[0]), text)


def column_name(header: str) -> str:
    """Turn a header into the name that someone who reads it would type."""
    name = " ".join(composed(_INVISIBLE.sub("", header)).split())
    return name[:MAX_NAME_CHARS].rstrip()


def table_name(label: str) -> str:
    """Turn a file's stem or a sheet's name into a table name that needs no quotes."""
    letters = unicodedata.normalize("NFC", label[:MAX_NAME_CHARS])  # macOS decomposes file names' accents.
    kept = "".join(c if c.isalnum() or unicodedata.category(c)[0] == "M" else "_" for c in letters)
    name = re.sub("_+", "_", kept).strip("_") or "data"
    with closing(sqlite3.connect(":memory:")) as probe:
        try:
            probe.execute(f"CREATE TABLE {name} (x)")
        except sqlite3.Error:  # A keyword, a leading digit or the reserved prefix.
            return f"t_{name}"
    return name
