"""Builds one SQLite database from all of a task's sources."""

import csv
import sqlite3
from collections.abc import Callable, Sequence
from contextlib import closing
from pathlib import Path

from ditto_workflows.analysis._reading import ReadOptions, TableInfo

from ._databases import copy_database, describe, schema_names
from ._names import Names, quote, table_name
from ._snapshot import is_sqlite


def load_tables(
    sources: Sequence[tuple[str, Path]],
    target: Path,
    options: ReadOptions = ReadOptions(),  # noqa: B008
    *,
    raw: bool = False,
    cancelled: Callable[[], bool] | None = None,
) -> list[TableInfo]:
    """Write every table of `sources`, each a file's name and a private copy of it, to `target`."""
    target.unlink(missing_ok=True)
    tables: list[TableInfo] = []
    for _, path in sources:
        if is_sqlite(path):
            copy_database(path, target)
    with closing(sqlite3.connect(target)) as db:
        for source, path in sorted(sources, key=lambda s: not is_sqlite(s[1])):
            if not is_sqlite(path):
                name = quote(Names(schema_names(db)).claim(table_name(Path(source).stem)))
                with path.open(encoding="utf-8-sig", newline="") as file:
                    rows = csv.reader(file)
                    header = [f"{quote(cell.strip())} {'TEXT' if raw else 'NUMERIC'}" for cell in next(rows)]
                    db.execute(f"CREATE TABLE {name} ({', '.join(header)})")
                    db.executemany(f"INSERT INTO {name} VALUES ({','.join('?' * len(header))})", rows)
                    db.commit()
            tables += describe(db, source, {})[len(tables) :]
    return tables
