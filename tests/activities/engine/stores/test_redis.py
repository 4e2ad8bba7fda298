"""Context on the Redis servers that teams are given, and what `doctor` says of each."""

import asyncio
from contextlib import ExitStack, asynccontextmanager

import pytest

from ditto_activities import Settings
from ditto_activities._engine.context import _redis
from ditto_activities._engine.context._contexts import Contexts
from ditto_activities._engine.stores._memory import SqlMemory
from ditto_activities._engine.stores._urls import open_database
from ditto_cli import _doctor
from ditto_runtime import Message
from ditto_runtime._nodes import Step
from tests.activities.engine.stores.faults import fails
from tests.servers import HOST, RedisServer, free_ports
from tests.support import until

UNAVAILABLE = "STATE_STORE_UNAVAILABLE"
STEP = Step(tenant="t", task="t", key="k", node="n", store="s")
SAID = [Message(role="user", content="confidential")]


@pytest.fixture
def server():
    with RedisServer() as running:
        yield running


@pytest.fixture
def contexts_on(tmp_path):
    @asynccontextmanager
    async def opened(url, database="memory"):
        memory = await open_database(f"sqlite:///{tmp_path}/{database}.db")
        contexts = Contexts(Settings.load(redis_url=url), SqlMemory(memory))
        try:
            yield contexts
        finally:
            await contexts.close()
            await memory.close()

    return opened


async def both_fail(contexts, url, cause, *, retryable):
    with fails(UNAVAILABLE, cause, retryable=retryable, hiding=["confidential", "hunter2"]):
        for n in range(30):
            await contexts.create(STEP, f"scope-{n}", SAID)
    with fails(UNAVAILABLE, cause, retryable=retryable):
        await _doctor._redis(Settings.load(redis_url=url))


async def test_five_commands_are_enough(server, contexts_on):
    rules = "on >hunter2 ~ditto:context:* +ping +hget +hgetall +hset +expire"
    server.command("ACL", "SETUSER", "least", *rules.split())
    url = server.url.replace("//", "//least:hunter2@")
    assert (await _doctor._redis(Settings.load(redis_url=url)))[0] == "ok"
    async with contexts_on(url) as contexts:
        revisions = [await contexts.create(STEP, "s", SAID)]
        for _ in range(11):
            revisions.append(await contexts.change(STEP, revisions[-1], [], SAID))
        for count, revision in enumerate(revisions, 1):
            async with contexts_on(url, "empty") as reader:  # It can only have read them from Redis.
                assert len(await reader.read(STEP, revision)) == count
        server.command("ACL", "SETUSER", "least", "-hset")
        await both_fail(contexts, url, "denies a command", retryable=False)
    async with contexts_on(wrong := url.replace("least", "nobody")) as contexts:
        await both_fail(contexts, wrong, "password", retryable=False)


async def test_faults_that_may_pass_are_named_and_do_pass(server, contexts_on, monkeypatch):
    [nobody] = free_ports(1)
    faults = [
        ("is full", "CONFIG SET maxmemory 1", "CONFIG SET maxmemory 0"),
        ("read-only replica", f"REPLICAOF {HOST} {nobody}", "REPLICAOF NO ONE"),
        ("NOREPLICAS", "CONFIG SET min-replicas-to-write 1", "CONFIG SET min-replicas-to-write 0"),
    ]
    async with contexts_on(server.url) as contexts:
        for cause, begin, end in faults:
            server.command(*begin.split())
            await both_fail(contexts, server.url, cause, retryable=True)
            server.command(*end.split())
            await contexts.create(STEP, "s", SAID)
        with monkeypatch.context() as patch, server.frozen():
            patch.setattr(_redis, "COMMAND_SECONDS", 0.2)
            await both_fail(contexts, server.url, "does not answer", retryable=True)
        server.stop()
        await both_fail(contexts, server.url, "cannot be reached", retryable=True)


async def test_a_server_that_is_loading_is_awaited(contexts_on):
    slowly = ["--key-load-delay", "20000", "--loading-process-events-interval-bytes", "1024"]
    with RedisServer(*slowly, "--rdbcompression", "no") as server:
        server.command("MSET", *(word for n in range(3000) for word in (n, "x" * 1100)))
        server.command("SAVE")
        server.restart()
        async with contexts_on(server.url) as contexts:
            await both_fail(contexts, server.url, "still loading", retryable=True)


async def test_after_a_failover_the_same_address_is_dialled_again(server, contexts_on):
    with RedisServer() as promoted:
        behind = [server]

        async def forward(reader, writer):
            async def copy(source, target):
                while data := await source.read(65536):
                    target.write(data)
                target.close()

            far_reader, far_writer = await asyncio.open_connection(HOST, behind[0].port)
            await asyncio.gather(copy(reader, far_writer), copy(far_reader, writer))

        async with await asyncio.start_server(forward, HOST, 0) as address:
            async with contexts_on(f"redis://{HOST}:{address.sockets[0].getsockname()[1]}") as contexts:
                await asyncio.gather(*(contexts._redis.ping() for _ in range(5)))
                server.command("REPLICAOF", HOST, promoted.port)
                behind[0] = promoted
                with fails(UNAVAILABLE, "read-only", retryable=True):
                    await contexts.create(STEP, "s", SAID)
                await asyncio.gather(*(contexts.create(STEP, f"s{n}", SAID) for n in range(5)))
            assert promoted.command("DBSIZE") == 5


async def test_a_cluster_is_named_and_not_awaited(contexts_on):
    with ExitStack() as held:
        first, second = (held.enter_context(RedisServer("--cluster-enabled", "yes")) for _ in range(2))
        async with contexts_on(first.url) as contexts:
            await both_fail(contexts, first.url, "is a cluster", retryable=False)
            first.command("CLUSTER", "ADDSLOTSRANGE", 0, 4095)
            second.command("CLUSTER", "ADDSLOTSRANGE", 4096, 16383)
            first.command("CLUSTER", "MEET", HOST, second.port, second.bus_port)
            await until(lambda: "cluster_state:ok" in first.command("CLUSTER", "INFO"))
            await both_fail(contexts, first.url, "is a cluster", retryable=False)
