"""What a contestant keeps outside Temporal's history, in bytes of content. Indexes and free pages do not count."""

import sqlite3
from contextlib import closing

import redis


def file_bytes(folder):
    return sum(path.stat().st_size for path in folder.rglob("*") if path.is_file())


def sql_bytes(file):
    """Count the values in every row, a number as its digits."""
    with closing(sqlite3.connect(file)) as db:
        tables = db.execute("SELECT name FROM sqlite_master WHERE type = 'table'").fetchall()
        values = [
            value for (table,) in tables for row in db.execute(f'SELECT * FROM "{table}"') for value in row
        ]
    return sum(
        len(each if isinstance(each, bytes) else str(each).encode()) for each in values if each is not None
    )


def redis_bytes(url, prefix):
    """Count the keys under a prefix, with the fields and values of each hash or stream."""
    total = 0
    with redis.Redis.from_url(url) as client:
        for key in set(client.scan_iter(f"{prefix}*")):
            is_stream = client.type(key) == b"stream"
            entries = [entry for _, entry in client.xrange(key)] if is_stream else [client.hgetall(key)]
            total += len(key) + sum(
                len(name) + len(value) for each in entries for name, value in each.items()
            )
    return total
