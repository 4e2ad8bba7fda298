"""The stages that only conversations have, and the Memory records that they keep."""

from pydantic import JsonValue

from ditto_runtime import (
    Builder,
    MemoryDraft,
    MemoryFilter,
    MemoryQuery,
    Message,
    Ref,
    ToolContract,
    Value,
    digest,
    graph,
)

from .._stages import draft, memory_key
from ._protocol import MAX_UNARCHIVED, Record, Turn
from ._request import Earlier


def record_key(id: str, name: str) -> str:
    """Name a record: `opening`, `message/<message ID>`, `received/<revision>` or `archive/<revision>`."""
    return memory_key(id, "conversation", name)


def entries(id: str, turn: Turn) -> list[MemoryDraft]:
    """Give the write-once records of an accepted turn."""
    drafts = [draft(record_key(id, f"received/{turn.revision:06}"), turn)]
    if turn.message_id is not None:
        drafts.append(
            MemoryDraft(key=record_key(id, f"message/{turn.message_id}"), content=digest(turn.text))
        )
    return drafts


def as_message(turn: Turn) -> Message:
    return Message(role=turn.role, content=f"[{turn.id}] {turn.text}" if turn.role == "user" else turn.text)


class Saved(Value):
    """What Memory has of a conversation. Archives and turns are the newest ones, oldest first."""

    opening: dict[str, JsonValue] | None
    archives: tuple[Record, ...]
    received: tuple[Turn, ...]


class Entries(Value):
    drafts: tuple[MemoryDraft, ...]


class Revisions(Value):
    """A range, with both ends."""

    first: int
    last: int


class Worked(Value):
    revisions: tuple[Earlier, ...]


JOURNAL = ToolContract("ditto_conversation_journal", Entries, int)
EARLIER = ToolContract("ditto_conversation_earlier", Revisions, Worked)


@graph("ditto.conversation.restore")
def restore(g: Builder[str]) -> Ref[Saved]:
    def newest(id: str, kind: str, limit: int) -> MemoryQuery:
        return MemoryQuery(filter=MemoryFilter(key_prefix=record_key(id, kind)), order_by="-key", limit=limit)

    opening = g.memory.get("opening", keys=g.input.map(lambda id: [record_key(id, "opening")]))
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


@graph("ditto.conversation.journal")
def journal(g: Builder[Entries]) -> Ref[int]:
    # A tool, because the inline layout runs MEMORY.WRITE before Temporal has committed the workflow task that
    # accepted the turn. If that task were lost, Memory would hold a revision that the workflow never had.
    return g.tool("write", JOURNAL, g.input)
