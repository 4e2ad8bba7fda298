"""OpenAI's chat completions, which DeepSeek, Gemini, vLLM, Ollama and llama.cpp also serve."""

from typing import Any

from ditto_runtime import Artifact, DittoError, Message, Usage

from ._dialect import Dialect
from ._endpoint import Endpoint
from ._json import dump
from ._messages import ModelReply, ModelRequest
from ._structured import describes_object, schema_name, strict_schema
from ._turns import arguments_of, read_calls, refusal, seal, system_text, text_of, unseal

PATH = "/chat/completions"

_REASONING = ("reasoning_content", "reasoning", "reasoning_details", "extra_content")


def headers(endpoint: Endpoint) -> dict[str, str]:
    return {"authorization": f"Bearer {endpoint.key}"} if endpoint.key else {}


def write(endpoint: Endpoint, dialect: Dialect, request: ModelRequest) -> dict[str, Any]:
    body = {
        "model": endpoint.profile.model,
        "messages": _messages(endpoint, request),
        **dialect.options(request),
    }
    if request.tools:
        body["tools"] = [
            {
                "type": "function",
                "function": {
                    "name": tool.tool,
                    "description": tool.description,
                    "parameters": tool.input_schema,
                },
            }
            for tool in request.tools
        ]
    # Compatible servers refuse a format beside tools, or enforce it so that no tool can be called.
    constrain = endpoint.first_party or not request.tools
    if request.schema is not None and constrain and (asked := _format(dialect, request.schema)):
        body["response_format"] = asked
    return body


def _format(dialect: Dialect, schema: dict[str, Any]) -> dict[str, Any] | None:
    if dialect.style == "json_schema":
        strict = strict_schema(schema, bounds=True)
        named = {"name": schema_name(schema), "schema": strict or schema, "strict": strict is not None}
        return {"type": "json_schema", "json_schema": named}
    if dialect.style == "prompt" or not describes_object(schema):
        return None
    return {"type": "json_object"} | (
        {"schema": schema} if dialect.style == "json_object_with_schema" else {}
    )


def _messages(endpoint: Endpoint, request: ModelRequest) -> list[dict[str, Any]]:
    system = system_text(request)
    turns: list[dict[str, Any]] = [{"role": "system", "content": system}] if system else []
    # A tool message cannot hold an image, and nothing may come between the answers to one turn's calls.
    held: list[dict[str, Any]] = []
    for message in request.messages:
        images = [part for part in message.parts if isinstance(part, Artifact)]
        if message.role == "tool" and message.call_id:
            text = text_of(message)
            if message.is_error and not text.startswith("Error ("):  # This protocol has no flag for it.
                text = f"Error: {text}"
            turns.append({"role": "tool", "tool_call_id": message.call_id, "content": text or "(no text)"})
            if images:
                held.append(_part(request, f"From tool call {message.call_id}:"))
                held += [_part(request, image) for image in images]
        elif message.role != "system":
            if held:
                turns.append({"role": "user", "content": held})
                held = []
            if message.role == "assistant":
                turns.append(_assistant(endpoint, message))
            else:
                content = (
                    [_part(request, part) for part in message.parts if part] if images else text_of(message)
                )
                turns.append({"role": "user", "content": content})
    return [*turns, {"role": "user", "content": held}] if held else turns


def _part(request: ModelRequest, part: str | Artifact) -> dict[str, Any]:
    if isinstance(part, str):
        return {"type": "text", "text": part}
    return {
        "type": "image_url",
        "image_url": {"url": f"data:{part.media_type};base64,{request.base64_of(part)}"},
    }


def _assistant(endpoint: Endpoint, message: Message) -> dict[str, Any]:
    kept = unseal(endpoint, message)
    turn = {"role": "assistant", "content": text_of(message), **kept.get("message", {})}
    for index, call in enumerate(message.calls):
        function = {"name": call.name, "arguments": dump(arguments_of(call))}
        signature = kept.get("calls", {}).get(str(index), {})
        turn.setdefault("tool_calls", []).append(
            {"id": call.id, "type": "function", "function": function} | signature
        )
    return turn


def read(endpoint: Endpoint, request: ModelRequest, body: dict[str, Any]) -> ModelReply:
    choice = (body["choices"] or [{}])[0]
    message, reason = choice.get("message") or {}, str(choice.get("finish_reason"))
    if message.get("refusal") or reason.startswith("content_filter"):
        raise refusal(endpoint, message.get("refusal") or "its content filter stopped the reply.")
    if reason in ("error", "abort", "insufficient_system_resource"):
        raise DittoError("INCOMPLETE_MODEL_OUTPUT", f"{endpoint.label} broke off: {reason}.", retryable=True)
    text = message.get("content") or ""
    if not isinstance(text, str):
        text = "".join(part["text"] for part in text if part.get("type") == "text")
    written = message.get("tool_calls") or []
    calls = read_calls(
        request,
        ((call.get("id"), call["function"]["name"], call["function"].get("arguments")) for call in written),
    )
    kept = {
        "message": _reasoning(message),
        "calls": {str(index): extra for index, call in enumerate(written) if (extra := _reasoning(call))},
    }
    return ModelReply(
        text=text,
        calls=calls,
        finish_reason="length" if reason in ("length", "model_length") else "stop",
        usage=_usage(body.get("usage")),
        vendor=seal(endpoint, {key: value for key, value in kept.items() if value}),
    )


def _reasoning(holder: dict[str, Any]) -> dict[str, Any]:
    # DeepSeek wants even an empty `reasoning_content` back.
    return {key: holder[key] for key in _REASONING if holder.get(key) is not None}


def _usage(usage: Any) -> Usage | None:
    match usage:
        # Gemini counts thinking in the total alone.
        case {"prompt_tokens": int(read), "total_tokens": int(total)} if total > read:
            return Usage(input_tokens=read, output_tokens=total - read)
        case {"prompt_tokens": int(read), "completion_tokens": int(written)}:
            return Usage(input_tokens=read, output_tokens=written)
    return None
