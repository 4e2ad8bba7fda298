"""Loops and tools for these tests, which `dittoctl worker --load` imports too."""

import asyncio
import os
from pathlib import Path

from temporalio import activity, workflow

from ditto_runtime import (
    Artifact,
    Builder,
    ContextRef,
    DittoError,
    Loop,
    MemoryDraft,
    MemoryQuery,
    Ref,
    Task,
    ToolContext,
    Value,
    graph,
    tool,
)
from ditto_workflows.agent import Agent


class Chore(Value):
    """`hold` names a file that the effect waits for, and `HOLD.begun` counts its starts."""

    text: str
    hold: str | None = None
    wait: bool = False
    crash: bool = False
    order: str | None = None
    source: Artifact | None = None


@tool(business_key=lambda chore, *_: chore.order)
async def send(chore: Chore, ctx: ToolContext) -> Artifact:
    if chore.hold:
        with open(f"{chore.hold}.begun", "a") as file:
            file.write("x")
        while not Path(chore.hold).exists():
            await asyncio.sleep(0.02)
    if chore.crash:
        raise RuntimeError(f"The target refused {os.environ.get('OPENAI_API_KEY')}")
    return await ctx.artifacts.put(chore.text)


@graph("ops.send")
def sending(g: Builder[Chore]) -> Ref[Artifact]:
    return g.tool("send", send, g.input)


@graph("ops.explain")
def explaining(g: Builder[str]) -> Ref[str]:
    return g.sample("explain", g.input).map(lambda reply: reply.text)


@workflow.defn(name="ops.chore")
class ChoreLoop:
    released = False

    @workflow.run
    async def run(self, task: Task[Chore]) -> str:
        loop = Loop(task)
        await loop.run(sending, task.input, key="send")
        await workflow.wait_condition(lambda: self.released or not task.input.wait)
        return await loop.run(explaining, task.input.text, key="explain")

    @workflow.signal
    def release(self) -> None:
        self.released = True


@tool(effect="read", sandboxed=True)
async def where(number: int) -> tuple[str, int]:
    return activity.info().task_queue, os.getpid()


@graph("ops.where")
def locating(g: Builder[int]) -> Ref[tuple[str, int]]:
    return g.tool("where", where, g.input)


@workflow.defn(name="ops.spread")
class SpreadLoop:
    @workflow.run
    async def run(self, task: Task[int]) -> list[tuple[str, int]]:
        loop, numbers = Loop(task), range(task.input)
        await asyncio.gather(*(loop.run(explaining, f"Say {n}.", key=f"say{n}") for n in numbers))
        return await asyncio.gather(*(loop.run(locating, n, key=f"where{n}") for n in numbers))


helper = Agent("ops.helper", [], "Answer.")


class Held(Value):
    memory_id: str
    context: ContextRef
    artifact: Artifact


@graph("ops.keep")
def keeping(g: Builder[str]) -> Ref[Held]:
    note = g.memory.write("note", [g.input.map(lambda text: MemoryDraft(key="note", content=text))])
    context = g.context.load("load", [g.input])
    sent = g.tool("send", send, g.input.map(lambda text: Chore(text=text, order="A-1")))
    return (
        note.zip(context)
        .zip(sent)
        .map(lambda r: Held(memory_id=r[0][0][0].id, context=r[0][1], artifact=r[1]))
    )


@tool(effect="read")
async def read(artifact: Artifact, ctx: ToolContext) -> str:
    return (await ctx.artifacts.get(artifact)).decode()


def _probe(name, build):
    def probe(g: Builder[Held]) -> Ref[str]:
        return build(g).map(str)

    probe.__name__ = probe.__qualname__ = name
    return graph(f"ops.{name}")(probe)


by_id = _probe("by_id", lambda g: g.memory.get("n", ids=g.input.map(lambda held: [held.memory_id])))
by_key = _probe("by_key", lambda g: g.memory.get("n", keys=["note"]))
by_query = _probe("by_query", lambda g: g.memory.query("n", MemoryQuery()))
by_search = _probe("by_search", lambda g: g.memory.search("n", "salary"))
by_context = _probe("by_context", lambda g: g.context.read("n", g.input.map(lambda held: held.context)))
by_hash = _probe("by_hash", lambda g: g.tool("n", read, g.input.map(lambda held: held.artifact)))
PROBES = [by_id, by_key, by_query, by_search, by_context, by_hash]


@workflow.defn(name="ops.tenant")
class TenantLoop:
    """Stores a text and reads it back in every way, or reads what another task has stored."""

    @workflow.run
    async def run(self, task: Task[Held | str]) -> tuple[Held, list[str]]:
        loop, held, seen = Loop(task), task.input, []
        if isinstance(held, str):
            held = await loop.run(keeping, held, key="keep")
        for probe in PROBES:
            try:
                seen.append(await loop.run(probe, held, key=probe.name))
            except DittoError as error:
                seen.append(error.code)
        return held, seen
