"""Outages, stalls and restarts, which lose no task and no result."""

import asyncio
import json
import random
import signal
import threading
import time
from contextlib import ExitStack

import pytest
from temporalio import workflow

from ditto_activities import Settings
from ditto_activities._engine._retries import Limits, after_failure
from ditto_activities._engine.operations._waits import find_waits
from ditto_dev import ScriptedReply
from ditto_runtime import Builder, Ditto, DittoError, Loop, NodePolicy, Ref, Sample, Task, graph, tool
from ditto_runtime._retries import RetryState
from ditto_workflows.agent import AgentLoop, AgentRequest
from tests.activities.engine.effects import shop
from tests.activities.engine.effects.bank import COMPONENTS
from tests.activities.engine.effects.plans import Calls, each, one, start
from tests.cli.driver import Cli
from tests.proxy import Link
from tests.servers import PostgresServer, RedisServer
from tests.support import ROOT, until

LAYOUTS = ("staged", "inline")


def paying(account, remark=""):
    return AgentRequest(goal=shop.goal(account.url, ("once", 1), ("once", 2), remark=remark), tools=["once"])


async def waits(ditto, handle):
    return [wait.code for wait in await find_waits(ditto.client, handle.workflow.id)]


async def test_tasks_wait_out_an_outage_and_say_so(serve, settings, stack, bank, model, tenant, tmp_path):
    """Each dependency fails in turn, for longer than the one attempt that anything else would get."""
    provider_down = threading.Event()
    model.script = lambda request: ScriptedReply(status=503) if provider_down.is_set() else shop.obey(request)
    with PostgresServer() as postgres, RedisServer() as redis:
        faults = {
            "MEMORY_BACKEND_ERROR": (postgres.stop, postgres.start),
            "STATE_STORE_UNAVAILABLE": (redis.stop, redis.start),
            "PROVIDER_HTTP_ERROR": (provider_down.set, provider_down.clear),
        }
        changes = {"outage_seconds": 900, "policies": {"*": NodePolicy(attempts=1)}}
        settings = settings.model_copy(
            update=changes | {"database_url": postgres.url, "redis_url": redis.url}
        )
        async with serve(COMPONENTS, settings=settings) as ditto:
            for code, (fail, mend) in faults.items():
                flying, late = (
                    [bank.account("pay_and_stall") for _ in LAYOUTS],
                    [bank.account() for _ in LAYOUTS],
                )

                async def begin(accounts):
                    pairs = zip(accounts, LAYOUTS, strict=True)
                    return [
                        await ditto.start(AgentLoop.run, paying(it), layout=layout) for it, layout in pairs
                    ]

                handles = await begin(flying)
                await until(lambda flying=flying: all(account.payments for account in flying))
                await asyncio.to_thread(fail)
                for account in flying:
                    account.release.set()
                handles += await begin(late)
                for handle in handles:
                    assert await until(lambda handle=handle: waits(ditto, handle)) == [code]
                if code == "MEMORY_BACKEND_ERROR":
                    status = Cli(stack.home, tmp_path).run("status", handles[0].id, "--tenant", tenant)
                    assert "Waiting since" in (told := (await status).stdout) and "PostgreSQL" in told
                await asyncio.to_thread(mend)
                assert [(await handle.result()).answer for handle in handles] == ['["paid", "paid"]'] * 4
                assert [len(account.requests) for account in (*flying, *late)] == [2] * 4


@pytest.fixture
def cli(stack, model, tenant, tmp_path):
    env = {
        "TEMPORAL_ADDRESS": stack.temporal_address,
        "DITTO_REDIS_URL": stack.redis_url,
        "PYTHONPATH": str(ROOT),
    }
    (tmp_path / "app.py").write_text(
        "from tests.activities.engine.effects.bank import COMPONENTS\n"
        "globals().update({f'component{number}': each for number, each in enumerate(COMPONENTS)})\n"
    )
    return Cli(stack.home, tmp_path, model.env | env | {"DITTO_TASK_QUEUE": tenant})


