"""Builds one SQLite database from all of a task's sources."""

import sqlite3
import tempfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing
from importlib import import_module
from pathlib import Path

from ditto_activities._engine._threads import check_cancelled, is_cancelled
from ditto_runtime._internal import disk_full
from ditto_workflows.analysis import ReadOptions
from ditto_workflows.analysis._internal import READER

from ._databases import copy_database, describe, merge, rename_clashes, schema_names
from ._delimited import read_delimited
from ._encoding import choose_encoding
from ._formats import format_of
from ._grid import Grid
from ._gzip import unpack, without_gzip_suffix
from ._importer import Importer
from ._json import is_json, read_json
from ._limits import check_size, shown, unreadable
from ._names import Names
from ._table_info import TableInfo
from ._workbook import read_workbook

_DEFAULTS = ReadOptions()


def load_tables(
    sources: Sequence[tuple[str, Path]],
    target: Path,
    options: ReadOptions = _DEFAULTS,
    *,
    raw: bool = False,
    encodings: Iterable[str] = (),
    reader: int = READER,
) -> list[TableInfo]:
    """Write every table of `sources`, each a file's name and a private copy of it, to `target`.

    Databases come first and keep their names. In a table made from a file, `rowid` is the row's number
    as a spreadsheet shows it. With `raw`, each cell of such a table is its exact text. The same input
    gives the same bytes, and a failure leaves `target` as it was. `encodings` are those in which an earlier
    run read the text files, in order. `reader` is the edition of the rules that the snapshots name.

    Raises SOURCE_AMBIGUOUS, SOURCE_UNREADABLE, SOURCE_TOO_LARGE, or CANCELLED.
    """
    for name, path in sources:
        check_size(name, path.stat().st_size)
    tables: list[TableInfo] = []
    earlier = iter(encodings)
    with tempfile.TemporaryDirectory(dir=target.parent) as folder:
        built = Path(folder, "tables")
        sources = [_unpacked(*source, Path(folder, str(at)), reader) for at, source in enumerate(sources)]
        databases = [source for source in sources if format_of(source[1]) == "sqlite"]
        for name, path in databases:
            check_cancelled()
            try:
                tables += _add_database(name, path, built)
            except sqlite3.Error as error:
                check_cancelled()
                raise disk_full(error) or unreadable(
                    f"{name} cannot be loaded: {error}. "
                    "Check it with PRAGMA integrity_check, or export its tables as CSV."
                ) from None
        with closing(_connect(built)) as db:
            importer = Importer(db, Names(schema_names(db)), Path(folder), options, raw)
            db.execute("BEGIN")
            for name, path in (source for source in sources if source not in databases):
                found = []
                for grid in _grids(name, path, options, earlier, Path(folder), reader):
                    grid.first_release = reader == 1
                    if table := importer.add(grid):
                        found.append(table)
                if not found:
                    raise unreadable(f"{name} is empty. Give a file with a header and rows.")
                tables += found
            db.execute("COMMIT")
        if unknown := [entry for entry in options.text if entry not in importer.text_found]:
            known = [c.name for t in tables for c in t.columns]
            raise unreadable(
                f"--text {shown(unknown[0])} names no column of a file other than a database. "
                f"The columns are: {', '.join(map(shown, known[:50])) or 'none'}."
            )
        built.replace(target)
    return tables


def _unpacked(name: str, path: Path, target: Path, reader: int) -> tuple[str, Path]:
    if format_of(path) == "gzip":
        return without_gzip_suffix(name), unpack(name, path, target)
    # A browser may unpack a download and keep its name.
    return name if reader == 1 else without_gzip_suffix(name), path


def _grids(
    name: str, path: Path, options: ReadOptions, encodings: Iterator[str], scratch: Path, reader: int
) -> Iterable[Grid]:
    if (kind := format_of(path)) in ("xlsx", "xls"):
        return read_workbook(name, path, options.sheet)
    if kind == "parquet":
        # pyarrow adds about 70 MB to a process, so only a Parquet file loads it.
        grids: Iterable[Grid] = import_module("._parquet", __package__).read_parquet(name, path)
        return grids
    own = options.model_copy(update={"encoding": next(encodings, options.encoding)})
    encoding = choose_encoding(name, path, own.encoding)
    if is_json("" if reader == 1 else name, path, encoding):
        return read_json(name, path, encoding, own, scratch)
    return [read_delimited(name, path, encoding, own)]


def _connect(path: Path, cancelled: Callable[[], bool] | None = None) -> sqlite3.Connection:
    db = sqlite3.connect(path, isolation_level=None)
    db.set_progress_handler(cancelled, 100_000)
    # The file is private until it is complete, so it need not survive a crash.
    db.execute("PRAGMA synchronous=OFF")
    db.execute("PRAGMA ignore_check_constraints=ON")
    return db


def _add_database(name: str, path: Path, built: Path) -> list[TableInfo]:
    copy = built.with_name("other") if built.exists() else built
    copy_database(path, copy)
    with closing(_connect(built, is_cancelled)) as db:
        if copy == built:
            tables = describe(db, {})
        else:
            with closing(_connect(copy, is_cancelled)) as other:
                tables = describe(other, rename_clashes(other, Names(schema_names(db))))
            merge(db, copy)
    if not tables:
        raise unreadable(f"{name} is a database with no tables. Check that it is the right file.")
    return tables
