"""How an outcome reads as a message."""

from collections.abc import Sequence

from ._messages import Message, Part
from ._tool_output import ToolDispatchResult, json_text


def text_bytes(part: Part) -> int:
    """Give the size of a part's text, stored or not. An image has none."""
    if isinstance(part, str):
        return len(part.encode())
    return 0 if part.media_type.startswith("image/") else part.size


def observation(result: ToolDispatchResult, shown: Sequence[Part]) -> Message:
    """Make the message for an outcome, given as much of its output as the model is to see."""
    parts = (f"Error ({result.code}):", *shown) if result.is_error else tuple(shown)
    if result.arguments is not None:
        ran = result.arguments if isinstance(result.arguments, str) else json_text(result.arguments)
        parts += (f"[The call was changed before it ran. Its arguments were: {ran}]",)
    return Message(
        role="tool",
        content=parts[0] if len(parts) == 1 else parts,
        call_id=result.tool_call_id,
        name=result.resolved_tool_name,
        is_error=result.is_error,
    )
