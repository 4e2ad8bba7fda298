"""Graphs and Loops that the engine's tests run. One Loop runs whichever plan its input names."""

import asyncio
import contextlib
from datetime import date
from typing import Any

from pydantic import BaseModel
from temporalio import workflow

from ditto_runtime import (
    Builder,
    ContextItem,
    ContextRef,
    Delivery,
    DeliveryReceipt,
    DittoError,
    Loop,
    MemoryDraft,
    MemoryFilter,
    MemoryPatch,
    MemoryQuery,
    Message,
    Ref,
    Sample,
    Stored,
    Task,
    ToolContext,
    ToolError,
    graph,
    tool,
)


class Probe:
    """What the tools saw. A test gives one to its worker as an extension."""

    def __init__(self):
        self.calls = []
        self.running = self.most = 0
        self.started, self.release = asyncio.Event(), asyncio.Event()


@tool(effect="read", fresh=True)
async def note(word: str, ctx: ToolContext) -> str:
    """Record the call. `fail` fails, `wait` waits to be released, and `meet` waits for another call."""
    probe = ctx.get_extension(Probe)
    probe.calls.append(word)
    probe.running += 1
    probe.most = max(probe.most, probe.running)
    try:
        if word == "fail":
            await probe.started.wait()
            raise ToolError("It broke.", code="BROKEN")
        if word in ("wait", "slow"):
            probe.started.set()
            await (probe.release.wait() if word == "wait" else asyncio.sleep(1))
            probe.calls.append(f"{word} ended")
        while word == "meet" and probe.most < 2:
            await asyncio.sleep(0.01)
        return word.upper()
    finally:
        probe.running -= 1


class Page(BaseModel):
    text: str


@tool(effect="read")
async def produce(size: int) -> Page:
    return Page(text="x" * size)


@tool(effect="read")
async def measure(page: Page) -> int:
    return len(page.text)


class Trip(BaseModel):
    city: str
    day: date


@graph("test.one")
def one(g: Builder[str]) -> Ref[str]:
    return g.tool("note", note, g.input)


@graph("test.diamond")
def diamond(g: Builder[str]) -> Ref[str]:
    left, right = g.tool("left", note, "meet"), g.tool("right", note, "meet")
    return g.tool("join", note, left.zip(right).zip(g.input).map(lambda all: f"{all[1]}:{'+'.join(all[0])}"))


@graph("test.capped", concurrency=2)
def capped(g: Builder[None]) -> Ref[list[str]]:
    return g.gather(*[g.tool(f"n{index}", note, "meet") for index in range(6)])


@graph("test.breaks")
def breaks(g: Builder[None]) -> Ref[str]:
    g.tool("fail", note, "fail")
    return g.tool("never", note, g.tool("slow", note, "slow"))


@graph("test.typo")
def typo(g: Builder[str]) -> Ref[str]:
    return g.tool("note", note, g.input.map(lambda word: word.uper()))


@graph("test.ask")
def ask(g: Builder[str]) -> Ref[Sample]:
    return g.sample("ask", g.input, system="Be brief.")


@graph("test.trip")
def trip(g: Builder[str]) -> Ref[Trip]:
    return g.extract("trip", Trip, g.input)


@graph("test.bulk")
def bulk(g: Builder[int]) -> Ref[tuple[Stored[Page], int]]:
    page = g.tool("produce", produce, g.input, by_reference=True)
    return page.zip(g.tool("measure", measure, page))


@graph("test.bulk_inline")
def bulk_inline(g: Builder[int]) -> Ref[int]:
    return g.tool("produce", produce, g.input).map(lambda page: len(page.text))


@graph("test.memory")
def memory(g: Builder[str]) -> Ref[dict[str, Any]]:
    drafts = g.input.map(lambda p: [MemoryDraft(key=f"{p}/{n}", content=f"{p} Straße {n}") for n in "abc"])
    written = g.memory.write("write", drafts)
    updated = g.memory.update(
        "update", written.map(lambda records: [MemoryPatch(id=records[0].id, content=None)])
    )
    deleted = g.memory.delete("delete", written.map(lambda records: [records[1].id, "absent"]))
    prefix = g.input.after(updated, deleted)
    found = g.gather(
        g.memory.get("get", keys=prefix.map(lambda p: [f"{p}/c", f"{p}/b", f"{p}/a"])),
        g.memory.query(
            "query", prefix.map(lambda p: MemoryQuery(filter=MemoryFilter(key_prefix=p), limit=1))
        ).map(lambda page: page.items),
        g.memory.search("search", prefix.map(lambda _: "STRASSE")).map(
            lambda hits: [hit.memory for hit in hits]
        ),
    )
    contents = found.map(lambda lists: [[record.content for record in records] for records in lists])
    return contents.zip(deleted).map(lambda pair: {"contents": pair[0], "deleted": len(pair[1])})


