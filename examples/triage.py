"""Sorts support tickets: parallel nodes, typed replies, Memory, a sub-plan and a branch."""

import asyncio
from typing import Literal

from pydantic import BaseModel
from temporalio import workflow

from ditto_dev import ScriptedModel, ScriptedRequest, embedded
from ditto_runtime import Builder, Loop, MemoryDraft, Ref, Task, graph, tool


class Ticket(BaseModel):
    id: str
    text: str


class Verdict(BaseModel):
    urgency: Literal["low", "high"]


@tool("page_on_call", effect="once")
async def page(ticket: Ticket) -> str:
    return f"paged about {ticket.id}"


@graph("triage.judge")
def judge(g: Builder[Ticket]) -> Ref[Verdict]:
    # Neither node uses the other's result, so they run side by side.
    g.memory.write("keep", [g.input.map(lambda ticket: MemoryDraft(key=ticket.id, content=ticket.text))])
    return g.extract("judge", Verdict, g.input.map(lambda ticket: ticket.text), system="Rate this ticket.")


@graph("triage.escalate")
def escalate(g: Builder[Ticket]) -> Ref[str]:
    return g.tool("page", page, g.input)


async def triage(loop: Loop, ticket: Ticket) -> str:
    verdict = await loop.run(judge, ticket, key="judge")
    return await loop.run(escalate, ticket, key="escalate") if verdict.urgency == "high" else "queued"


@workflow.defn(name="triage")
class TriageLoop:
    @workflow.run
    async def run(self, task: Task[list[Ticket]]) -> list[str]:
        loop = Loop(task)
        return await asyncio.gather(*(triage(loop.scoped(ticket.id), ticket) for ticket in task.input))


def script(request: ScriptedRequest) -> Verdict:
    return Verdict(urgency="high" if "is down" in request.text else "low")


async def main() -> None:
    tickets = [Ticket(id="T-1", text="Checkout is down."), Ticket(id="T-2", text="A typo on the home page.")]
    async with embedded(TriageLoop, page, model=ScriptedModel(script)) as ditto:
        print(await ditto.run(TriageLoop.run, tickets, id="triage-1"))


if __name__ == "__main__":
    asyncio.run(main())