async def attempts(ditto, handle):
    """Give the highest attempt among the task's pending activities."""
    described = (await handle.workflow.describe()).raw_description
    for child in described.pending_children:
        described = (await ditto.client.get_workflow_handle(child.workflow_id).describe()).raw_description
    return max((pending.attempt for pending in described.pending_activities), default=0)


async def test_a_stalled_link_cancels_no_effect_and_buys_no_second_reply(
    cli, serve, stack, bank, model, tenant
):
    answer = threading.Event()
    model.script = lambda request: answer.wait() and "Done."
    accounts = [bank.account("pay_and_stall") for _ in LAYOUTS]
    async with Link(stack.temporal_address).serving() as link, serve(task_queue="unused") as other:
        cli.env["TEMPORAL_ADDRESS"], ditto = (
            link.address,
            Ditto(other.client, task_queue=tenant, tenant=tenant),
        )
        with ExitStack() as held:
            held.callback(answer.set)
            async with cli.start("worker", "--load", "app.py"):
                pairs = list(zip(accounts, LAYOUTS, strict=True))
                payments = [await start(ditto, it.call("once"), layout=layout) for it, layout in pairs]
                agents = [
                    await ditto.start(AgentLoop.run, AgentRequest(goal="Go."), layout=it) for it in LAYOUTS
                ]
                await until(lambda: all(it.payments for it in accounts) and len(model.requests) == 2)
                with link.stalled():
                    for handle in (*payments, *agents):
                        await until(lambda handle=handle: is_retried(ditto, handle))
                await asyncio.sleep(5)  # The worker hears that its attempts are over, and the grace passes.
                answer.set()
                for account in accounts:
                    account.release.set()
                assert [(await handle.result())[0].status for handle in payments] == ["success"] * 2
                assert [(await handle.result()).answer for handle in agents] == ["Done."] * 2
    assert ([len(account.requests) for account in accounts], len(model.requests)) == ([1, 1], 2)


async def is_retried(ditto, handle):
    return await attempts(ditto, handle) > 1


async def test_a_stopping_worker_waits_for_its_effects_unless_it_was_given_a_drain_time(
    cli, serve, bank, tenant
):
    # The default drain time is shortened, and stays the default.
    shorten = "import datetime, ditto_runtime._plugin as p, ditto_activities._plugin as a\n"
    shorten += "import ditto_activities._workers as w\n"
    shorten += "p.SHUTDOWN_GRACE = a.SHUTDOWN_GRACE = w.SHUTDOWN_GRACE = datetime.timedelta(seconds=1)\n"
    (app := cli.cwd / "app.py").write_text(app.read_text() + shorten)

    async def scenario(flags, expected):
        queue, accounts = f"{tenant}-{expected}", [bank.account("pay_and_stall") for _ in LAYOUTS]
        own = Cli(cli.home, cli.cwd, cli.env | {"DITTO_TASK_QUEUE": queue})
        ditto = Ditto(other.client, task_queue=queue, tenant=tenant)
        async with own.start("worker", "--load", "app.py", *flags) as old:
            handles = [
                await start(ditto, it.call("once"), layout=lay)
                for it, lay in zip(accounts, LAYOUTS, strict=True)
            ]
            await until(lambda: all(account.payments for account in accounts))
            old.process.send_signal(signal.SIGTERM)
            if not flags:
                await old.says("Stopping")
                await asyncio.sleep(6)  # Past the drain time, and the grace of a cancelled effect.
                for account in accounts:
                    account.release.set()
            assert (await old.end()).code == 0
        async with serve(COMPONENTS, task_queue=queue):
            assert [(await handle.result())[0].status for handle in handles] == [expected] * 2
        assert [len(account.requests) for account in accounts] == [1, 1]

    async with serve(task_queue="unused") as other:
        await each(scenario, [((), "success"), (("--drain-seconds", "1"), "unknown")])


class Slow:
    def __init__(self):
        self.calls, self.release = [], threading.Event()


def _blocking(name, **options):
    @tool(name, timeout=0.2, **options)
    def block(label: str) -> str:
        SLOW[label].calls.append(time.monotonic())
        SLOW[label].release.wait(60)
        return "finished"

    return block


SLOW = {}
BLOCKING = [
    _blocking("resent", effect="idempotent", attempts=3),
    _blocking("reread", effect="read", attempts=3),
    _blocking("single", effect="idempotent"),
]