@graph("test.lattice")
def lattice(g: Builder[None]) -> Ref[list[str]]:
    """Local and regular nodes that finish in no fixed order."""
    ends = []
    for lane in range(4):
        previous = g.input
        for depth in range(lane + 1):
            previous = g.memory.write(f"w{lane}-{depth}", previous.map(lambda _: [MemoryDraft(content="x")]))
        ends.append(g.tool(f"t{lane}", note, previous.map(lambda _, lane=lane: f"lane{lane}")))
    return g.gather(*ends)


@graph("test.converse")
def converse(g: Builder[None]) -> Ref[ContextRef]:
    rule = ContextItem(id="rule", content=Message(role="system", content="Old rule."))
    first = g.context.load(
        "load", [rule, ContextItem(id="noise", content=Message(role="user", content="?")), "yes"]
    )
    second = g.context.update("again", first, add=["yes"])
    new_rule = rule.model_copy(update={"content": Message(role="system", content="New rule.")})
    return g.context.update("edit", second, add=[new_rule], remove=["noise"])


@graph("test.reply")
def reply(g: Builder[ContextRef]) -> Ref[Sample]:
    return g.sample("reply", "Well?", context=g.input)


@graph("test.say")
def say(g: Builder[str]) -> Ref[DeliveryReceipt]:
    return g.output("say", g.input.map(lambda text: Delivery(delivery_id="greeting", message=text)))


GRAPHS = {
    each.name.removeprefix("test."): each for each in list(globals().values()) if hasattr(each, "nodes")
}


async def each(loop, steps):
    """Run `[graph, input]` pairs in turn. An input of "$" is the previous output."""
    outputs = []
    for index, (name, given) in enumerate(steps):
        outputs.append(
            await loop.run(GRAPHS[name], outputs[-1] if given == "$" else given, key=f"step-{index}")
        )
    return outputs


async def recover(loop, _):
    try:
        await loop.run(breaks, None, key="try")
    except DittoError as error:
        return [error.code, error.message, await loop.run(one, "after", key="try")]


async def impatient(loop, _):
    try:
        await loop.run(one, "wait", key="wait", timeout=1)
    except DittoError as error:
        return [error.code, await loop.run(one, "next", key="next")]


async def stubborn(loop, word):
    """Swallow everything, and try to go on."""
    for index in range(5):
        with contextlib.suppress(BaseException):
            await loop.scoped(f"part-{index}").run(one, word, key="note")
    return "survived"


async def nested(loop, _):
    async def sub_plan(loop, word):
        return await loop.run(one, word, key="note")

    return await asyncio.gather(sub_plan(loop.scoped("a"), "meet"), sub_plan(loop.scoped("b"), "meet"))


async def repeats_key(loop, _):
    return [await loop.run(one, "a", key="same") for _ in range(2)]


async def endless(loop, _):
    turn = loop.state or 0
    await loop.run(ask, f"turn {turn}", key=f"turn-{turn}")
    await loop.continue_as_new(turn + 1)


async def reply_later(loop, _):
    context = await loop.run(converse, None, key="converse")
    await loop.run(one, "wait", key="wait")
    return await loop.run(reply, context, key="reply")


async def divides(loop, _):
    return 1 / 0


PLANS = {
    plan.__name__: plan
    for plan in (each, recover, impatient, stubborn, nested, repeats_key, endless, reply_later, divides)
}


class Order(BaseModel):
    plan: str
    given: Any = None
    max_graphs: int = 1024


@workflow.defn(name="test.plans")
class Plans:
    @workflow.run
    async def run(self, task: Task[Order]) -> Any:
        return await PLANS[task.input.plan](Loop(task, max_graphs=task.input.max_graphs), task.input.given)


def steps(*pairs):
    return Order(plan="each", given=[list(pair) for pair in pairs])
