"""Workers that differ share a queue, as in the middle of a deploy."""

import asyncio
import json
import sqlite3
from contextlib import closing
from dataclasses import replace

import pytest
from temporalio import worker
from temporalio.worker import Worker

from ditto_activities import Stores, WorkerPlugin
from ditto_activities._engine.operations._waits import find_waits
from ditto_dev import embedded
from ditto_dev._connection import connect
from ditto_runtime import DittoError, Modify, Task, gate, tool
from ditto_runtime._revisions import REVISION
from ditto_workflows.agent import Agent, AgentLoop, AgentRequest, Budget
from tests.activities.engine.effects import plans, shop
from tests.activities.engine.effects.bank import COMPONENTS
from tests.activities.engine.effects.plans import Calls, Plan, run, start
from tests.support import until

LAYOUTS = ("staged", "inline")


@tool("once")
async def older_once(url: str) -> str:
    raise AssertionError("This version does not take the cents.")


@gate
async def cap(call, context):
    return Modify(call.arguments | {"cents": 5}) if call.arguments["cents"] > 5 else None


@pytest.fixture
def patient(settings):
    return settings.model_copy(update={"hand_on_seconds": 60})


async def waits(ditto, handle):
    return [wait.code for wait in await find_waits(ditto.client, handle.workflow.id)]


async def test_a_worker_that_cannot_run_a_tool_hands_it_on(serve, patient, bank, model):
    model.script = shop.obey
    banned = patient.model_copy(update={"allowed_tools": ()})
    async with (
        serve(COMPONENTS, settings=patient) as ditto,
        serve(Calls, settings=patient),
        serve(COMPONENTS, settings=banned),
    ):
        accounts = [bank.account() for _ in range(12)]
        agents = [
            ditto.run(
                AgentLoop.run,
                AgentRequest(goal=shop.goal(account.url, ("once", 7)), tools=["once"]),
                layout=LAYOUTS[number % 2],
            )
            for number, account in enumerate(accounts[:8])
        ]
        graphs = [
            run(ditto, account.call("once", by_model=False), layout=LAYOUTS[number % 2])
            for number, account in enumerate(accounts[8:])
        ]
        results = await asyncio.gather(*agents, *graphs)
    assert [result.answer for result in results[:8]] == ['["paid"]'] * 8
    assert [len(account.payments) for account in accounts] == [1] * 12
    assert len(model.requests) == 16


async def test_a_worker_with_an_older_version_of_a_tool_hands_it_on(serve, patient, bank, model, layout):
    account, model.script = bank.account(), shop.obey
    request = AgentRequest(goal=shop.goal(account.url, ("read", 1), ("once", 7)), tools=["read", "once"])
    async with serve(COMPONENTS, settings=patient) as ditto:
        with pytest.raises(DittoError, match="STOPPED"):
            await ditto.run(AgentLoop.run, request, id="a", layout=layout, stop_after="observation")
    async with serve(older_once, settings=patient) as ditto:
        handle = await ditto.start(AgentLoop.run, request, id="a", layout=layout)
        assert await until(lambda: waits(ditto, handle)) == ["WRONG_WORKER"]
        async with serve(COMPONENTS, settings=patient):
            assert (await handle.result()).answer == '["paid", "paid"]'
    assert len(account.payments) == 1


async def test_a_missing_tool_fails_the_task_and_is_not_saved(serve, settings, bank, layout):
    account = bank.account()
    async with serve(Calls, settings=settings.model_copy(update={"hand_on_seconds": 0.5})) as ditto:
        with pytest.raises(DittoError, match="TOOL_NOT_FOUND"):
            await run(ditto, account.call("once"), id="t", layout=layout)
    async with serve(COMPONENTS) as ditto:
        [result] = await run(ditto, account.call("once"), id="t", layout=layout)
    assert (result.status, len(account.payments)) == ("success", 1)


async def test_a_finished_id_is_not_run_again_on_other_stores(
    serve, settings, patient, bank, tenant, tmp_path
):
    elsewhere = {"database_url": f"sqlite:///{tmp_path}/other.sqlite"}
    accounts = {layout: bank.account() for layout in LAYOUTS}

    async def ours(ditto, layout):
        return await start(ditto, accounts[layout].call("once"), id=layout, layout=layout)

    async def stock(ditto, layout):
        task = Task[Plan](
            id=layout, tenant=tenant, layout=layout, input=Plan(calls=[accounts[layout].call("once")])
        )
        await ditto.client.start_workflow(Calls.run, task, id=task.workflow_id, task_queue=tenant)
        return ditto.task(layout)

    async with serve(COMPONENTS) as ditto:
        for begin, layout in zip((ours, stock), LAYOUTS, strict=True):
            await (await begin(ditto, layout)).result()
    async with serve(COMPONENTS, settings=settings.model_copy(update=elsewhere)) as ditto:
        for begin in (ours, stock):
            for layout in LAYOUTS:
                with pytest.raises(DittoError, match="WRONG_STORE"):
                    await (await begin(ditto, layout)).result()
    async with serve(COMPONENTS, settings=patient.model_copy(update=elsewhere)) as ditto:
        handles = [await stock(ditto, layout) for layout in LAYOUTS]
        for handle in handles:
            assert await until(lambda handle=handle: waits(ditto, handle)) == ["WRONG_STORE"]
        async with serve(COMPONENTS, settings=patient):
            assert [(await handle.result())[0]["status"] for handle in handles] == ["success"] * 2
    assert [len(account.requests) for account in accounts.values()] == [1, 1]


