"""One reader for every data mode: CSV, workbooks and SQLite files become one SQLite database."""

from ._load import load_tables
from ._snapshot import is_sqlite, snapshot_sqlite

__all__ = ["is_sqlite", "load_tables", "snapshot_sqlite"]
