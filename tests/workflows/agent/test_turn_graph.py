"""In the staged layout a decision and its only call share one child, and the Loop behaves as with two."""

import asyncio
import threading
import uuid
from itertools import takewhile

import pytest
from temporalio.api.common.v1 import WorkflowExecution
from temporalio.api.enums.v1 import ResetReapplyExcludeType
from temporalio.api.workflowservice.v1 import ResetWorkflowExecutionRequest

from ditto_dev import CrashPoint, WorkerProcess, replay, save_histories
from ditto_runtime import DittoError, TaskStopped, ToolContext, tool
from ditto_workflows.agent import Agent, Budget
from tests.support import until
from tests.workflows.agent.desk import Desk, calls, clerk, in_turn, page, pay, price, results_in


@tool
async def hold(ctx: ToolContext) -> str:
    """Wait for the test."""
    Desk.note(ctx, "hold")
    await ctx.get_extension(asyncio.Event).wait()
    return "released"


@tool
async def fail() -> str:
    """Fail the node."""
    raise DittoError("INVALID_INPUT", "The ledger is closed.")


@tool(requires_approval=True)
async def refund(ctx: ToolContext) -> str:
    """Refund."""
    Desk.note(ctx, "refund")
    return "refunded"


teller = Agent("teller", [price, pay, page, hold, fail, refund], max_result_bytes=1000)
BUDGETS = {
    "max_steps": Budget(max_steps=2),
    "max_actions": Budget(max_actions=1),
    "max_tokens": Budget(max_tokens=1),
}
bounded = {name: Agent(name, [pay], budget=budget) for name, budget in BUDGETS.items()}


@pytest.fixture
async def bench(serve):
    desk, release = Desk(), asyncio.Event()
    async with serve(teller, *bounded.values(), extensions=[desk, release]) as ditto:
        yield ditto, desk, release
        release.set()


async def shape(handle):
    """Each child's type, with those of its activities."""
    return [
        (
            history.events[0].workflow_execution_started_event_attributes.workflow_type.name.split(".")[-1],
            *(
                name.split(".")[-1]
                for event in history.events
                if (name := event.activity_task_scheduled_event_attributes.activity_type.name)
            ),
        )
        for history in (await handle.histories())[1:]
    ]


async def stages(handle):
    return [(stage.key, stage.status) for stage in (await handle.progress()).stages]


async def test_a_turn_with_one_call_is_one_child_and_the_layouts_agree(bench, model, tmp_path):
    ditto, *_ = bench
    tea = ("price", {"item": "tea"})
    script = in_turn(calls(tea), calls(("page", {"n": 1})), calls(tea, ("pay", {"cents": 3})), "Done.")
    seen = []
    model.script = lambda request: seen.append(results_in(request)) or script(request)
    handles = {}
    for layout in ("inline", "staged"):
        handles[layout] = await ditto.start(teller.run, "Buy tea.", layout=layout)
        assert (await handles[layout].result()).answer == "Done."
    assert seen[:4] == seen[4:]
    assert "Cut: only 1,000 of 4,096" in seen[-1][1]
    inline, staged = [await each.progress() for each in handles.values()]
    assert (inline.stages, inline.spent) == (staged.stages, staged.spent)
    assert await shape(handles["staged"]) == [
        ("open", "TOOL"),
        ("turn", "SAMPLE", "TOOL"),
        ("turn", "SAMPLE", "TOOL", "OBSERVE"),
        ("turn", "SAMPLE"),
        ("act", "TOOL", "OBSERVE"),
        ("act", "TOOL", "OBSERVE"),
        ("turn", "SAMPLE"),
        ("close", "TOOL"),
    ]
    for file in await save_histories(handles["staged"], tmp_path):
        assert await replay(file, teller)


async def test_no_call_is_made_that_a_budget_or_a_checkpoint_forbids(bench, model):
    ditto, desk, _ = bench
    model.script = in_turn(*(calls(("pay", {"cents": n})) for n in range(4)))
    for name, agent in bounded.items():
        result = await ditto.run(agent.run, "Pay.", id=name)
        assert result.stop_reason == name
        assert len(desk.of(name)) == result.action_calls == (name != "max_tokens")
    with pytest.raises(TaskStopped):
        await ditto.run(teller.run, "Pay.", id="stopped", stop_after="decision")
    assert desk.of("stopped") == []


@pytest.mark.parametrize("ending", ["finish", "cancel"])
async def test_a_slow_call_shows_as_its_own_stage(bench, model, ending, tmp_path):
    ditto, desk, release = bench
    model.script = in_turn(calls(("hold", {})), "Done.")
    handle = await ditto.start(teller.run, "Wait.")

    async def shows_the_call():
        return (await stages(handle))[1:] == [("decision-0", "completed"), ("action-0-0", "started")]

    await until(shows_the_call)
    await until(lambda: desk.of(handle.id))
    assert (await handle.progress()).spent.model_calls == 1
    if ending == "cancel":
        await handle.cancel()
        with pytest.raises(DittoError, match="cancelled"):
            await handle.result()
    else:
        release.set()
        assert (await handle.result()).model_calls == (await handle.progress()).spent.model_calls == 2
    assert desk.of(handle.id) == [("hold",)]
    for file in await save_histories(handle, tmp_path):
        assert await replay(file, teller)


