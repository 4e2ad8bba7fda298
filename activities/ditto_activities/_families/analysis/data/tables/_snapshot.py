"""A consistent copy of a user's SQLite database that leaves the original alone."""

import filecmp
import shutil
import sqlite3
import tempfile
from contextlib import closing
from pathlib import Path

from ditto_runtime import DittoError
from ditto_runtime._internal import disk_full

from ._limits import check_size, unreadable

_PARTS = ("", "-wal", "-journal")


def snapshot_sqlite(source: Path, target: Path) -> None:
    """Copy every committed row of `source` into the single file `target`.

    An unchanged source always gives the same bytes: its own, unless a WAL or a journal is pending.
    """
    source = source.resolve()  # The WAL lies beside the real file, not beside a link to it.
    with tempfile.TemporaryDirectory(dir=target.parent) as folder:
        copy = Path(folder, "copy")
        try:
            check_size(source.name, source.stat().st_size)
            if any(_copy_at_rest(source, copy) for _ in range(3)):
                _recover(copy)
            else:
                copy = Path(folder, "backup")
                _copy_under_lock(source, copy)
        except (sqlite3.Error, OSError) as error:
            raise disk_full(error) or unreadable(
                f"{source.name} cannot be copied as a SQLite database: {error}. "
                "Check the file's permissions, or restore it from a backup."
            ) from None
        copy.replace(target)


def _copy_at_rest(source: Path, copy: Path) -> bool:
    """Copy the database with its WAL and journal, and return whether none of them changed meanwhile.

    SQLite is kept away from the source: even a read-only connection creates -wal and -shm files.
    """
    pairs = [(Path(f"{source}{part}"), Path(f"{copy}{part}")) for part in _PARTS]

    def state() -> dict[Path, tuple[int, int]]:
        return {old: (old.stat().st_size, old.stat().st_mtime_ns) for old, _ in pairs if old.exists()}

    try:
        before = state()
        for old, new in pairs:
            new.unlink(missing_ok=True)
            if old in before:
                shutil.copyfile(old, new)
        # Timestamps are too coarse to show every write, so compare the bytes too.
        filecmp.clear_cache()
        same = all(filecmp.cmp(old, new, shallow=False) for old, new in pairs if old in before)
        return same and state() == before
    except FileNotFoundError:
        return False


def _recover(copy: Path) -> None:
    """Let SQLite replay the WAL, or roll back an unfinished transaction, as it would after a crash."""
    if any(Path(f"{copy}{part}").exists() for part in _PARTS[1:]):
        with closing(sqlite3.connect(copy)) as db:
            db.execute("SELECT count(*) FROM sqlite_master").fetchall()
            db.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchall()


def _copy_under_lock(source: Path, copy: Path) -> None:
    """Read as one more client of a database that never rests. Its writer owns the files beside it."""
    with (
        closing(sqlite3.connect(f"{source.as_uri()}?mode=ro", uri=True, timeout=30)) as db,
        closing(sqlite3.connect(copy)) as backup,
    ):
        try:
            # The lock is taken here, where waiting is bounded; `backup` would wait for it forever.
            db.execute("BEGIN")
            db.execute("SELECT count(*) FROM sqlite_master").fetchall()
        except sqlite3.OperationalError as error:
            raise disk_full(error) or DittoError(
                "SOURCE_UNREADABLE",
                f"{source.name} is being written and cannot be read: {error}. Try again when it is idle.",
                retryable=True,
            ) from None
        db.backup(backup)
