"""Small databases for the tests of the data modes."""

import sqlite3
from contextlib import closing

from ditto_runtime import DittoError


def database(folder, columns, rows, script=""):
    """Write a database with the table `t`."""
    path = folder / "data.sqlite"
    path.unlink(missing_ok=True)
    with closing(sqlite3.connect(path)) as db, db:
        db.executescript(f"CREATE TABLE t ({columns}); {script}")
        db.executemany(f"INSERT INTO t VALUES ({','.join('?' * (columns.count(',') + 1))})", rows)
    return path


async def refusal(running):
    """Give `CODE: message` of a task that must fail."""
    try:
        await running
    except DittoError as error:
        return f"{error.code}: {error.message}"
    raise AssertionError("the task completed")
