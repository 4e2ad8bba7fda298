"""The tools of the recorded agents. Stored grants are pinned to their names and schemas, so leave those alone."""

import asyncio

from ditto_dev import ScriptedReply
from ditto_runtime import ToolCall, ToolContext, ToolError, tool
from ditto_workflows.agent import Agent, AgentOptions, Session


class Sent(list):
    """The effects that tools were asked for."""


@tool(effect="once")
async def send(outcome: str, context: ToolContext) -> str:
    """Send a letter."""
    context.get_extension(Sent).append(outcome)
    if outcome == "failed":
        raise ToolError("The letter was refused.")
    if outcome == "unknown":
        raise ConnectionError("The answer was lost.")
    if outcome == "claimed":
        await asyncio.Event().wait()
    return "sent"


@tool(effect="idempotent", requires_approval=True)
async def pay(cents: int, context: ToolContext) -> str:
    """Pay."""
    context.get_extension(Sent).append(cents)
    return "paid"


@tool(effect="read")
async def page(number: int) -> str:
    """Read a page."""
    return f"Page {number}. " * 400


@tool(effect="read", controller_only=True)
async def check(answer: str) -> bool:
    return answer == "Done."


@tool(local=True)
async def note(text: str) -> str:
    """Add a note to the file."""
    return "noted"


@tool(effect="once")
async def book(room: str, context: ToolContext) -> str:
    """Book a room."""
    context.get_extension(Sent).append(f"book {room}")
    return "booked"


@book.inverse
async def unbook(room: str, context: ToolContext) -> None:
    context.get_extension(Sent).append(f"unbook {room}")


TOOLS = [send, pay, page, check, note, book]
CLERK = Agent("clerk", [pay], "You pay bills.", description="Pays a bill.", model="openai:clerk")
PRICED = "priced"


def priced(model):
    """Give the setting `models`, with a profile whose calls cost money."""
    return {PRICED: {"model": PRICED, "base_url": model.url, "price": {"input": 2, "output": 8}}}


def session(ditto):
    return Session(ditto, AgentOptions(tools=("note",)), "desk", model=PRICED, layout="inline")


def calling(*calls):
    """Give a script that makes one of `calls` in each turn, and then answers. It survives compaction."""

    def script(request):
        answered = [each["tool_call_id"] for each in request.messages if each["role"] == "tool"]
        turn = int(answered[-1].removeprefix("call-")) + 1 if answered else 0
        if turn == len(calls):
            return "Done."
        name, arguments = calls[turn]
        return ScriptedReply(calls=[ToolCall(id=f"call-{turn}", name=name, arguments=arguments)])

    return script
