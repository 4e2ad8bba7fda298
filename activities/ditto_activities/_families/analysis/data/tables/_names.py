"""Names of tables and columns in SQL."""

import re
import sqlite3
import unicodedata
from collections.abc import Iterable
from contextlib import closing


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


def table_name(label: str) -> str:
    """Turn a file's stem or a sheet's name into a table name that needs no quotes."""
    letters = unicodedata.normalize("NFC", label)  # macOS decomposes the accents in file names.
    kept = "".join(c if c.isalnum() or unicodedata.category(c)[0] == "M" else "_" for c in letters)
    name = re.sub("_+", "_", kept).strip("_") or "data"
    with closing(sqlite3.connect(":memory:")) as probe:
        try:
            probe.execute(f"CREATE TABLE {name} (x)")
        except sqlite3.Error:  # A keyword, a leading digit or the reserved prefix.
            return f"t_{name}"
    return name
