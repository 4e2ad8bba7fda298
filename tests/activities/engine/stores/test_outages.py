"""A fault that may pass is retryable, a wrong setting is not, and each names its cause."""

import asyncio
import sqlite3
import threading
from contextlib import closing, contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from ditto_activities._engine.stores import _outages, _sqlite
from ditto_activities._engine.stores._memory import SqlMemory
from ditto_activities._engine.stores._urls import open_artifacts, open_database
from ditto_runtime import DittoError, MemoryDraft, MemoryQuery
from tests.activities.engine.stores.faults import fails
from tests.servers import HOST, PgBouncer, PostgresServer
from tests.support import until

BACKEND, ARTIFACTS = "MEMORY_BACKEND_ERROR", "ARTIFACT_STORE_UNAVAILABLE"
WRITE = "UPDATE ditto_store SET id = id RETURNING inet_server_port()"


@contextmanager
def impatient():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(_outages, "QUIET_SECONDS", 0.1)
        patch.setattr(_outages, "PROBE_SECONDS", 0.3)
        yield


async def all_fail(calls, code, cause):
    """Allow far less time than the calls would take to time out one after another."""
    async with asyncio.timeout(30):
        errors = await asyncio.gather(*calls, return_exceptions=True)
    for error in errors:
        with fails(code, cause, retryable=True):
            raise error


async def recovered(call):
    async def attempt():
        try:
            return await call()
        except DittoError as error:
            assert not error.non_retryable

    return await until(attempt, 60)


async def fill_pool(database):
    await asyncio.gather(*(database.fetch("SELECT pg_sleep(0.02)") for _ in range(10)))


async def test_pgbouncer_pools_by_transaction_and_its_server_may_go(postgres):
    with PgBouncer(postgres) as bouncer:
        url = bouncer.through(postgres.new_url())
        database, other = await asyncio.gather(open_database(url), open_database(url))

        async def write(n):
            memory = SqlMemory(other if n % 2 else database)
            await memory.write("t", [MemoryDraft(key=f"{n}/{i}", content=n) for i in range(2)])
            return [record.content for record in await memory.get("t", keys=[f"{n}/1"])]

        assert await asyncio.gather(*map(write, range(120))) == [[n] for n in range(120)]
        postgres.stop()
        try:
            with impatient():
                await all_fail([database.fetch(WRITE) for _ in range(100)], BACKEND, "cannot be reached")
        finally:
            postgres.start()
        page = await recovered(lambda: SqlMemory(database).query("t", MemoryQuery(limit=1000)))
        assert len(page.items) == 240
        with fails(BACKEND, "user and password"):
            await open_database(url.replace(postgres.password, "hunter2"))
        with fails(BACKEND, "`options`"):
            await open_database(url + "?options=-csearch_path%3Dx")
        await database.close()
        await other.close()
    with PgBouncer(postgres, "statement") as bouncer, fails(BACKEND, "statement mode"):
        await open_database(bouncer.through(postgres.url))


async def test_a_failover_moves_the_whole_pool_to_the_new_primary():
    with PostgresServer() as old:
        await (await open_database(old.url)).close()
        with old.standby() as new:
            database = await open_database(old.url.replace("@", f"@{HOST}:{new.port},"))
            await fill_pool(database)
            assert await database.fetch(WRITE) == [(old.port,)]
            standby = await open_database(new.url)
            with fails(BACKEND, "read-only", retryable=True):
                await standby.fetch(WRITE)
            old.demote()
            for _ in range(2):  # An open connection says so, and then each host does.
                with fails(BACKEND, "read-only", retryable=True):
                    async with database.transaction() as transaction:
                        await transaction.fetch(WRITE)
            new.promote()
            ports = await asyncio.gather(*(each.fetch(WRITE) for each in [database] * 20 + [standby]))
            assert ports == [[(new.port,)]] * 21
            await database.close()
            await standby.close()


async def test_postgres_that_is_slow_is_awaited_and_one_that_is_silent_is_not(postgres, monkeypatch):
    database = await open_database(postgres.new_url())
    monkeypatch.setattr(_outages, "QUIET_SECONDS", 0.1)
    assert await database.fetch("SELECT 1 FROM pg_sleep(0.5)") == [(1,)]
    with fails(BACKEND, "cannot be reached", retryable=True):
        await database.fetch("SELECT pg_terminate_backend(pg_backend_pid()), pg_sleep(5)")
    await fill_pool(database)
    with impatient(), postgres.frozen():
        await all_fail([database.fetch("SELECT 1") for _ in range(200)], BACKEND, "cannot be reached")
    assert await database.fetch("SELECT 1") == [(1,)]
    await database.close()


async def test_callers_of_a_locked_sqlite_file_do_not_each_wait_in_turn(tmp_path, monkeypatch):
    monkeypatch.setattr(_sqlite, "BUSY_SECONDS", 0.2)
    database = await open_database(f"sqlite:///{tmp_path}/ditto.db")
    write = "UPDATE ditto_store SET id = id RETURNING id"
    with closing(sqlite3.connect(tmp_path / "ditto.db")) as other:
        other.execute("BEGIN IMMEDIATE")
        await all_fail([database.fetch(write) for _ in range(500)], BACKEND, "locked")
    assert await database.fetch(write) == [(database.store_id,)]
    await database.close()
    with fails(BACKEND, "not a file"):
        await open_database(f"sqlite:///{tmp_path}")


async def test_a_folder_that_has_lost_its_volume_is_awaited_and_a_wrong_path_is_not(tmp_path):
    folder = tmp_path / "mount"
    artifacts = (await open_artifacts(str(folder))).tenant("t")
    kept = await artifacts.put("kept")
    folder.rename(tmp_path / "volume")
    folder.mkdir()
    await all_fail([artifacts.get(kept), artifacts.put("new")], ARTIFACTS, "Mount")
    folder.rmdir()
    (tmp_path / "volume").rename(folder)
    assert await artifacts.get(kept) == b"kept"
    with fails(ARTIFACTS, "Not a directory"):
        await open_artifacts(str(folder / "ditto-store-id" / "below"))


class Refusing(BaseHTTPRequestHandler):
    """Answers with the status that is the bucket's name."""

    def do_GET(self):
        self.send_error(int(self.path.split("/")[1]))

    def log_message(self, *_):
        pass


async def test_only_some_of_s3s_statuses_may_pass(no_aws_settings, monkeypatch):
    with ThreadingHTTPServer((HOST, 0), Refusing) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://{HOST}:{server.server_port}")
        monkeypatch.setenv("AWS_SKIP_SIGNATURE", "true")
        passing = dict.fromkeys([500, 502, 503, 504, 429], True) | dict.fromkeys([400, 405, 501], False)
        for status, passes in passing.items():
            with fails(ARTIFACTS, f"HTTP {status}", retryable=passes):
                await open_artifacts(f"s3://{status}")
        server.shutdown()


async def test_s3_that_is_silent_is_not_awaited(s3):
    store = await open_artifacts(s3.url)
    artifacts = store.tenant("t")
    with impatient(), s3.frozen():
        calls = [
            artifacts.put("new"),
            artifacts.get("0" * 64),
            anext(store.blobs("t")),
            open_artifacts(s3.url),
        ]
        await all_fail(calls, ARTIFACTS, "cannot be reached")
    assert (await open_artifacts(s3.url)).store_id == store.store_id
