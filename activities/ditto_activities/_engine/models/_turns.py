"""The parts of a conversation that every provider handles alike."""

from collections.abc import Iterable
from typing import Any

from ditto_runtime import DittoError, Message, ToolCall, digest

from ._decimals import with_exact_decimals
from ._endpoint import Endpoint
from ._json import dump, load
from ._messages import ModelRequest
from ._structured import instruction


def text_of(message: Message) -> str:
    return "\n\n".join(part for part in message.parts if isinstance(part, str) and part)


def system_text(request: ModelRequest) -> str:
    """Join the system messages. Anthropic and many chat templates take only one, at the start."""
    texts = [text_of(message) for message in request.messages if message.role == "system"]
    if request.schema is not None:
        texts.append(instruction(request.schema))
    return "\n\n".join(filter(None, texts))


def arguments_of(call: ToolCall) -> dict[str, Any]:
    """Return a past call's arguments as an object. Servers refuse a history that holds anything else."""
    if isinstance(call.arguments, dict):
        return call.arguments
    return {} if call.arguments is None else {"invalid_arguments": call.arguments}


def read_calls(request: ModelRequest, written: Iterable[tuple[Any, Any, Any]]) -> tuple[ToolCall, ...]:
    """Read `(id, name, arguments)` triples. A missing or repeated ID is derived from the call's place."""
    calls: list[ToolCall] = []
    schemas = {tool.tool: tool.input_schema for tool in request.tools}
    for call_id, name, given in written:
        text = given if isinstance(given, str) else dump(given)
        try:
            arguments = {} if text.strip() in ("", "null") else load(text)
        except ValueError:
            arguments = text
        if isinstance(arguments, dict):  # Only what the provider sent still has every digit.
            arguments = with_exact_decimals(
                given if isinstance(given, dict) else arguments, schemas.get(name, {})
            )
        if not call_id or any(call.id == str(call_id) for call in calls):
            call_id = f"call_{digest([len(request.messages), len(calls), name, text])[:24]}"
        calls.append(ToolCall(id=str(call_id), name=name, arguments=arguments))
    return tuple(calls)


def seal(endpoint: Endpoint, data: dict[str, Any]) -> str | None:
    """Wrap reasoning for `Message.vendor`, tagged with the provider that it may go back to."""
    return (
        dump({"provider": endpoint.profile.provider, "host": endpoint.host, "data": data}) if data else None
    )


def unseal(endpoint: Endpoint, message: Message) -> dict[str, Any]:
    """Return what `seal` wrapped, or nothing if it came from another provider."""
    try:
        sealed = load(message.vendor) if isinstance(message.vendor, str) else None
    except ValueError:
        return {}
    match sealed:
        case {"provider": endpoint.profile.provider, "host": endpoint.host, "data": dict(data)}:
            return data
    return {}


def refusal(endpoint: Endpoint, reason: str) -> DittoError:
    message = f"{endpoint.label} declined to answer: {endpoint.quote(reason)} Reword the request."
    return DittoError("MODEL_ERROR", message)
