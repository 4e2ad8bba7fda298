"""Durable state: the SQL database, Memory on top of it, and the artifact store."""

from ._artifacts import ArtifactStore, StoredBlob
from ._database import Database, Transaction
from ._memory import SqlMemory
from ._urls import open_artifacts, open_database

__all__ = [
    "ArtifactStore",
    "Database",
    "SqlMemory",
    "StoredBlob",
    "Transaction",
    "open_artifacts",
    "open_database",
]