class Later(worker.Interceptor):
    """Makes a worker's activities look as a later release's would: every envelope has a field more."""

    def __init__(self, revision):
        self.revision = revision

    def intercept_activity(self, next):
        revision = self.revision

        class Inbound(worker.ActivityInboundInterceptor):
            async def execute_activity(self, input):
                [argument] = input.args
                policy = argument["step"].setdefault("policy", {})
                for envelope in (argument, argument["step"], policy, argument["request"]):
                    envelope["later"] = 1
                if argument["step"]["key"]:
                    argument["step"]["revision"] = revision
                result = await self.next.execute_activity(input)
                for envelope in (result, result.get("result", {}), result.get("context", {})):
                    envelope["later"] = 1
                return result

        return Inbound(next)


@pytest.mark.parametrize("revision", [REVISION, REVISION + 1])
async def test_a_later_releases_fields_are_ignored_unless_it_raises_the_revision(
    settings, bank, tenant, layout, revision
):
    account = bank.account()
    async with connect(settings) as connection:
        plugin = WorkerPlugin(COMPONENTS, settings=connection.settings)
        async with Worker(
            connection.client, task_queue=tenant, plugins=[plugin], interceptors=[Later(revision)]
        ):
            resume = {"claim": None, "graphs": 0, "spent": {"later": 1}, "state": None, "later": 1}
            plan = Plan(calls=[account.call("once", by_model=False)]).model_dump()
            task = {"id": "t", "tenant": tenant, "layout": layout, "input": plan, "resume": resume}
            [result] = await connection.client.execute_workflow(
                "test.calls", task, id=f"ditto/{tenant}/t", task_queue=tenant
            )
    expected = (None, 1) if revision == REVISION else ("WORKER_TOO_OLD", 0)
    assert (result["code"], len(account.payments)) == expected


async def test_a_worker_starts_on_a_later_database_only_if_that_still_admits_it(settings, tenant, tmp_path):
    settings = settings.model_copy(update={"database_url": f"sqlite:///{tmp_path}/later.sqlite"})
    await (await Stores.open(settings)).close()

    def migrate(changes):
        with closing(sqlite3.connect(tmp_path / "later.sqlite", isolation_level=None)) as database:
            return database.execute(f"UPDATE ditto_store SET {changes} RETURNING version").fetchall()

    async with connect(settings) as connection:
        assert migrate("applied = 99") == [(2,)]  # The first release's workers may go on too.
        async with Worker(connection.client, task_queue=tenant, plugins=[WorkerPlugin(settings=settings)]):
            pass
        migrate("version = 99")
        with pytest.raises(DittoError, match="STORE_TOO_NEW"):
            Worker(connection.client, task_queue=tenant, plugins=[WorkerPlugin(settings=settings)])


async def test_a_running_agent_keeps_the_budget_that_it_began_with(settings, bank, model, tenant, layout):
    account, model.script = bank.account("", "", "stall"), shop.obey
    generous = Agent("test.budgeted", ["idempotent"], budget=Budget(max_steps=9))
    frugal = replace(generous, budget=Budget(max_steps=1, max_actions=0), max_concurrency=1)
    goal = shop.goal(account.url, *(("idempotent", cents) for cents in range(4)))
    options = {"settings": settings, "tenant": tenant, "task_queue": tenant}
    async with embedded(generous, COMPONENTS, **options) as ditto:
        handle = await ditto.start(generous.run, goal, layout=layout)
        await until(lambda: len(account.requests) == 3)
    account.release.set()
    async with embedded(frugal, COMPONENTS, **options) as ditto:
        assert json.loads((await handle.result()).answer) == ["paid"] * 4
        assert (await ditto.run(frugal.run, goal, layout=layout)).stop_reason == "max_steps"
    assert len(account.payments) == 4


async def test_the_model_is_told_what_a_changed_call_ran_with(serve, bank, model, layout):
    account, model.script = bank.account(), shop.obey
    request = AgentRequest(
        goal=shop.goal(account.url, ("once", 40), ("once", 3), ("read", 40)), tools=["once", "read"]
    )
    async with serve(plans, COMPONENTS, cap) as ditto:
        changed, same, read = json.loads((await ditto.run(AgentLoop.run, request, layout=layout)).answer)
    assert [each["cents"] for each in account.requests] == [5, 3, 5]
    assert same == "paid" and changed == read
    assert changed.startswith("paid\n\n[The call was changed") and '"cents":5' in changed
