"""The SQLite dialect: one connection on its own thread and one for quick reads, sharing a WAL file with others."""

import asyncio
import os
import sqlite3
import time
from collections.abc import AsyncIterator, Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractAsyncContextManager, asynccontextmanager, contextmanager, suppress
from pathlib import Path
from typing import TypeVar

from ditto_runtime import DittoError

from ._database import STORE_TABLE, Database, Row, Transaction, backend_error, outage, unstorable_value
from ._outages import Outage, Slots, may_pass

T = TypeVar("T")

BUSY_SECONDS = 10.0

_LOCKED = "is locked by another process. End that process's transaction"
_TRANSIENT = {
    sqlite3.SQLITE_LOCKED: _LOCKED,
    sqlite3.SQLITE_PROTOCOL: "could not be locked. Keep it on a local disk",
    sqlite3.SQLITE_FULL: "cannot grow because the disk is full. Free some space",
    sqlite3.SQLITE_IOERR: "cannot be read or written. Check the disk and its free space",
    sqlite3.SQLITE_NOMEM: "cannot be used because the machine is out of memory",
    sqlite3.SQLITE_CANTOPEN: "cannot be opened. Check that it is a file that this user may write",
}
_LASTING = {
    sqlite3.SQLITE_NOTADB: "is not a SQLite database. Name another file in the database URL",
    sqlite3.SQLITE_CORRUPT: "is damaged. Restore it from a backup",
    sqlite3.SQLITE_READONLY: "is read-only. Let this user write the file and its folder",
}


class Sqlite(Database):
    now = "((julianday('now') - 2440587.5) * 86400.0)"
    serial_key = "INTEGER PRIMARY KEY AUTOINCREMENT"
    binary = "BLOB"

    def __init__(self, path: Path) -> None:
        self._path = path
        self._session = _Session(path)
        self._reader: _Reader | None = None
        self._turn = Slots(1)
        self._in_transaction: object = None

    async def connect(self) -> None:
        try:
            self._path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            # Never open a file that exists: closing it would drop this process's SQLite locks on it.
            with suppress(FileExistsError):
                os.close(os.open(self._path, os.O_CREAT | os.O_EXCL | os.O_WRONLY, 0o600))
        except OSError as error:
            message = f"The database {self._path} cannot be created: {error.strerror}."
            raise backend_error(message, retryable=may_pass(error)) from None
        if not self._path.is_file() or not os.access(self._path, os.R_OK):
            raise backend_error(f"The database {self._path} is not a file that this user may read.")
        await self._session.open()
        tables = await self.tables(self)
        if tables and STORE_TABLE not in tables:
            raise backend_error(
                f"{self._path} holds another application's tables, and was left alone. "
                "Name a new file in the database URL."
            )
        await self._enter_wal_mode()
        await self.fetch("PRAGMA synchronous = FULL")
        self._reader = _Reader(self._path, self)

    @property
    def by_key(self) -> Transaction:
        return self._reader or self

    async def _enter_wal_mode(self) -> None:
        # When processes change the mode together, SQLite fails at once and skips the busy timeout.
        deadline = time.monotonic() + BUSY_SECONDS
        while True:
            try:
                await self.fetch("PRAGMA journal_mode = WAL")
                return
            except DittoError as error:
                if error.non_retryable or time.monotonic() > deadline:
                    raise
            await asyncio.sleep(0.02)

    async def fetch(self, sql: str, params: Sequence[object] = ()) -> list[Row]:
        # Held until the answer, the turn would leave the thread idle while a busy event loop hands it on.
        async with self._next_turn():
            rows = self._session.start(sql, params)
        return await rows

    @asynccontextmanager
    async def transaction(self, *, lock: str | None = None) -> AsyncIterator[Transaction]:
        async with self._next_turn():
            self._in_transaction = asyncio.current_task()
            try:
                await self._session.fetch("BEGIN IMMEDIATE")
                yield self._session
                await self._session.fetch("COMMIT")
            except BaseException:
                await self._session.rollback()
                raise
            finally:
                self._in_transaction = None

    def _next_turn(self, *, despite_outage: bool = False) -> AbstractAsyncContextManager[None]:
        if self._in_transaction is asyncio.current_task():
            raise RuntimeError("This would wait for its own transaction. Use the transaction's fetch.")
        return self._turn.take(despite_outage=despite_outage)

    async def tables(self, transaction: Transaction) -> set[str]:
        return {
            name for (name,) in await transaction.fetch("SELECT name FROM sqlite_master WHERE type = 'table'")
        }

    async def close(self) -> None:
        reader, self._reader = self._reader, None
        if reader is not None:
            reader.close()
        async with self._next_turn(despite_outage=True):
            await self._session.close()


