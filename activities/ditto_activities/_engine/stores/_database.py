"""What the stores need from a SQL database. Statements are written once, for both dialects."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from contextlib import AbstractAsyncContextManager
from typing import Any, Protocol

from ditto_runtime import DittoError

from ._outages import Outage

Row = tuple[Any, ...]

STORE_TABLE = "ditto_store"


class Transaction(Protocol):
    async def fetch(self, sql: str, params: Sequence[object] = ()) -> list[Row]:
        """Run one statement with `?` placeholders, and return its rows, if it has any."""


class Database(ABC):
    """An open store. Every fault is a `DittoError` that shows no password, SQL or stored value."""

    store_id: str
    """Random, and made once with the schema."""
    now: str
    """An SQL expression for the database's clock, in epoch seconds."""
    serial_key: str
    """The column type of a primary key that counts up and is never reused."""
    binary: str
    """The column type of bytes."""

    @abstractmethod
    async def connect(self) -> None: ...

    @abstractmethod
    async def fetch(self, sql: str, params: Sequence[object] = ()) -> list[Row]:
        """Run and commit one statement with `?` placeholders. Inside a transaction, use its own `fetch`."""

    @property
    def by_key(self) -> Transaction:
        """For a SELECT that an index answers with a few rows."""
        return self

    @abstractmethod
    def transaction(self, *, lock: str | None = None) -> AbstractAsyncContextManager[Transaction]:
        """Commit when the block ends, and roll back if it raises or is cancelled.

        Transactions that name the same `lock` take turns, across processes. Others may overlap on
        PostgreSQL, at READ COMMITTED; on SQLite all take turns.
        """

    @abstractmethod
    async def tables(self, transaction: Transaction) -> set[str]:
        """Name the tables that exist."""

    @abstractmethod
    async def close(self) -> None:
        """Release every connection. Closing twice is harmless."""


def backend_error(message: str, *, retryable: bool = False) -> DittoError:
    return DittoError("MEMORY_BACKEND_ERROR", message, retryable=retryable)


def outage(message: str) -> Outage:
    return Outage("MEMORY_BACKEND_ERROR", message)


def unstorable_value() -> DittoError:
    return DittoError(
        "INVALID_INPUT",
        "The database cannot hold a value: it is too large, or a name has a NUL or broken Unicode in it.",
    )
