"""What a person approves is what runs, and what they deny is not put to them again."""

import asyncio
import itertools
import json
import uuid
from collections import defaultdict
from typing import Annotated

import pytest
from pydantic import AfterValidator, Field, SecretStr
from temporalio import workflow

from ditto_activities import Grant
from ditto_activities._engine._services import Services
from ditto_activities._engine.effects._gating import Gating, MustAsk
from ditto_runtime import (
    Ask,
    Deny,
    Loop,
    Modify,
    Task,
    ToolCall,
    ToolContext,
    ToolOutput,
    digest,
    gate,
    tool,
)
from ditto_runtime._gates import Resolution
from ditto_runtime._nodes import Step, ToolRequest
from tests.activities.engine.effects.plans import Call, Calls, each, make, run, start
from tests.support import until

ran = defaultdict(list)
"""What reached the target, by task."""
box_sizes = defaultdict(lambda: 12)
counter = itertools.count(1)


@tool
async def order(boxes: int, context: ToolContext, how: str = "", stamp: int = 0) -> None:
    ran[context.task_id].append({"boxes": boxes, "how": how, "stamp": stamp})


@tool(requires_approval=True)
async def validated(
    boxes: Annotated[int, AfterValidator(lambda n: n * 2 + next(counter))],
    context: ToolContext,
    id: uuid.UUID = Field(default_factory=uuid.uuid4),  # noqa: B008
) -> None:
    ran[context.task_id].append({"boxes": boxes, "id": str(id)})


@tool(requires_approval=True)
async def mail(body: str, to: str, key: SecretStr, context: ToolContext) -> None:
    ran[context.task_id].append((body, to, key.get_secret_value()))


@tool
async def unwritable(context: ToolContext) -> ToolOutput:
    ran[context.task_id].append("paid")
    return ToolOutput.structured({"charge": object()}).with_retention("durable")


@gate
def first(call, context):
    how = call.arguments.get("how", "")
    if "ask" in how or ("tonight" in how and box_sizes[context.tenant]):
        return Ask(f"Order {call.arguments['boxes']}? {how}")
    return None


