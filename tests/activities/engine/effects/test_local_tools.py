"""`@tool(local=True)`: where it runs, what it refuses, and how late it can still send."""

import asyncio

import pytest

from ditto_activities import WorkerPlugin
from ditto_activities._engine._attempts import _LOCAL_NEW_FOR_SECONDS
from ditto_dev import replay, save_histories
from ditto_runtime import DittoError, ToolContext, tool
from tests.activities.engine.effects.bank import COMPONENTS, KINDS, LOCAL, Payment, asks_the_bank
from tests.activities.engine.effects.plans import Call, Calls, start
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


@pytest.mark.parametrize("ending", ["none", "terminate", "cancel"])
async def test_no_call_starts_later_than_the_window_after_its_task_has_ended(serve, bank, ending):
    reached, held = asyncio.Event(), bank.account("stall")
    account = bank.account()

    @tool("pay", local=True, business_key=lambda _: reached.set())
    async def pay(payment: Payment, context: ToolContext) -> str:
        return await LOCAL[-1].function(payment, context)

    async with serve(LOCAL, pay) as ditto:
        handle = await start(ditto, held.call("read"), account.call("pay"))
        await until(lambda: held.requests)
        if ending != "none":
            await getattr(handle.workflow, ending)()
        await asyncio.sleep(_LOCAL_NEW_FOR_SECONDS)
        held.release.set()
        if ending == "none":
            await handle.result()
            assert await ordinary_calls(handle) == ["pay"]
        elif ending == "terminate":
            await reached.wait()
        else:
            with pytest.raises(DittoError, match="cancelled"):
                await handle.result()
    assert len(account.payments) == (ending == "none")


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
