"""Opens a snapshot without touching it, and reads its tables."""

import re
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from functools import lru_cache
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

from ditto_runtime import DittoError

_SHADOW_SUFFIXES = {
    "config", "content", "data", "docsize", "idx", "node", "parent", "rowid", "segdir", "segments", "stat",
}  # fmt: skip


class Column(NamedTuple):
    name: str
    type: str
    key_position: int


class ForeignKey(NamedTuple):
    columns: tuple[str, ...]
    table: str
    targets: tuple[str, ...]


@dataclass(frozen=True)
class Table:
    """A table or view. One that SQLite cannot open has a `fault` and no columns."""

    name: str
    is_view: bool
    module: str = ""
    columns: tuple[Column, ...] = ()
    foreign_keys: tuple[ForeignKey, ...] = ()
    fault: str = ""


def snapshot_uri(database: Path) -> str:
    """Return the URI that reads a snapshot with no lock, journal or shared-memory file."""
    if not database.is_file():
        raise DittoError("INVALID_INPUT", f"The database {database.name} is missing or is not a file.")
    log = Path(f"{database.resolve()}-wal")
    if log.exists() and log.stat().st_size:
        raise DittoError(
            "INVALID_INPUT",
            f"{database.name} has changes in a write-ahead log. Query a copy made with SQLite's backup API.",
        )
    return f"{database.resolve().as_uri()}?mode=ro&immutable=1"


def damaged(database: Path, reason: object) -> DittoError:
    return DittoError(
        "INVALID_INPUT", f"{database.name} is not a readable SQLite database ({reason}). Export it again."
    )


@contextmanager
def open_snapshot(database: Path) -> Iterator[sqlite3.Connection]:
    """Open a snapshot for our own statements. A model's statements never run on this connection."""
    try:
        with closing(sqlite3.connect(snapshot_uri(database), uri=True)) as db:
            db.text_factory = lambda raw: raw.decode(errors="replace")
            db.execute("PRAGMA temp_store = MEMORY")
            yield db
    except sqlite3.DatabaseError as error:
        raise damaged(database, error) from error


def read_tables(db: sqlite3.Connection) -> list[Table]:
    """Return the user's tables and views by name, without those that SQLite keeps for itself."""
    listed = db.execute(
        "SELECT name, type = 'view', CASE WHEN type = 'table' AND rootpage = 0 THEN sql END FROM sqlite_master"
        r" WHERE type IN ('table', 'view') AND name NOT LIKE 'sqlite\_%' ESCAPE '\' ORDER BY name"
    ).fetchall()
    shadows = {f"{name}_{suffix}" for name, _, virtual in listed if virtual for suffix in _SHADOW_SUFFIXES}
    return [_read_table(db, name, bool(view), sql or "") for name, view, sql in listed if name not in shadows]


def _read_table(db: sqlite3.Connection, name: str, is_view: bool, virtual_sql: str) -> Table:
    try:
        columns = db.execute("SELECT name, type, pk FROM pragma_table_xinfo(?) WHERE hidden != 1", (name,))
        links = db.execute(
            'SELECT id, "table", "from", "to" FROM pragma_foreign_key_list(?) ORDER BY id DESC, seq', (name,)
        )
        keys = []
        for (_, table), group in groupby(links, lambda link: link[:2]):
            _, _, sources, targets = zip(*group, strict=True)
            keys.append(ForeignKey(sources, table, targets if all(targets) else ()))
        module = re.search(r"(?i)\bUSING\s+(\w+)", virtual_sql)
        return Table(
            name, is_view, module[1] if module else "", tuple(map(Column._make, columns)), tuple(keys)
        )
    except sqlite3.Error as error:
        return Table(name, is_view, fault=str(error))


def quote(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


@lru_cache(maxsize=4096)
def sql_name(name: str) -> str:
    """Write a name as a query must: in quotes, unless SQLite reads it bare as that column."""
    if name.isidentifier():
        with closing(sqlite3.connect(":memory:")) as db, suppress(sqlite3.Error):
            if db.execute(f"SELECT {name} FROM (SELECT 7 AS {quote(name)})").fetchone() == (7,):
                return name
    return quote(name)
