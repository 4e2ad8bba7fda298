"""What watching a task costs, since Temporal Cloud bills each query, and that nothing is missed."""

import asyncio
import os
import pty
import time
from collections import Counter

import pytest
from temporalio import worker

from ditto_activities import WorkerPlugin
from ditto_activities._internal import connect_temporal
from ditto_runtime import _loop, tool
from tests.cli.driver import DITTOCTL, Cli
from tests.support import until
from tests.workflows.agent.desk import calls

THINKING_SECONDS = 6


@tool(effect="read")
def count(number: int) -> int:
    return number


@tool(requires_approval=True, concurrency_safe=True)
def mail(to: str) -> str:
    return "sent"


@pytest.fixture
async def queries(stack, settings, tenant):
    """Run a worker, and give the number of queries that it has answered, by name."""
    answered = Counter()

    class Counting(worker.WorkflowInboundInterceptor):
        async def handle_query(self, input):
            answered[input.query] += 1
            return await super().handle_query(input)

    class Interceptor(worker.Interceptor):
        def workflow_interceptor_class(self, input):
            return Counting

    plugin = WorkerPlugin(count, mail, settings=settings.model_copy(update={"redis_url": stack.redis_url}))
    async with (
        connect_temporal({"target_host": stack.temporal_address}, settings) as client,
        worker.Worker(client, task_queue=tenant, plugins=[plugin], interceptors=[Interceptor()]),
    ):
        yield answered


@pytest.fixture
def cli(stack, tenant, tmp_path):
    servers = {"TEMPORAL_ADDRESS": stack.temporal_address, "DITTO_REDIS_URL": stack.redis_url}
    return Cli(stack.home, tmp_path, servers | {"DITTO_TASK_QUEUE": tenant})


@pytest.mark.parametrize("flags", [(), ("--stream",), ("--session", "s", "--layout", "inline")])
async def test_a_slow_model_call_is_watched_with_a_few_queries(cli, queries, model, tenant, flags):
    def think(request):
        time.sleep(THINKING_SECONDS)
        return "Thought."

    model.script = think
    ran = await cli.run("agent", "Think.", "--tenant", tenant, *flags)
    assert (ran.code, ran.stdout) == (0, "Thought.\n")
    assert queries.keys() == {"ditto.progress"}
    assert queries.total() <= 8  # At most one for each workflow task, and one at the end.


async def test_every_call_is_shown_once_across_continue_as_new(cli, queries, model, tenant, monkeypatch):
    monkeypatch.setattr(_loop, "_EVENTS_PER_RUN", 12)
    model.script = [*(calls(("count", {"number": number})) for number in range(4)), "Four."]
    ran = await cli.run("agent", "Count.", "--tool", "count", "--tenant", tenant, "--layout", "inline")
    shown = [line.partition(" (")[0] for line in ran.stderr.splitlines() if " count" in line]
    assert shown == [line for number in range(4) for line in (f'→ count {{"number": {number}}}', "✓ count")]


async def test_an_ask_waits_without_queries_and_ctrl_d_brings_the_next(cli, queries, model, tenant):
    model.script = [calls(("mail", {"to": "ada"}), ("mail", {"to": "bob"})), "Sent."]
    (ours, theirs), screen = pty.openpty(), bytearray()
    process = await asyncio.create_subprocess_exec(
        *(DITTOCTL, "agent", "Write.", "--tool", "mail", "--tenant", tenant, "--layout", "inline"),
        env=cli.environment | {"TERM": "xterm"},
        cwd=cli.cwd,
        preexec_fn=lambda: os.login_tty(theirs),
    )
    asyncio.get_running_loop().add_reader(ours, lambda: screen.extend(os.read(ours, 65536)))
    try:
        await until(lambda: b"Allow it?" in screen, 90)

        async def is_quiet():
            before = queries.total()
            await asyncio.sleep(2)
            return queries.total() == before

        await until(is_quiet, 30)
        os.write(ours, b"\x04")
        await until(lambda: screen.count(b"Allow it?") == 2, 30)
    finally:
        process.kill()
        await process.wait()
        asyncio.get_running_loop().remove_reader(ours)
        os.close(ours)
        os.close(theirs)
