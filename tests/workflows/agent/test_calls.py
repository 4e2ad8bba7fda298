import asyncio
from dataclasses import dataclass, field
from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st
from temporalio.worker import Replayer

from ditto_activities._engine.nodes._batch import Checked, in_waves
from ditto_runtime import DittoError, DittoPlugin, ToolCall, ToolContext, tool
from ditto_workflows.agent import Agent
from tests.workflows.agent.desk import Desk, calls, in_turn, page, pay, results_in


@dataclass
class Floor:
    """A call goes on only once all the others of its expected wave have begun."""

    waves: list
    events: list = field(default_factory=list)

    async def meet(self, n):
        self.events.append(("start", n))
        [wave] = [wave for wave in self.waves if n in wave]
        while not all(("start", other) in self.events for other in wave):
            await asyncio.sleep(0.01)
        await asyncio.sleep(0.05 * (wave[-1] - n))  # The last one ends first.
        self.events.append(("end", n))
        return n


@tool(effect="read", concurrency_safe=True, resource_key=lambda n, key: key, timeout=30)
async def safe(n: int, ctx: ToolContext, key: str | None = None) -> int:
    return await ctx.get_extension(Floor).meet(n)


@tool(timeout=30)
async def unsafe(n: int, ctx: ToolContext) -> int:
    return await ctx.get_extension(Floor).meet(n)


@tool(effect="read", concurrency_safe=True, timeout=0.3)
async def faulty(how: str) -> object:
    if how == "hang":
        await asyncio.Event().wait()
    if how == "raise":
        raise KeyError("no such order")
    if how == "revoke":
        raise DittoError("PERMISSION_REVOKED", "The permission is gone.")
    return object()


@tool(timeout=0.3)
async def stuck() -> None:
    await asyncio.Event().wait()


parallel = Agent("parallel", [safe, unsafe], max_concurrency=3)
unlucky = Agent("unlucky", [faulty, stuck, page, pay])


def numbered(batch):
    return [Checked(ToolCall(id=str(n), name="t"), None, *each) for n, each in enumerate(batch)]


@given(st.lists(st.tuples(st.booleans(), st.sampled_from([None, "", "a", "b"])), max_size=14))
def test_waves_keep_order_and_are_as_wide_as_is_safe(batch):
    batch = numbered(batch)
    waves = in_waves(batch)

    def may_overlap(wave):
        keys = [each.resource for each in wave if each.resource is not None]
        return all(each.safe for each in wave) and len(keys) == len(set(keys))

    assert [each for wave in waves for each in wave] == batch
    assert all(len(wave) == 1 or may_overlap(wave) for wave in waves)
    assert not any(may_overlap([*wave, after[0]]) for wave, after in pairwise(waves))


async def test_safe_calls_overlap_in_waves_and_answer_in_order(serve, model, layout):
    floor = Floor([[1, 2], [3], [4, 5], [6, 7, 8], [9]])
    keys = {1: "a", 2: "b", 5: "a", 6: "a"}
    batch = [("unsafe", {"n": n}) if n == 3 else ("safe", {"n": n, "key": keys.get(n)}) for n in range(1, 10)]
    model.script = [calls(*batch), "Done."]
    async with serve(parallel, extensions=[floor]) as ditto:
        await ditto.run(parallel.run, "Go.", id="w", layout=layout)
        histories = await ditto.task("w").histories()
    assert results_in(model.requests[1]) == [str(n) for n in range(1, 10)]
    for wave, after in pairwise(floor.waves):
        assert max(floor.events.index(("end", n)) for n in wave) < min(
            floor.events.index(("start", n)) for n in after
        )
    replayer = Replayer(workflows=[], plugins=[DittoPlugin(parallel)])
    await replayer.replay_workflow(histories[0])


async def test_faulty_tools_give_the_model_clear_errors(serve, model):
    batch = [("faulty", {"how": how}) for how in ("raise", "hang", "object")]
    model.script = in_turn(calls(*batch, ("stuck", {})), "Nothing worked.")
    async with serve(unlucky) as ditto:
        result = await ditto.run(unlucky.run, "Go.", layout="inline")
        turns = await result.turns.load(ditto.artifacts)
        told = results_in(model.requests[1])
        model.script = [calls(batch[1], ("faulty", {"how": "revoke"}), ("stuck", {}))]
        with pytest.raises(DittoError, match="The permission is gone"):
            await ditto.run(unlucky.run, "Go.", layout="inline")
    expected = ["no such order", "within 0.3 seconds", "cannot be written as JSON", "not known whether"]
    assert [words in text for words, text in zip(expected, told, strict=True)] == [True] * 4
    assert [each.status for each in turns[0].observations] == ["failed", "timeout", "failed", "unknown"]
    assert result.answer == "Nothing worked."


async def test_a_huge_result_and_long_arguments_stay_out_of_history(serve, model, layout):
    desk, size = Desk(), 20 * 2**20
    model.script = [
        calls(("page", {"n": 1, "size": size}), ("pay", {"cents": 1, "note": "é" * 100_000})),
        "Done.",
    ]
    async with serve(unlucky, extensions=[desk]) as ditto:
        result = await ditto.run(unlucky.run, "Go.", id="big", layout=layout)
        turns = await result.turns.load(ditto.artifacts)
        whole = await ditto.artifacts.get(turns[0].observations[0].output.payload)
        histories = await ditto.task("big").histories()
    assert result.status == "completed"
    assert desk.of("big") == [("page", 1), ("pay", 1, 100_000)]
    shown = results_in(model.requests[1])[0]
    assert shown.startswith("<page 1>")
    assert shown.endswith(f"[Cut: only 32,000 of {size:,} bytes are shown.]")
    assert len(whole) == size
    assert sum(event.ByteSize() for history in histories for event in history.events) < 80_000
