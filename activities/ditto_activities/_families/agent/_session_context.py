"""What a session's Context needs between two turns. Nothing here reads a store."""

from collections.abc import Sequence

from ditto_activities._engine.context import _call_log as call_log
from ditto_runtime import ContextItem, Message, ToolCall
from ditto_workflows.agent._internal import stages

SYSTEM = "system"

# It also keeps a user's message first, which some providers require.
_PREFACE = ContextItem(
    id="preface",
    content=Message(role="user", content="[The start of this conversation was removed to save space.]"),
    metadata={"protected": True, "feedback": True},
)
_ASKED = "The question has been put to the user. Their next message may answer it."
_NOT_RUN = "Not run, because the turn ended first."
_MAY_HAVE_RUN = (
    "The turn broke off, and it is not known whether this call ran. Check before you rely on either."
)


def unanswered_calls(items: Sequence[ContextItem]) -> list[ToolCall]:
    """Give the calls of the last reply that have no result."""
    answered = set()
    for item in reversed(items):
        if item.content.role == "assistant":
            return [call for call in item.content.calls if call.id not in answered]
        answered.add(item.content.call_id)
    return []


def closing_items(
    closing: stages.TurnClosing, unanswered: Sequence[ToolCall], detail: str
) -> list[ContextItem]:
    """Give what a turn has still to add. Providers refuse a Context in which a call has no result."""
    ending, items = closing.ending, list(closing.pending)
    if closing.failed or ending.stop_reason == "context_window":
        # A message that the model has not read may be the cause, and would then end every later turn too.
        items = [item for item in items if "message" not in item.metadata]
        if ending.tally.model_calls == 0:
            return items
    if ending.stop_reason == "completed":
        return items
    is_question = ending.stop_reason == "question"
    added = []
    for call in unanswered:
        is_asked = is_question and call.name == stages.ASK_USER
        text = _ASKED if is_asked else _MAY_HAVE_RUN if closing.failed else _NOT_RUN
        added.append(
            Message(role="tool", content=text, call_id=call.id, name=call.name, is_error=not is_asked)
        )
    # In the model's own role, since some chat templates take no user's message straight after a result.
    added.append(Message(role="assistant", content=detail if is_question else f"[Stopped early. {detail}]"))
    number = closing.start.number
    return items + [ContextItem(id=f"{number}/end-{index}", content=each) for index, each in enumerate(added)]


def carried_over(items: Sequence[ContextItem], window: int) -> list[ContextItem]:
    """Give the items for a new chain, after a turn that compacted the old one.

    What compaction may not touch would fill the window in the end. So earlier messages lose their protection, and
    the call log and the `durable` results each keep only their newest eighth of the window.
    """
    kept, durable_room = [], window // 8
    for item in reversed(items):
        metadata = {name: value for name, value in item.metadata.items() if name != "current_goal"}
        if metadata.get("retention") == "durable":
            durable_room -= item.content._tokens
            if durable_room < 0:
                del metadata["retention"]
        if item.source == call_log.SOURCE:
            kept.append(_newest_lines(item, window // 8))
        elif item.id not in (SYSTEM, _PREFACE.id):
            kept.append(item.model_copy(update={"metadata": metadata}))
    return [items[0], _PREFACE, *reversed(kept)]


def _newest_lines(log: ContextItem, tokens: int) -> ContextItem:
    lines, room = [], tokens * 4
    for line in reversed(log.content.parts[1:]):
        room -= len(str(line).encode())
        if room < 0:
            break
        lines.append(line)
    return call_log.with_lines(call_log.new_log(log.id), lines[::-1])
