"""The PostgreSQL dialect.

Connections are pooled here because psycopg_pool connects in the background: during an outage its callers
wait out a timeout that names no cause, and afterwards they wait out its backoff.
"""

import asyncio
import hashlib
import itertools
import re
import select
from collections.abc import AsyncIterator, Iterator, Sequence
from contextlib import asynccontextmanager, contextmanager, suppress
from functools import lru_cache
from typing import Any

import psycopg
from psycopg.conninfo import conninfo_to_dict
from psycopg.pq import TransactionStatus

from ditto_runtime import DittoError

from ._database import Database, Row, Transaction, backend_error, unstorable_value

MAX_CONNECTIONS = 10
STATEMENT_SECONDS = 60.0
# The server ends a transaction that idles this long, so a frozen worker cannot keep its locks.
IDLE_TRANSACTION_SECONDS = 15

_DEFAULTS = {
    "application_name": "ditto",
    "connect_timeout": 5,
    "keepalives_idle": 15,
    "keepalives_interval": 5,
    "keepalives_count": 3,
    "tcp_user_timeout": 30_000,
}
# libpq gives no SQLSTATE for a failed connection, and its text can quote parts of the URL.
_REFUSALS = {
    "authentication failed|no password supplied": "refused the login. Check the user and password",
    "role .* does not exist": "has no such user. Check the database URL",
    "database .* does not exist": "has no such database. Create it, or check the database URL",
    "pg_hba.conf": "does not admit this host and user. Check pg_hba.conf and sslmode",
    "certificate|not support SSL": "failed the TLS check. Check sslmode and sslrootcert",
    "invalid .*value": "has an invalid option in its URL. Check the database URL",
}
# By SQLSTATE, or by its class.
_TRANSIENT = {
    "25006": "is read-only. Connect to the primary",
    "25P03": "ended a transaction that stalled",
    "40": "rolled back a transaction that clashed with another",
    "53100": "has a full disk. Free some space",
    "53": "is out of memory or connections",
    "55P03": "is locked by another session",
    "57014": "cancelled a slow statement",
}
_LASTING = {
    "42501": "denied permission. Let this user create and change tables in its schema",
    "3F000": "has no schema for this user. Create one, or set search_path",
}


class Postgres(Database):
    now = "CAST(EXTRACT(EPOCH FROM clock_timestamp()) AS DOUBLE PRECISION)"
    serial_key = "BIGINT GENERATED ALWAYS AS IDENTITY PRIMARY KEY"
    binary = "BYTEA"

    def __init__(self, url: str) -> None:
        try:
            self._options: dict[str, Any] = {**_DEFAULTS, **conninfo_to_dict(url), "client_encoding": "UTF8"}
        except (psycopg.Error, UnicodeError):
            raise _malformed_url() from None
        if "@" in str(self._options.get("host", ""))[1:]:
            raise _malformed_url()
        self._slots = asyncio.Semaphore(MAX_CONNECTIONS)
        self._idle: list[_Session] = []
        self._closed = False

    async def connect(self) -> None:
        [(encoding,)] = await self.fetch("SHOW server_encoding")
        if encoding not in ("UTF8", "SQL_ASCII"):
            raise backend_error(f"The PostgreSQL database is in {encoding}. Create one with ENCODING 'UTF8'.")

    async def fetch(self, sql: str, params: Sequence[object] = ()) -> list[Row]:
        async with self._borrow() as session:
            return await session.fetch(sql, params)

    @asynccontextmanager
    async def transaction(self, *, lock: str | None = None) -> AsyncIterator[Transaction]:
        begin = (
            "BEGIN ISOLATION LEVEL READ COMMITTED;"
            f"SET LOCAL idle_in_transaction_session_timeout = '{IDLE_TRANSACTION_SECONDS}s'"
        )
        if lock is not None:
            number = int.from_bytes(hashlib.sha256(ascii(lock).encode()).digest()[:7])
            begin += f";SELECT pg_advisory_xact_lock({number})"
        async with self._borrow() as session:
            try:
                await session.fetch(begin)
                yield session
            except Exception:
                with suppress(DittoError):
                    await session.fetch("ROLLBACK")
                raise
            if session.connection.info.transaction_status == TransactionStatus.INERROR:
                # COMMIT would roll back and report success.
                raise backend_error("PostgreSQL rolled back a transaction in which a statement had failed.")
            await session.fetch("COMMIT")

    @asynccontextmanager
    async def _borrow(self) -> AsyncIterator["_Session"]:
        async with self._slots:
            session = await self._live_session()
            try:
                yield session
            finally:
                if session.connection.info.transaction_status == TransactionStatus.IDLE and not self._closed:
                    self._idle.append(session)
                else:
                    # Closing never suspends, so no cancellation can stop it, and the server rolls back.
                    await session.connection.close()

    async def _live_session(self) -> "_Session":
        if self._closed:
            raise backend_error("The database is closed.", retryable=True)
        while self._idle:
            session = self._idle.pop()
            if not session.hung_up():
                return session
            await session.connection.close()
        with _faults():
            return _Session(
                await psycopg.AsyncConnection.connect(
                    autocommit=True, cursor_factory=psycopg.AsyncRawCursor, **self._options
                )
            )

    async def tables(self, transaction: Transaction) -> set[str]:
        rows = await transaction.fetch(
            "SELECT tablename FROM pg_tables WHERE schemaname = ANY(current_schemas(false))"
        )
        return {name for (name,) in rows}

    async def close(self) -> None:
        self._closed = True
        while self._idle:
            await self._idle.pop().connection.close()