class _Reader:
    """Reads on the caller's thread. In WAL mode that waits for no writer, and is far quicker than changing threads."""

    def __init__(self, path: Path, database: Database) -> None:
        self._connection = sqlite3.connect(path, timeout=0, isolation_level=None, check_same_thread=False)
        self._database = database

    async def fetch(self, sql: str, params: Sequence[object] = ()) -> list[Row]:
        try:
            return self._connection.execute(sql, params).fetchall()
        except (sqlite3.Error, UnicodeEncodeError):
            # The database's own connection waits, or names the fault.
            return await self._database.fetch(sql, params)

    def close(self) -> None:
        self._connection.close()


class _Session:
    """Its thread runs calls in the order that they were made, one straight after the other.

    So a rollback always lands after a cancelled BEGIN, and before the next caller's statement.
    """

    def __init__(self, path: Path) -> None:
        self._path = path
        self._thread = ThreadPoolExecutor(1, "ditto-sqlite")
        self._connection: sqlite3.Connection | None = None
        self._outage: Outage | None = None

    async def open(self) -> None:
        self._connection = await self._submit(
            lambda: sqlite3.connect(self._path, timeout=BUSY_SECONDS, isolation_level=None)
        )

    def start(self, sql: str, params: Sequence[object] = ()) -> asyncio.Future[list[Row]]:
        """Queue a statement. Those in the queue share an outage that one of them meets."""
        connection, before = self._connection, self._outage
        if connection is None:
            raise backend_error("The database is closed.", retryable=True)

        def execute() -> list[Row]:
            if self._outage is not None and self._outage is not before:
                raise Outage(self._outage.code, self._outage.message)
            return connection.execute(sql, params).fetchall()

        return self._submit(execute)

    async def fetch(self, sql: str, params: Sequence[object] = ()) -> list[Row]:
        return await self.start(sql, params)

    async def rollback(self) -> None:
        if self._connection is not None:
            await asyncio.shield(self._submit(self._connection.rollback))

    async def close(self) -> None:
        connection, self._connection = self._connection, None
        closing = None if connection is None else self._submit(connection.close)
        self._thread.shutdown(wait=False)
        if closing is not None:
            await asyncio.shield(closing)

    def _submit(self, work: Callable[[], T]) -> asyncio.Future[T]:
        return asyncio.wrap_future(self._thread.submit(self._faults()(work)))

    @contextmanager
    def _faults(self) -> Iterator[None]:
        try:
            yield
        except (UnicodeEncodeError, OverflowError, sqlite3.DataError):
            raise unstorable_value() from None
        except sqlite3.Error as error:
            code = getattr(error, "sqlite_errorcode", 0) & 0xFF
            name = getattr(error, "sqlite_errorname", type(error).__name__)
            if code == sqlite3.SQLITE_BUSY:
                self._outage = outage(f"The database {self._path} {_LOCKED}.")
                raise self._outage from None
            cause = _TRANSIENT.get(code) or _LASTING.get(code) or f"refused a statement ({name})"
            raise backend_error(f"The database {self._path} {cause}.", retryable=code in _TRANSIENT) from None
