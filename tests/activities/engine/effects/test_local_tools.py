"""`@tool(local=True)`: where it runs, what it refuses, and how late it can still send."""

import asyncio
from itertools import product

import pytest

from ditto_activities import WorkerPlugin
from ditto_activities._engine._attempts import _LOCAL_NEW_FOR_SECONDS
from ditto_dev import replay, save_histories
from ditto_runtime import DittoError, tool
from tests.activities.engine.effects.bank import COMPONENTS, KINDS, LOCAL, asks_the_bank
from tests.activities.engine.effects.plans import Call, Calls, each, start
from tests.activities.engine.effects.restored import Local
from tests.support import until


async def ordinary_calls(handle):
    """The tools that were scheduled as ordinary activities."""
    scheduled = [
        event.activity_task_scheduled_event_attributes
        for history in await handle.histories()
        for event in history.events
    ]
    calls = [each for each in scheduled if each.activity_type.name == "INTERACTION.ACT.TOOL"]
    return [each.activity_id.rpartition("/")[2] for each in calls]


async def test_only_inline_runs_it_locally_and_history_keeps_the_choice(serve, bank, layout, tmp_path):
    account = bank.account()
    calls = [account.call(kind, by_model=n % 2 == 0) for n, kind in enumerate(KINDS)]
    async with serve(LOCAL) as ditto:
        handle = await start(ditto, *calls, layout=layout)
        assert [result.status for result in await handle.result()] == ["success"] * 4
        assert await ordinary_calls(handle) == ([] if layout == "inline" else list(KINDS))
        files = await save_histories(handle, tmp_path)
    assert len(account.payments) == 3
    assert await replay(files[0], COMPONENTS)  # These tools of the same names are not local.


async def test_calls_that_overtake_each_other_replay(serve, tmp_path):
    @tool(local=True)
    async def wait(seconds: float) -> str:
        await asyncio.sleep(seconds)
        return str(seconds)

    delays = [0.5, 0.01, 0.2, 0.01]
    async with serve(Calls, wait) as ditto:
        calls = [Call(tool="wait", arguments={"seconds": each}) for each in delays]
        handle = await start(ditto, *calls, together=True)
        assert [float(result.output.text_content()) for result in await handle.result()] == delays
        assert await replay((await save_histories(handle, tmp_path))[0], Calls)


@pytest.mark.parametrize(
    ("options", "others", "cause"),
    [
        ({"requires_approval": True}, [], "requires approval"),
        ({}, [asks_the_bank], "asks_the_bank"),
        ({"sandboxed": True}, [], "sandboxed"),
    ],
)
def test_a_worker_refuses_it_with_a_gate_or_a_sandbox(settings, options, others, cause):
    @tool(local=True, **options)
    async def pay() -> None: ...

    with pytest.raises(DittoError, match=f"'pay'.*{cause}.*Remove local=True") as refused:
        WorkerPlugin(pay, *others, settings=settings, bundled=False)
    assert refused.value.code == "INVALID_TOOL"


async def test_a_graphs_local_call_that_meets_a_gate_becomes_an_activity(serve, bank):
    account = bank.account()
    async with serve(COMPONENTS, Local, passthrough=[Local.__module__]) as ditto:
        handle = await ditto.start(Local.run, account.url, layout="inline")
        assert await handle.result() == "paid"
        assert await ordinary_calls(handle) == ["once"]
    assert len(account.payments) == 1


async def workflow_tasks(handle):
    events = (await handle.workflow.fetch_history()).events
    return sum(each.HasField("workflow_task_started_event_attributes") for each in events)


async def test_no_call_starts_later_than_the_window_after_its_task_has_ended(serve, bank):
    """The call before it is slow. If it outlasts a workflow task, Temporal renews that task."""

    async def case(ending, tool, outlasts):
        held, account = bank.account("stall"), bank.account()
        handle = await start(ditto, held.call("read"), account.call(tool))
        await until(lambda: held.requests)
        begun = await workflow_tasks(handle)

        async def is_renewed():
            return await workflow_tasks(handle) > begun

        if outlasts:
            await until(is_renewed)
        if ending:
            await getattr(handle.workflow, ending)()
        await asyncio.sleep(_LOCAL_NEW_FOR_SECONDS)
        held.release.set()
        if ending:
            ended.append(account)
            with pytest.raises(DittoError, match=r"cancelled|terminated"):
                await handle.result()
        else:
            await handle.result()
            assert (await ordinary_calls(handle))[-1:] == [tool]
            assert len(account.requests) == 1

    ended, ordinary = [], tool("ordinary")(LOCAL[-1].function)
    async with serve(LOCAL, ordinary) as ditto:
        await each(case, product(["", "terminate", "cancel"], ["once", "read", "ordinary"], [False, True]))
        await asyncio.sleep(1)  # A terminated task's worker goes on by itself.
    assert [account.requests for account in ended] == [[]] * 12


async def test_a_started_effect_outlasts_a_cancellation(serve, bank, tenant):
    account, later = bank.account("stall"), bank.account()
    async with serve(LOCAL) as ditto:
        handle = await start(ditto, account.call("once"), later.call("once"))
        await until(lambda: account.requests)
        await handle.workflow.cancel()

        async def has_heard():
            events = (await handle.workflow.fetch_history()).events
            return any(
                each.HasField("workflow_execution_cancel_requested_event_attributes") for each in events
            )

        await until(has_heard)
        account.release.set()
        with pytest.raises(DittoError) as ended:
            await handle.result()
        assert ended.value.code == "CANCELLED"
        assert [each.state for each in await ditto.stores.receipts(tenant).of_task(handle.id)] == ["done"]
    assert (len(account.payments), later.requests) == (1, [])
