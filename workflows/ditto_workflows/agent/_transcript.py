"""Outcomes as Context items. An item keeps what the model is not shown, so that the turns can be read back."""

from typing import Any

from ditto_runtime import ContextItem, Message, ToolDispatchResult


def as_item(id: str, result: ToolDispatchResult, message: Message) -> ContextItem:
    outcome = result.model_dump(
        mode="json", exclude_defaults=True, exclude={"tool_call_id", "resolved_tool_name"}
    )
    if message.parts[result.is_error :] == result.output.parts:
        outcome["output"].pop("payload", None)
    retention = {"retention": result.retention} if result.retention else {}
    return ContextItem(id=id, content=message, metadata={"outcome": outcome, **retention})


def outcome_of(item: ContextItem) -> ToolDispatchResult:
    """Undo `as_item`."""
    outcome: Any = item.metadata["outcome"]
    message = item.content
    shown = message.parts[message.is_error :]
    output = {"payload": shown[0] if len(shown) == 1 else shown} | outcome["output"]
    return ToolDispatchResult.model_validate(
        outcome | {"tool_call_id": message.call_id, "resolved_tool_name": message.name, "output": output}
    )