async def test_a_cancel_during_a_quick_call_shows_the_call(bench, model):
    ditto, desk, _ = bench
    model.script = in_turn(calls(("hold", {})))
    handle = await ditto.start(teller.run, "Wait.")
    while not desk.of(handle.id):
        await asyncio.sleep(0.005)
    await handle.cancel()
    with pytest.raises(DittoError, match="cancelled"):
        await handle.result()
    assert (await stages(handle))[1:] == [("decision-0", "completed"), ("action-0-0", "failed")]


async def reset(ditto, handle, event_id, **options):
    await ditto.client.workflow_service.reset_workflow_execution(
        ResetWorkflowExecutionRequest(
            namespace=ditto.client.namespace,
            workflow_execution=WorkflowExecution(workflow_id=handle.workflow.id),
            workflow_task_finish_event_id=event_id,
            request_id=uuid.uuid4().hex,
            **options,
        )
    )


async def finished_tasks(handle):
    """The event IDs that the run can be reset to, up to its first signal."""
    events = takewhile(
        lambda each: not each.HasField("workflow_execution_signaled_event_attributes"),
        (await handle.workflow.fetch_history()).events,
    )
    return [each.event_id for each in events if each.HasField("workflow_task_completed_event_attributes")]


@pytest.mark.parametrize(("point", "ending"), [(0, "terminate"), (0, None), (-1, None)])
async def test_a_child_that_a_reset_leaves_behind_makes_no_call(bench, model, point, ending):
    ditto, desk, _ = bench
    thinking, thought = threading.Event(), threading.Event()
    script = in_turn(calls(("pay", {"cents": 1})), "Done.")
    model.script = lambda request: (thinking.set(), thought.wait(60), script(request))[-1]
    handle = await ditto.start(teller.run, "Pay.")
    await until(thinking.is_set)
    await asyncio.sleep(0.5)
    [child] = (await handle.workflow.describe()).raw_description.pending_children
    await reset(ditto, handle, (await finished_tasks(handle))[point])
    if ending:
        await handle.workflow.terminate()
    thought.set()
    assert "second" not in await ditto.client.get_workflow_handle(child.workflow_id).result()
    assert ending or (await handle.result()).answer == "Done."
    assert desk.of(handle.id) == ([] if ending else [("pay", 1, 0)])


async def test_a_reset_that_drops_the_childs_signal_loses_nothing(bench, model):
    ditto, desk, release = bench
    model.script = in_turn(calls(("hold", {})), "Done.")
    handle = await ditto.start(teller.run, "Wait.")

    async def shows_the_call():
        return desk.of(handle.id) and ("action-0-0", "started") in await stages(handle)

    await until(shows_the_call)
    signals = [ResetReapplyExcludeType.RESET_REAPPLY_EXCLUDE_TYPE_SIGNAL]
    await reset(ditto, handle, (await finished_tasks(handle))[-1], reset_reapply_exclude_types=signals)
    release.set()
    assert (await handle.result()).answer == "Done."
    assert desk.of(handle.id) == [("hold",)]


async def test_a_cancel_while_no_worker_runs_stops_the_call(settings, tenant, model, tmp_path):
    ledger = tmp_path / "ledger"
    model.script = in_turn(calls(("enter", {"ledger": str(ledger)})), "Done.")
    crash = CrashPoint("before", tool="enter")
    async with WorkerProcess(
        "tests.workflows.agent.desk:clerk", settings=settings, tenant=tenant, crash_at=crash
    ) as worker:
        handle = await worker.ditto.start(clerk.run, "Enter it.")
        assert await worker.wait() == -9
        await handle.workflow.cancel()
        await asyncio.sleep(7)  # The call's retry is then due together with the cancellation.
        await worker.start()
        with pytest.raises(DittoError, match="cancelled"):
            await handle.result()
    assert not ledger.exists()


async def test_an_ask_and_a_failure_belong_to_the_call(bench, model):
    ditto, desk, _ = bench
    model.script = in_turn(calls(("refund", {})), calls(("fail", {})))
    handle = await ditto.start(teller.run, "Refund.")

    async def asks():
        return (await handle.progress()).approvals

    await until(asks)
    assert (await stages(handle))[-1] == ("action-0-0", "started")
    await handle.approve((await asks())[0].id)
    with pytest.raises(DittoError, match="The ledger is closed"):
        await handle.result()
    assert (await stages(handle))[-2:] == [("decision-1", "completed"), ("action-1-0", "failed")]
    assert (await handle.progress()).spent.model_calls == 2
    assert desk.of(handle.id) == [("refund",)]
