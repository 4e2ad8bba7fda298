"""Loops and agents as a team would write them, paying into the bank of `bank.py`."""

import json
from typing import Literal

from pydantic import BaseModel
from temporalio import workflow

from ditto_runtime import (
    Action,
    Builder,
    Catalog,
    ContextRef,
    Decision,
    Loop,
    MemoryDraft,
    MemoryPatch,
    Message,
    Ref,
    Task,
    ToolSchema,
    graph,
    tool,
)
from ditto_workflows.agent import Agent
from tests.activities.engine.effects.plans import Call, named

with workflow.unsafe.imports_passed_through():
    from ditto_dev import ScriptedReply

CLERK = Agent("test.clerk", ["once", "idempotent", "read"])


def goal(url, *steps, remark=""):
    """Each step is a tool and its cents. `obey` makes those calls, one in each turn."""
    return json.dumps({"url": url, "steps": steps, "remark": remark})


def obey(request):
    said = [index for index, each in enumerate(request.messages) if each["role"] == "user"][-1]
    order = json.loads(request.messages[said]["content"])
    results = [each["content"] for each in request.messages[said:] if each["role"] == "tool"]
    if len(results) == len(order["steps"]):
        return json.dumps(results)
    name, cents = order["steps"][len(results)]
    return ScriptedReply(calls=[(name, {"url": order["url"], "cents": cents})])


class Goals(BaseModel):
    """Goals by scope. They count for nothing in the task's identity, as if they were built from the clock."""

    goals: dict[str, str]
    renew: bool = False

    def identity(self):
        return "any"


@workflow.defn(name="test.goals")
class GoalsLoop:
    @workflow.run
    async def run(self, task: Task[Goals]) -> list[str]:
        loop = Loop(task)
        hashes = list(loop.state or [])
        for scope, text in list(task.input.goals.items())[len(hashes) :]:
            result = await CLERK.solve(loop.scoped(scope.rstrip("+")), text)
            hashes.append(result.turns.sha256)
            if task.input.renew:
                await loop.continue_as_new(hashes)
        return hashes


@tool(effect="read", controller_only=True)
async def offer(names: list[str]) -> Catalog:
    return Catalog(tools=[ToolSchema(tool=name, description=name, input_schema={}) for name in names])


@graph("test.chat.open")
def open_chat(g: Builder[str]) -> Ref[ContextRef]:
    return g.context.load(
        "load", [Message(role="system", content="Serve."), Message(role="assistant", content="Hello.")]
    )


@graph("test.chat.decide")
def decide(g: Builder[tuple[ContextRef, list[Message]]]) -> Ref[Decision]:
    catalog = g.tool("offer", offer, ["once", "read"], by_reference=True)
    return g.decide("decide", g.input.map(lambda it: it[0]), catalog, add=g.input.map(lambda it: it[1]))


@graph("test.chat.act")
def act(g: Builder[Action]) -> Ref[Message]:
    return g.observe("observe", g.call("call", g.input, allow=["once", "read"]))


@workflow.defn(name="test.chat")
class ChatLoop:
    """An agent that is built by hand, with one transcript for all of its messages."""

    @workflow.run
    async def run(self, task: Task[Goals]) -> list[str]:
        loop, answers = Loop(task), []
        context = await loop.run(open_chat, "", key="open")
        for scope, text in task.input.goals.items():
            turn, add = loop.scoped(scope), [Message(role="user", content=text)]
            for step in range(9):
                decision = await turn.run(decide, (context, add), key=f"decide-{step}")
                context = decision.context
                if not decision.waves:
                    break
                add = [await turn.run(act, decision.waves[0][0], key=f"act-{step}")]
            answers.append(decision.text)
        return answers


class Billing(BaseModel):
    call: Call
    keys: list[str]
    renewal: Literal["loop", "temporal"] = "loop"


@workflow.defn(name="test.billing")
class BillingLoop:
    """Makes one call in each run."""

    @workflow.run
    async def run(self, task: Task[Billing]) -> int:
        loop = Loop(task)
        done = loop.state or 0
        await loop.run(named, task.input.call, key=task.input.keys[done])
        if task.input.renewal == "temporal":
            workflow.continue_as_new(task)
        if done + 1 < len(task.input.keys):
            await loop.continue_as_new(done + 1)
        return done + 1


@graph("test.update")
def update(g: Builder[MemoryPatch]) -> Ref[list]:
    return g.memory.update("update", [g.input]).after(
        g.memory.write(
            "log", [g.input.map(lambda patch: MemoryDraft(content=patch.content, metadata={"of": patch.id}))]
        )
    )


@workflow.defn(name="test.toggle")
class ToggleLoop:
    """Gives a record each of the contents, in each of a number of runs."""

    @workflow.run
    async def run(self, task: Task[tuple[str, list[str], int]]) -> None:
        loop, (id, contents, runs) = Loop(task), task.input
        done = loop.state or 0
        for content in contents[: len(contents) if done == 0 else 1]:
            await loop.run(update, MemoryPatch(id=id, content=content), key=content)
        if done + 1 < runs:
            await loop.continue_as_new(done + 1)
