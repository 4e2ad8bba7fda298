"""Loops that come near Temporal's limits, or depend on the order of local activities."""

import asyncio
from contextlib import suppress

from temporalio import workflow

from ditto_runtime import Builder, DittoError, Loop, Ref, Task, graph, tool


@tool(effect="read")
async def measure(text: str) -> int:
    return len(text)


@tool(effect="read")
async def produce(size: int) -> str:
    return "x" * size


@tool(effect="read")
async def dawdle(seconds: float) -> float:
    await asyncio.sleep(seconds)
    return seconds


@tool(effect="once", requires_approval=True)
async def guarded(text: str) -> str:
    return text


@graph("test.measure")
def measuring(g: Builder[str]) -> Ref[int]:
    return g.tool("measure", measure, g.input)


@graph("test.produce")
def producing(g: Builder[int]) -> Ref[int]:
    return g.tool("produce", produce, g.input, local=True).map(len)


@graph("test.dawdle")
def dawdling(g: Builder[float]) -> Ref[float]:
    return g.tool("dawdle", dawdle, g.input, local=True)


@graph("test.guarded")
def asking(g: Builder[str]) -> Ref[str]:
    return g.tool("guarded", guarded, g.input)


@graph("test.extract")
def extracting(g: Builder[str]) -> Ref[int]:
    return g.extract("extract", int, g.input)


@graph("test.sample_then_wait")
def lingering(g: Builder[str]) -> Ref[str]:
    return g.tool("guarded", guarded, g.sample("sample", g.input).map(lambda reply: reply.text))


@workflow.defn(name="test.wide")
class Wide:
    @workflow.run
    async def run(self, task: Task[tuple[str, int, int]]) -> int:
        loop, (side, count, size) = Loop(task), task.input
        graph, input = (measuring, "x" * size) if side == "inputs" else (producing, size)
        return sum(await asyncio.gather(*(loop.run(graph, input, key=f"k{n}") for n in range(count))))


@workflow.defn(name="test.keyed")
class Keyed:
    @workflow.run
    async def run(self, task: Task[list[str]]) -> list[int]:
        loop = Loop(task)
        return await asyncio.gather(*(loop.run(measuring, key, key=key) for key in task.input))


@workflow.defn(name="test.racing")
class Racing:
    """Chains of local activities, which finish in another order than they began."""

    @workflow.run
    async def run(self, task: Task[list[list[float]]]) -> list[list[float]]:
        loop = Loop(task)

        async def chain(number, delays):
            got = [
                await loop.run(dawdling, delay, key=f"{number}-{step}") for step, delay in enumerate(delays)
            ]
            assert got == delays
            return [*got, await loop.run(measuring, "x" * number, key=f"{number}-end")]

        return await asyncio.gather(*(chain(number, delays) for number, delays in enumerate(task.input)))


@workflow.defn(name="test.spending")
class Spending:
    @workflow.run
    async def run(self, task: Task[str]) -> list[int]:
        loop, calls = Loop(task), []
        with suppress(DittoError):
            await loop.run(extracting, task.input, key="fails")
        calls.append(loop.spent.model_calls)
        waiting = asyncio.create_task(loop.run(lingering, task.input, key="cancelled"))
        await workflow.wait_condition(lambda: bool(loop._asks))
        waiting.cancel()
        with suppress(asyncio.CancelledError):
            await waiting
        return [*calls, loop.spent.model_calls]


@workflow.defn(name="test.asking")
class Asking:
    @workflow.run
    async def run(self, task: Task[str]) -> str:
        return await Loop(task).run(asking, task.input, key="ask")
