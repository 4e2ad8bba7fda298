import asyncio
import sqlite3
import sys
import threading
import time
import uuid
from contextlib import closing, suppress

import pytest

from ditto_activities._engine.stores import _migrations, _postgres, _sqlite
from ditto_activities._engine.stores._urls import open_database
from tests.activities.engine.stores.faults import fails

BACKEND = "MEMORY_BACKEND_ERROR"


@pytest.fixture
async def table(database):
    name = f"t{uuid.uuid4().hex}"
    await database.fetch(f"CREATE TABLE {name} (n BIGINT PRIMARY KEY, word TEXT)")
    return name


async def test_statements_mean_the_same_in_both_dialects(database, table):
    assert await database.fetch(f"INSERT INTO {table} VALUES (?, ?)", (1, "it's ? %s")) == []
    sql = f"UPDATE {table} SET n = n + ? WHERE word LIKE '%''s ? %' AND n = ? RETURNING n, word, '?'"
    assert await database.fetch(sql, (2, 1)) == [(3, "it's ? %s", "?")]


async def test_the_clock_is_in_epoch_seconds(database):
    before = time.time()
    [(now,)] = await database.fetch(f"SELECT {database.now}")
    assert isinstance(now, float)
    assert before - 0.01 <= now <= time.time() + 0.01


async def test_a_transaction_is_all_or_nothing(database, table):
    with fails(BACKEND, hiding=[table, "private"]):
        async with database.transaction() as transaction:
            for _ in range(2):
                await transaction.fetch(f"INSERT INTO {table} VALUES (1, ?)", ("private",))
    async with database.transaction() as transaction:
        await transaction.fetch(f"INSERT INTO {table} VALUES (2, '')")
    assert await database.fetch(f"SELECT n FROM {table}") == [(2,)]


async def test_a_rollback_spares_statements_from_other_tasks(database, table):
    with suppress(KeyError):
        async with database.transaction():
            other = asyncio.create_task(database.fetch(f"INSERT INTO {table} VALUES (1, '')"))
            await asyncio.sleep(0)
            raise KeyError
    await other
    assert await database.fetch(f"SELECT n FROM {table}") == [(1,)]


async def test_transactions_with_one_lock_take_turns(database, shared_url, table):
    async def count(database):
        async with database.transaction(lock="counter") as transaction:
            [(seen,)] = await transaction.fetch(f"SELECT COUNT(*) FROM {table}")
            await transaction.fetch(f"INSERT INTO {table} VALUES (?, '')", (seen,))

    other = await open_database(shared_url)
    await asyncio.gather(*(count(each) for each in [database, other] * 12))
    await other.close()
    assert await database.fetch(f"SELECT MAX(n) FROM {table}") == [(23,)]


class CancelAt:
    """Awaits a coroutine, and cancels it at each suspension whose number is in `points`."""

    def __init__(self, coroutine, points):
        self.coroutine, self.points = coroutine, points

    def __await__(self):
        resume, value = self.coroutine.send, None
        for point in range(10_000):
            try:
                awaited = resume(value)
            except StopIteration:
                return
            if point in self.points:
                asyncio.current_task().cancel()
            try:
                resume, value = self.coroutine.send, (yield awaited)
            except BaseException as error:
                resume, value = self.coroutine.throw, error


@pytest.mark.parametrize("times", [1, 3])
async def test_cancelling_at_any_await_leaves_no_half_and_no_lock(database, shared_url, table, times):
    async def write_pair(n):
        async with database.transaction(lock="pairs") as transaction:
            await transaction.fetch(f"INSERT INTO {table} VALUES (?, '')", (n,))
            await asyncio.sleep(0)
            await transaction.fetch(f"INSERT INTO {table} VALUES (?, '')", (-n,))

    other = await open_database(shared_url)
    for point in range(100):
        task = asyncio.ensure_future(CancelAt(write_pair(point + 1), range(point, point + times)))
        await asyncio.wait([task])
        for each in (other, database):
            async with each.transaction(lock="pairs") as transaction:
                assert await transaction.fetch(f"SELECT COALESCE(SUM(n), 0) FROM {table}") == [(0,)]
        if not task.cancelled():
            break
    task.result()
    assert point > 0
    assert await other.fetch(f"SELECT MAX(n) FROM {table}") == [(point + 1,)]
    await other.close()


@pytest.mark.parametrize("value", ["\ud800", 10**30], ids=["surrogate", "huge"])
async def test_a_value_that_cannot_be_stored_is_bad_input(database, table, value):
    with fails("INVALID_INPUT"):
        await database.fetch(f"INSERT INTO {table} VALUES (?, '')", (value,))


def test_processes_that_start_together_make_one_store_and_exit_without_closing(new_url, together):
    body = """
    global kept
    kept = [await open_database(url) for url in argument.split()]
    print(*(database.store_id for database in kept))"""
    outputs = together(body, [" ".join(new_url() for _ in range(3))] * 4)
    assert len(set(outputs)) == 1
    assert len(set(outputs[0].split())) == 3


async def test_migrations_apply_once_and_whole_and_older_code_is_refused(new_url, monkeypatch):
    url, released = new_url(), _migrations.migrations
    first = await open_database(url)

    def release(*statements):
        monkeypatch.setattr(_migrations, "migrations", lambda database: [*released(database), statements])

    release("CREATE TABLE later (n BIGINT)", "NOT SQL")
    with fails(BACKEND):
        await open_database(url)
    release("CREATE TABLE later (n BIGINT)", "INSERT INTO later VALUES (1)")
    for _ in range(2):
        database = await open_database(url)
        assert (database.store_id, await database.fetch("SELECT n FROM later")) == (first.store_id, [(1,)])
        await database.close()
    await first.close()
    monkeypatch.undo()
    await (await open_database(url)).close()  # That release only added to the schema.

    later = [*released(first), (), ("DROP TABLE grants",)]
    monkeypatch.setattr(_migrations, "migrations", lambda database: later)
    monkeypatch.setattr(_migrations, "OLDEST_USER", len(later))
    await (await open_database(url)).close()
    monkeypatch.undo()
    with fails("STORE_TOO_NEW", "Upgrade"):
        await open_database(url)


