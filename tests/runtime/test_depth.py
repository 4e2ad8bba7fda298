"""JSON that nests too deeply is refused with the limit, wherever it enters a payload."""

from typing import Any

import pytest
from temporalio.api.common.v1 import Payload
from temporalio.client import WorkflowFailureError
from temporalio.common import RawValue

from ditto_dev import ScriptedReply
from ditto_runtime import Builder, DittoError, Loop, Ref, Task, ToolCall, define_loop, graph, tool
from ditto_workflows.agent import Agent

LIMIT = "more than 200 levels deep"


def nested(levels):
    value = []
    for _ in range(levels - 1):
        value = [value]
    return value


@tool(effect="read")
async def wrap(value: Any, levels: int) -> Any:
    return [value, nested(levels)]


@graph("test.depth.wrap")
def wrapping(g: Builder[dict[str, Any]]) -> Ref[Any]:
    return g.tool("wrap", wrap, g.input)


async def plan(task: Task[dict[str, Any]]) -> Any:
    return (await Loop(task).run(wrapping, task.input, key="wrap"))[0]


Deep = define_loop("test.depth", plan)


@pytest.fixture
async def ditto(serve):
    async with serve(Deep, wrapping, wrap, passthrough=[__name__]) as client:
        yield client


async def test_what_the_limit_leaves_to_the_user_passes(ditto):
    assert await ditto.run(Deep.run, {"value": nested(189), "levels": 190}) == nested(189)


async def test_the_client_refuses_deep_input_before_it_starts_a_task(ditto):
    for levels in (201, 300, 5000):
        with pytest.raises(DittoError, match=f"INVALID_INPUT: The task's input nests {LIMIT}"):
            await ditto.start(Deep.run, {"value": nested(levels)}, id="t")
    assert await ditto.run(Deep.run, {"value": 1, "levels": 1}, id="t") == 1


async def test_input_that_only_a_node_takes_over_the_limit(ditto):
    with pytest.raises(DittoError, match=f"INVALID_INPUT: The input of test.depth.wrap/wrap nests {LIMIT}"):
        await ditto.run(Deep.run, {"value": nested(198), "levels": 1})


async def test_a_stock_client_is_told_the_limit_and_the_id_stays_free(ditto):
    text = b'{"id": "t", "input": {"value": ' + b"[" * 300 + b"]" * 300 + b"}}"
    raw = RawValue(Payload(metadata={"encoding": b"json/plain"}, data=text))
    with pytest.raises(WorkflowFailureError) as failure:
        await ditto.client.execute_workflow(
            "test.depth", raw, id=ditto.task("t").workflow.id, task_queue=ditto.task_queue
        )
    assert failure.value.cause.type == "INVALID_INPUT" and LIMIT in failure.value.cause.message
    assert await ditto.run(Deep.run, {"value": 1, "levels": 1}, id="t") == 1


@pytest.mark.parametrize("levels", [210, 300])
async def test_a_tools_result(ditto, levels):
    with pytest.raises(DittoError, match=LIMIT):
        await ditto.run(Deep.run, {"value": 1, "levels": levels})


async def test_a_models_tool_arguments(serve, model):
    agent = Agent("test.depth.agent", tools=[wrap])
    deep = ToolCall(id="c", name="wrap", arguments={"value": nested(150), "levels": 1})
    model.script = [ScriptedReply(calls=[deep]), "Done."]
    async with serve(agent, wrap) as ditto:
        await ditto.run(agent.run, "Go.")
    assert "more than 100 levels deep" in model.requests[-1].text
