"""The stages of a turn, and the Memory records that they keep."""

from typing import Any

from pydantic import JsonValue

from ditto_runtime import (
    Builder,
    ContextRef,
    Delivery,
    DeliveryReceipt,
    Generation,
    MemoryDraft,
    MemoryFilter,
    MemoryQuery,
    Message,
    Ref,
    Sample,
    ToolContract,
    Value,
    digest,
    graph,
)

from ._protocol import MAX_UNARCHIVED, Record, Turn
from ._shapes import Heard, Reading

_GENERATION = Generation(temperature=0, max_tokens=8192)


def memory_key(id: str, name: str) -> str:
    """Name a record: `opening`, `message/<message ID>`, `received/<revision>` or `archive/<revision>`."""
    return f"ditto/{id}/conversation/{name}"


def entries(id: str, turn: Turn) -> list[MemoryDraft]:
    """Give the write-once records of an accepted turn."""
    contents: dict[str, JsonValue] = {f"received/{turn.revision:06}": turn.model_dump(mode="json")}
    if turn.message_id is not None:
        contents[f"message/{turn.message_id}"] = digest(turn.text)
    return [MemoryDraft(key=memory_key(id, name), content=content) for name, content in contents.items()]


def as_message(turn: Turn) -> Message:
    return Message(role=turn.role, content=f"[{turn.id}] {turn.text}" if turn.role == "user" else turn.text)


class Saved(Value):
    """What Memory has of a conversation. Archives and turns are the newest ones, oldest first."""

    opening: dict[str, JsonValue] | None
    archives: tuple[Record, ...]
    received: tuple[Turn, ...]


class Entries(Value):
    drafts: tuple[MemoryDraft, ...]


JOURNAL = ToolContract("conversation_journal", Entries, int)


class Extension(Value):
    context: ContextRef
    messages: tuple[Message, ...]


class Question(Value):
    context: ContextRef
    system: str
    reminder: str
    reply_schema: dict[str, Any]
    model: str | None = None


class Words(Value):
    reader: str
    heard: Heard[JsonValue]


@graph("ditto.conversation.restore")
def restore(g: Builder[str]) -> Ref[Saved]:
    def newest(id: str, kind: str, limit: int) -> MemoryQuery:
        return MemoryQuery(filter=MemoryFilter(key_prefix=memory_key(id, kind)), order_by="-key", limit=limit)

    opening = g.memory.get("opening", keys=g.input.map(lambda id: [memory_key(id, "opening")]))
    received = g.memory.query("received", g.input.map(lambda id: newest(id, "received/", MAX_UNARCHIVED)))
    last = g.memory.query("last", g.input.map(lambda id: newest(id, "archive/", 1)))
    # An archive has two turns or more, so this many hold the last one's window.
    reach = last.map(
        lambda page: Record.model_validate(page.items[0].content).in_context if page.items else 0
    )
    archives = g.memory.query(
        "archives", g.input.zip(reach).map(lambda pair: newest(pair[0], "archive/", pair[1] // 2 + 1))
    )
    return opening.zip(archives.zip(received)).map(
        lambda found: Saved.model_validate(
            {
                "opening": found[0][0].content if found[0] else None,
                "archives": [record.content for record in reversed(found[1][0].items)],
                "received": [record.content for record in reversed(found[1][1].items)],
            }
        )
    )


@graph("ditto.conversation.look_up")
def look_up(g: Builder[str]) -> Ref[str | None]:
    found = g.memory.get("message", keys=g.input.map(lambda key: [key]))
    return found.map(lambda records: str(records[0].content) if records else None)


@graph("ditto.conversation.journal")
def journal(g: Builder[Entries]) -> Ref[int]:
    # A tool, because the inline layout runs MEMORY.WRITE before Temporal has committed the workflow task that
    # accepted the turn. If that task were lost, Memory would hold a revision that the workflow never had.
    return g.tool("write", JOURNAL, g.input)


@graph("ditto.conversation.save")
def save(g: Builder[tuple[MemoryDraft, ...]]) -> Ref[None]:
    return g.memory.write("write", g.input).map(lambda _: None)


@graph("ditto.conversation.start_context")
def start_context(g: Builder[tuple[Message, ...]]) -> Ref[ContextRef]:
    return g.context.load("load", g.input, scope="conversation")


@graph("ditto.conversation.extend_context")
def extend_context(g: Builder[Extension]) -> Ref[ContextRef]:
    return g.context.update(
        "add", g.input.map(lambda it: it.context), add=g.input.map(lambda it: it.messages)
    )


@graph("ditto.conversation.analyze")
def analyze(g: Builder[Question]) -> Ref[Sample]:
    return g.sample(
        "analyze",
        g.input.map(lambda question: question.reminder),
        system=g.input.map(lambda question: question.system),
        context=g.input.map(lambda question: question.context),
        schema=g.input.map(lambda question: question.reply_schema),
        generation=_GENERATION,
        model=g.input.map(lambda question: question.model),
    )


@graph("ditto.conversation.read")
def read(g: Builder[Words]) -> Ref[Reading]:
    reader = g.input.map(lambda words: ToolContract(words.reader, Heard[JsonValue], Reading))
    return g.tool("read", reader, g.input.map(lambda words: words.heard))


@graph("ditto.conversation.deliver")
def deliver(g: Builder[Delivery]) -> Ref[DeliveryReceipt]:
    return g.output("view", g.input)
