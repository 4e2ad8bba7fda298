import pytest

from ditto_runtime import DittoError, TaskStopped
from tests.histories import replayed
from tests.runtime.plans import Order, Plans, steps


async def test_sub_plans_run_side_by_side_under_their_own_keys(ditto, layout):
    task = await ditto.start(Plans.run, Order(plan="nested"), layout=layout)
    assert await task.result() == ["MEET", "MEET"]
    progress = await task.progress()
    assert [(s.key, s.graph, s.nodes, s.status) for s in progress.stages] == [
        ("a/note", "test.one", ("note",), "completed"),
        ("b/note", "test.one", ("note",), "completed"),
    ]


async def test_a_plan_cannot_catch_its_budget(ditto, probe, layout):
    with pytest.raises(DittoError, match=r"GRAPH_BUDGET_EXCEEDED.* 3 Graphs"):
        await ditto.run(Plans.run, Order(plan="stubborn", given="a", max_graphs=3), layout=layout)
    assert probe.calls == ["a"] * 3


async def test_budget_and_usage_survive_continue_as_new(ditto, model, layout):
    model.script = lambda request: "ok"
    task = await ditto.start(Plans.run, Order(plan="endless", max_graphs=3), layout=layout)
    with pytest.raises(DittoError, match="GRAPH_BUDGET_EXCEEDED"):
        await task.result()
    assert [request.messages[-1]["content"] for request in model.requests] == ["turn 0", "turn 1", "turn 2"]
    spent = (await task.progress()).spent
    assert (spent.model_calls, spent.scripted) == (3, True)
    assert spent.usage.input_tokens > 0
    histories = await task.histories()
    assert await replayed(histories, Plans) == (7 if layout == "staged" else 4)


async def test_a_plan_cannot_catch_cancellation(ditto, probe, layout):
    task = await ditto.start(Plans.run, Order(plan="stubborn", given="wait"), layout=layout)
    await probe.started.wait()
    assert [stage.status for stage in (await task.progress()).stages] == ["started"]
    await task.cancel()
    with pytest.raises(DittoError, match="CANCELLED"):
        await task.result()
    assert (probe.calls, probe.running) == (["wait"], 0)
    assert (await task.describe()).status == "cancelled"


async def test_a_plan_can_catch_a_steps_timeout(ditto, probe, layout):
    assert await ditto.run(Plans.run, Order(plan="impatient"), layout=layout) == ["TIMEOUT", "NEXT"]
    assert "wait ended" not in probe.calls
    assert probe.running == 0


async def test_stop_after_then_a_rerun_repeats_no_inference(ditto, model, layout):
    model.script = ["first", "second"]
    order = steps(["ask", "a"], ["ask", "b"])
    with pytest.raises(TaskStopped) as stopped:
        await ditto.run(Plans.run, order, id="t", stop_after="step-0", layout=layout)
    assert (stopped.value.stage, len(model.requests)) == ("step-0", 1)
    assert await ditto.task("t").workflow.result() == {"status": "stopped", "task_id": "t", "stage": "step-0"}
    assert (await ditto.task("t").describe()).status == "stopped"
    for other_layout in ("inline", "staged"):
        replies = await ditto.run(Plans.run, order, id="t", layout=other_layout)
        assert [reply["message"]["content"] for reply in replies] == ["first", "second"]
    assert len(model.requests) == 2


async def test_a_plan_cannot_catch_stop_after(ditto, probe):
    with pytest.raises(TaskStopped):
        await ditto.run(Plans.run, Order(plan="stubborn", given="a"), stop_after="part-1/note")
    assert probe.calls == ["a", "a"]


@pytest.mark.parametrize(
    ("plan", "message"),
    [("repeats_key", "DUPLICATE_KEY.*'same'"), ("divides", "PLAN_ERROR.*ZeroDivisionError")],
)
async def test_a_bug_in_a_plan_fails_the_task(ditto, plan, message):
    with pytest.raises(DittoError, match=message):
        await ditto.run(Plans.run, Order(plan=plan))
