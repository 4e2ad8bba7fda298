"""In the staged layout a decision and its only call share one child, and the Loop behaves as with two."""

import asyncio

import pytest

from ditto_dev import replay, save_histories
from ditto_runtime import DittoError, TaskStopped, ToolContext, tool
from ditto_workflows.agent import Agent, Budget
from tests.support import until
from tests.workflows.agent.desk import Desk, calls, in_turn, page, pay, price, results_in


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
        ("act", "TOOL"),
        ("act", "TOOL"),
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