class _Session:
    def __init__(self, connection: psycopg.AsyncConnection[Row]) -> None:
        self.connection = connection

    async def fetch(self, sql: str, params: Sequence[object] = ()) -> list[Row]:
        with _faults():
            async with asyncio.timeout(STATEMENT_SECONDS):
                cursor = await self.connection.execute(_numbered(sql), params or None)
                return await cursor.fetchall() if cursor.description else []

    def hung_up(self) -> bool:
        """An idle connection has something to read only when the server has ended it."""
        poll = select.poll()
        poll.register(self.connection.fileno(), select.POLLIN)
        return bool(poll.poll(0))


@lru_cache(maxsize=256)
def _numbered(sql: str) -> bytes:
    """Turn each `?` outside quotes into `$1`, `$2` and so on."""
    numbers = itertools.count(1)
    return re.sub(
        r"""'[^']*'|"[^"]*"|\?""", lambda found: f"${next(numbers)}" if found[0] == "?" else found[0], sql
    ).encode()


@contextmanager
def _faults() -> Iterator[None]:
    try:
        yield
    except (UnicodeEncodeError, psycopg.DataError, psycopg.errors.ProgramLimitExceeded):
        raise unstorable_value() from None
    except TimeoutError:
        raise backend_error(
            f"PostgreSQL did not answer in {STATEMENT_SECONDS:g} s. Look for a session that holds locks.",
            retryable=True,
        ) from None
    except psycopg.Error as error:
        cause, retryable = _diagnose(error)
        raise backend_error(f"PostgreSQL {cause}.", retryable=retryable) from None


def _diagnose(error: psycopg.Error) -> tuple[str, bool]:
    state = error.sqlstate or ""
    if cause := _TRANSIENT.get(state) or _TRANSIENT.get(state[:2]):
        return cause, True
    if not isinstance(error, psycopg.OperationalError):
        return _LASTING.get(state, f"refused a statement ({type(error).__name__})"), False
    for pattern, cause in _REFUSALS.items():
        if re.search(pattern, str(error)):
            return cause, False
    if re.search("too many|connection slots", str(error)):
        return "has no free connections. Raise max_connections", True
    return "cannot be reached. Check that it is running, and the host and port in the database URL", True


def _malformed_url() -> DittoError:
    return DittoError(
        "INVALID_INPUT",
        "The database URL is malformed. Check its options, and percent-encode @, / and % in a password.",
    )