async def test_a_function_that_cannot_be_stopped_does_not_run_beside_its_retry(serve):
    async def scenario(name, layout):
        slow = SLOW[name + layout] = Slow()
        handle = await start(
            ditto,
            *[shop.Call(tool=name, arguments={"label": name + layout})] * (1 + (name == "single")),
            layout=layout,
        )
        await until(lambda: slow.calls)
        await asyncio.sleep(3)  # Long enough for every attempt.
        slow.release.set()
        *earlier, last = await handle.result()
        assert ([each.status for each in earlier], last.output.text_content()) == (
            ["unknown"] * len(earlier),
            "finished",
        )
        assert len(slow.calls) == 1

    async with serve(Calls, BLOCKING) as ditto:
        await each(scenario, [(each.name, layout) for each in BLOCKING for layout in LAYOUTS])


@graph("test.hasty")
def hasty(g: Builder[str]) -> Ref[Sample]:
    reply = g.sample("ask", g.input)
    g.policy("ask", NodePolicy(outage_seconds=0, attempts=2, timeout_seconds=1))
    return reply


@workflow.defn(name="test.hasty_loop", sandboxed=False)
class HastyLoop:
    @workflow.run
    async def run(self, task: Task[str]) -> str:
        return (await Loop(task).run(hasty, task.input, key="k")).text


async def test_a_nodes_policy_comes_before_the_workers(serve, settings, bank, model, layout):
    replies = {
        "down": lambda: ScriptedReply(status=503),
        "empty": lambda: " ",
        "slow": lambda: time.sleep(3) or "Late.",
    }
    model.script = lambda request: replies[request.text]()
    policies = {"INFER.*": NodePolicy(attempts=4), "*.TOOL": NodePolicy(timeout_seconds=1, attempts=2)}
    settings = settings.model_copy(update={"outage_seconds": 900, "policies": policies})

    async def scenario(text, code, requests):
        with pytest.raises(DittoError, match=code):
            await ditto.run(HastyLoop.run, text, layout=layout)
        assert sum(request.text == text for request in model.requests) == requests

    async with serve(HastyLoop, COMPONENTS, settings=settings, passthrough=[__name__]) as ditto:
        account = bank.account("stall")
        cases = [
            ("down", "PROVIDER_HTTP_ERROR", 1),
            ("empty", "INVALID_MODEL_OUTPUT", 2),
            ("slow", "TIMEOUT", 2),
        ]
        result, _ = await asyncio.gather(
            one(ditto, "read", {"url": account.url}, layout=layout), each(scenario, cases)
        )
    assert (result.status, len(account.requests)) == ("success", 2)


@pytest.mark.parametrize("seed", range(3))
def test_each_fault_is_retried_by_its_own_rule(seed, tmp_path):
    chance, limits = random.Random(seed), Limits.of("MEMORY.GET", NodePolicy(), Settings.load(home=tmp_path))
    seconds = {"MEMORY_BACKEND_ERROR": 900, "STATE_STORE_UNAVAILABLE": 900, "TOOL_NOT_FOUND": 60}
    for _ in range(100):
        state, now, first, bugs = RetryState(), 0.0, {}, 0
        codes = chance.sample([*seconds, "EXECUTION_FAILED"], chance.randint(1, 4))
        while True:
            code = chance.choice(codes)
            error = DittoError(code, "", retryable=code != "TOOL_NOT_FOUND")
            state, delay = after_failure(
                RetryState.model_validate_json(json.dumps(state.model_dump())), error, limits, now
            )
            bugs += code not in seconds
            if code != "TOOL_NOT_FOUND":  # A worker that has the tool got further.
                first.pop("TOOL_NOT_FOUND", None)
            is_due = now - first.setdefault(code, now) >= seconds[code] if code in seconds else bugs == 7
            assert ((delay is None), state.failures) == (is_due, bugs)
            if delay is None:
                break
            assert 0 < delay <= 10
            now += delay + chance.choice([0.01, 5])
    assert after_failure(RetryState(), DittoError("MEMORY_BACKEND_ERROR", ""), limits, 0)[1] is None