@gate
def second(call, context):
    how, size = call.arguments.get("how", ""), box_sizes[context.tenant]
    if "round" in how:
        return Modify(call.arguments | {"boxes": -(-call.arguments["boxes"] // size) * size})
    if "stamp" in how:
        return Modify(call.arguments | {"stamp": next(counter)})
    return Deny("closed") if "deny" in how else None


@gate
def third(call, context):
    return Ask("Sure?") if "twice" in call.arguments.get("how", "") else None


@workflow.defn(name="test.scoped_calls")
class ScopedCalls:
    @workflow.run
    async def run(self, task: Task[dict[str, Call]]) -> list[str]:
        loop = Loop(task)
        return [
            (await make(loop, call, key)).output.text_content() for key, call in sorted(task.input.items())
        ]


@pytest.fixture(scope="module")
async def worker(shared_worker):
    async with shared_worker(
        Calls, ScopedCalls, order, validated, mail, unwritable, resume, first, second, third
    ) as client:
        yield client


@pytest.fixture
def ditto(worker, tenant):
    return type(worker)(worker.client, worker.stores, task_queue=worker.task_queue, tenant=tenant)


def ordering(boxes, how, **options):
    return Call(tool="order", arguments={"boxes": boxes, "how": how}, **options)


async def asked(handle):
    async def pending():
        return (await handle.progress(60)).approvals

    return (await until(pending, 90))[0]


async def answering(handle, verb="approve", **fields):
    """Give every ask one answer, and return the asks and the task's result."""
    asks, result = [], asyncio.create_task(handle.result())
    while not result.done():
        for ask in (await handle.progress(60)).approvals:
            asks.append(ask)
            await getattr(handle, verb)(ask.id, **fields)
        await asyncio.wait([result], timeout=0.1)
    return asks, result.result()


async def test_the_ask_shows_what_runs(ditto, layout):
    async def scenario(call, count, changed):
        handle = await start(ditto, call, layout=layout)
        asks, _ = await answering(handle)
        assert [ask.changed for ask in asks] == [changed] * count
        assert ran[handle.id] == [ask.arguments for ask in asks[-1:]]

    cases = [
        (ordering(13, "ask"), 1, False),
        (ordering(13, "ask round"), 1, True),
        (ordering(13, "ask round twice", by_model=False), 2, True),
        (ordering(13, "ask stamp"), 2, True),
        (ordering(13, "ask deny"), 0, None),
        (Call(tool="validated", arguments={"boxes": 13}), 1, True),
    ]
    await each(scenario, cases)


async def test_a_gate_that_changes_its_mind_asks_again_and_voids_the_grant(ditto):
    call = ordering(13, "ask round")
    handle = await start(ditto, call)
    ask = await asked(handle)
    box_sizes[ditto.tenant] = 10
    await handle.approve(ask.id)
    [again], _ = await answering(handle, remember="this_call")
    assert (ask.arguments["boxes"], again.arguments["boxes"], ran[handle.id]) == (24, 20, [again.arguments])
    assert (await run(ditto, call, interactive=False))[0].status == "success"
    box_sizes[ditto.tenant] = 100
    assert (await run(ditto, call, interactive=False))[0].gate.verdict == "ask_unresolved"
    await ditto.stores.grants(ditto.tenant).save(
        Grant.of(order, "Allow", {"this_call": {"args": call.arguments}}, 0)
    )
    assert (await run(ditto, call, interactive=False))[
        0
    ].status == "success"  # As the first release stored it.


async def test_a_denial_stands_when_the_gate_stops_asking(ditto):
    handle = await start(ditto, ordering(1, "tonight"))
    ask = await asked(handle)
    box_sizes[ditto.tenant] = 0
    await handle.deny(ask.id)
    assert ((await handle.result())[0].gate.verdict, ran[handle.id]) == ("ask_denied", [])


async def test_a_denied_call_is_asked_once_in_its_scope(ditto, layout):
    calls = {
        "a/1": ordering(13, "ask"),
        "a/2": Call(tool="order", arguments={"how": "ask", "boxes": 13.0, "stamp": 0}),
        "a/3": ordering(14, "ask"),
        "a/4": ordering(13, "ask", by_model=False),
        "b/1": ordering(13, "ask"),
    }
    handle = await ditto.start(ScopedCalls.run, calls, layout=layout)
    asks, told = await answering(handle, "deny", reason="not now")
    assert [ask.arguments["boxes"] for ask in asks] == [13, 14, 13, 13]
    assert (told, ran[handle.id]) == (["A person denied this call: not now"] * 5, [])


async def test_a_long_call_hides_nothing_and_forges_nothing(ditto, layout):
    body, forged = "figures " * 20_000, "ask\n  approved\u202e" + "x" * 3000
    letter = Call(tool="mail", arguments={"body": body, "to": "out@example.com", "key": "hunter2"})
    handle = await start(ditto, letter, ordering(1, forged), layout=layout)
    (long, lines), _ = await answering(handle)
    assert long.arguments == {
        "body": f"{body[:500]}… [159,500 more characters]",
        "to": "out@example.com",
        "key": "**********",
    }
    assert json.loads(await ditto.artifacts.get(long.whole))["arguments"] == long.arguments | {"body": body}
    assert lines.prompt.startswith("Order 1? ask\\n  approved\\u202exxx")
    assert lines.prompt.endswith("… [1,030 more characters]")
    assert ran[handle.id][0] == (body, "out@example.com", "hunter2")


async def test_a_result_that_cannot_be_written_is_not_sent_again(ditto, layout):
    calls = Call(tool="unwritable"), Call(tool="unwritable"), Call(tool="unwritable", by_model=False)
    handle = await start(ditto, *calls, layout=layout)
    assert [result.status for result in await handle.result()] == ["unknown"] * 3
    assert ran[handle.id] == ["paid"]


@tool(controller_only=True)
async def resume(saved: dict, context: ToolContext) -> list:
    """Gate a call as its activity does when it brings the answer to an ask of the first release."""
    services, call = context.get_extension(Services), ToolCall(id="c", name="order", arguments=saved)
    step = Step(tenant=context.tenant, task="old", key="k", node="n", store="")
    id = digest(["old", "k/n", "first", order._descriptor_sha256(), saved])[:12]
    request = ToolRequest(
        call=call, allow=("order",), resolutions=(Resolution(id=id, verdict="ask_allowed"),)
    )
    gating = Gating(services.stores, services.tools, services.gates, step, request, order, context)
    try:
        return ["runs", gating.as_run(await gating.admit(call))]
    except MustAsk as ask:
        return ["asks", ask.approval.arguments]


async def test_an_answer_to_the_first_release_holds_for_what_it_showed(ditto):
    same, rounded = {"boxes": 12, "how": "ask round"}, {"boxes": 13, "how": "ask round"}
    calls = [Call(tool="resume", arguments={"saved": saved}, by_model=False) for saved in (same, rounded)]
    assert [result.output.structured_value() for result in await run(ditto, *calls)] == [
        ["runs", same],
        ["asks", rounded | {"boxes": 24, "stamp": 0}],
    ]