async def test_a_closed_database_says_so(database):
    await database.close()
    with fails(BACKEND, "closed", retryable=True):
        await database.fetch("SELECT 1")


@pytest.mark.parametrize(
    "url",
    [
        "",
        "ditto.db",
        "sqlite:///",
        "sqlite:///:memory:",
        "mysql://u:hunter2@127.0.0.1/d",
        "postgresql://u:hunter2%zz@127.0.0.1/d",
        "postgresql://u:hunter2@127.0.0.1/d?colour=red",
    ],
)
async def test_a_bad_url_is_refused_and_not_echoed(url):
    with fails("INVALID_INPUT", "URL", hiding=["hunter2"]):
        await open_database(url)


async def test_a_missing_driver_names_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "psycopg", None)
    with fails("MISSING_DEPENDENCY", r"ditto-runtime\[postgres\]"):
        await open_database("postgresql://127.0.0.1/d")


async def test_sqlite_is_private_durable_and_leaves_no_thread(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    before = set(threading.enumerate())
    database = await open_database("sqlite:///new folder/deep/ditto?.db")
    [thread] = set(threading.enumerate()) - before
    assert await database.fetch("PRAGMA journal_mode") == [("wal",)]
    assert await database.fetch("PRAGMA synchronous") == [(2,)]
    assert [path.stat().st_mode & 0o777 for path in (tmp_path / "new folder/deep").iterdir()] == [0o600] * 3
    with pytest.raises(RuntimeError, match="own transaction"):
        async with database.transaction():
            await database.fetch("SELECT 1")
    await database.close()
    thread.join(30)
    assert not thread.is_alive()


async def test_sqlite_leaves_other_files_alone(tmp_path):
    notes, shop = tmp_path / "notes.txt", tmp_path / "shop.db"
    notes.write_text("Not a database. " * 100)
    with closing(sqlite3.connect(shop)) as connection:
        connection.execute("CREATE TABLE orders (id)")
    for path, cause in [(notes, "not a SQLite database"), (shop, "another application")]:
        before = path.read_bytes()
        with fails(BACKEND, cause):
            await open_database(f"sqlite:///{path}")
        assert path.read_bytes() == before
    with fails(BACKEND, "cannot be created"):
        await open_database(f"sqlite:///{notes}/ditto.db")


async def test_sqlite_locked_or_full_is_retryable(tmp_path, monkeypatch):
    monkeypatch.setattr(_sqlite, "BUSY_SECONDS", 0.05)
    database = await open_database(f"sqlite:///{tmp_path}/ditto.db")
    with closing(sqlite3.connect(tmp_path / "ditto.db")) as other:
        other.execute("BEGIN IMMEDIATE")
        with fails(BACKEND, "locked", retryable=True):
            await database.fetch("CREATE TABLE big (data)")
    await database.fetch("CREATE TABLE big (data)")
    await database.fetch("PRAGMA max_page_count = 50")
    with fails(BACKEND, "full", retryable=True):
        async with database.transaction() as transaction:
            await transaction.fetch("INSERT INTO big VALUES (zeroblob(1000000))")
    assert await database.fetch("INSERT INTO big VALUES (1) RETURNING data") == [(1,)]
    await database.close()


async def test_postgres_outage_is_retryable_and_a_restart_goes_unnoticed(postgres):
    database = await open_database(postgres.url)

    async def sessions():
        sql = "SELECT pg_backend_pid(), pg_sleep(0.01)"
        return {pid for [(pid, _)] in await asyncio.gather(*(database.fetch(sql) for _ in range(30)))}

    before = await sessions()
    assert 1 < len(before) <= _postgres.MAX_CONNECTIONS
    assert await sessions() == before
    postgres.restart()
    assert not before & await sessions()
    try:
        with fails(BACKEND, "cannot be reached", retryable=True):
            async with database.transaction():
                postgres.stop()
        for attempt in (database.fetch("SELECT 1"), open_database(postgres.url)):
            with fails(BACKEND, "cannot be reached", retryable=True, hiding=[postgres.password]):
                await attempt
    finally:
        postgres.start()
    assert await database.fetch("SELECT 1") == [(1,)]
    await database.close()


async def test_postgres_takes_locks_back_from_a_stalled_worker(postgres, monkeypatch):
    stalled, other = await open_database(postgres.url), await open_database(postgres.url)
    monkeypatch.setattr(_postgres, "IDLE_TRANSACTION_SECONDS", 0.2)
    with fails(BACKEND, retryable=True):
        async with stalled.transaction(lock="held"):
            monkeypatch.undo()
            async with other.transaction(lock="held"):
                pass
    await stalled.close()
    await other.close()


async def test_postgres_refusals_name_their_cause(postgres):
    with fails(BACKEND, "user and password", hiding=["hunter2"]):
        await open_database(postgres.url.replace(postgres.password, "hunter2"))
    with fails(BACKEND, "no such database", hiding=[postgres.password]):
        await open_database(postgres.url + "_missing")
    url = postgres.new_url()
    shop = _postgres.Postgres(url)
    await shop.fetch("CREATE TABLE receipts (total BIGINT)")
    with fails(BACKEND, "another application's table `receipts`"):
        await open_database(url)
    assert await shop.tables(shop) == {"receipts"}
    await shop.close()
