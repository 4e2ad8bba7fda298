import asyncio
from collections import Counter

from temporalio.worker import Replayer

from ditto_dev import ScriptedReply
from ditto_runtime import DittoPlugin
from ditto_workflows.agent import Agent, Budget
from tests.workflows.agent.desk import Desk, calls, last_page, page, results_in, with_window

reader = Agent("reader", [page], "You read pages.", budget=Budget(max_steps=501))
OVERFLOW = ScriptedReply("This model's maximum context length is 4096 tokens.", status=400)


def reading(keep=lambda n: ""):
    """Read as many pages as the goal says."""

    def reply(request):
        n = last_page(request) + 1
        return (
            calls(("page", {"n": n, "keep": keep(n)})) if n < int(request.messages[1]["content"]) else "Read."
        )

    return reply


def history_bytes(histories):
    return sum(event.ByteSize() for history in histories for event in history.events)


def assert_paired(request):
    asked = [call["id"] for message in request.messages for call in message.get("tool_calls", ())]
    assert asked == [message["tool_call_id"] for message in request.messages if message["role"] == "tool"]


async def test_history_is_small_and_linear(serve, model, layout):
    model.script = reading()
    async with serve(reader, extensions=[Desk()]) as ditto:
        await asyncio.gather(
            *(ditto.run(reader.run, turns, id=turns, layout=layout) for turns in ("25", "50"))
        )
        short, long = [await ditto.task(turns).histories() for turns in ("25", "50")]
    assert history_bytes(long) <= 2.2 * history_bytes(short)
    assert history_bytes(long) <= {"inline": 300_000, "staged": 800_000}[layout]
    if layout == "inline":
        scheduled = [
            event.activity_task_scheduled_event_attributes.activity_type.name for event in long[0].events
        ]
        assert Counter(filter(None, scheduled)) == {"INFER.REASONING.SAMPLE": 51, "INTERACTION.ACT.TOOL": 50}


async def test_500_turns_stay_inside_the_window_at_a_flat_cost(serve, settings, model):
    desk, window, script = Desk(), 16_000, reading()

    def reply(request):
        model.requests.clear()
        assert len(request.text) / 4 < window * 0.8
        assert "You read pages." in request.text
        assert_paired(request)
        return script(request)

    model.script = reply
    async with serve(reader, settings=with_window(settings, window), extensions=[desk]) as ditto:
        result = await ditto.run(reader.run, "500", id="long", layout="inline")
        await ditto.run(reader.run, "50", id="short", layout="inline")
        short, long = [await ditto.task(id).histories() for id in ("short", "long")]
        turns = await result.turns.load(ditto.artifacts)
    assert (result.answer, result.model_calls, result.action_calls) == ("Read.", 501, 500)
    assert desk.of("long") == [("page", n) for n in range(500)]
    assert [turn.observations[0].output.payload.size for turn in turns[:-1]] == [4096] * 500
    assert len(long) > 2
    assert history_bytes(long) / 500 <= 1.2 * history_bytes(short) / 50
    await Replayer(workflows=[], plugins=[DittoPlugin(reader)]).replay_workflow(long[1])


async def test_durable_results_stay_and_requery_results_become_markers(serve, settings, model, layout):
    model.script = reading(lambda n: "durable" if n == 1 else "requery")
    async with serve(reader, settings=with_window(settings, 8000), extensions=[Desk()]) as ditto:
        assert (await ditto.run(reader.run, "7", layout=layout)).status == "completed"
    for request in model.requests:
        assert_paired(request)
    before, after = (results_in(model.requests[n]) for n in (5, -1))
    assert [len(text) for text in before] == [4096] * 5
    assert len(after) == 7
    assert "Make the call again" in after[0]
    assert after[1] == before[1]
    assert after[-1].startswith("<page 6>")


async def test_too_much_that_must_stay_is_a_partial_result(serve, settings, model):
    model.script = reading(lambda n: "durable")
    async with serve(reader, settings=with_window(settings, 5000), extensions=[Desk()]) as ditto:
        result = await ditto.run(reader.run, "30", layout="inline")
        turns = await result.turns.load(ditto.artifacts)
    assert (result.status, result.stop_reason) == ("partial", "context_window")
    assert "durable" in result.detail
    assert sum(len(turn.observations) for turn in turns) == result.action_calls > 2


async def test_a_window_that_is_smaller_than_its_profile_is_learnt(serve, model):
    script, refused = reading(), []

    def reply(request):
        if len(request.text) > 24_000 or request.messages[1]["content"] == "0":
            refused.append(request.messages[1]["content"])
            return OVERFLOW
        return script(request)

    model.script = reply
    async with serve(reader, extensions=[Desk()]) as ditto:
        result, hopeless = await asyncio.gather(
            *(ditto.run(reader.run, n, layout="inline") for n in ("14", "0"))
        )
    assert (result.status, result.model_calls, refused.count("14")) == ("completed", 15, 1)
    assert (hopeless.stop_reason, hopeless.model_calls) == ("context_window", 0)
