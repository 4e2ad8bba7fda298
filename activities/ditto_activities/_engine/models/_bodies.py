"""From a profile and a request to the body that is sent. Nothing here reads a clock, a store or the network."""

from dataclasses import replace
from types import ModuleType
from typing import Any

from ditto_runtime import Artifact, Message

from .._parts import is_image, left_out
from . import _anthropic, _openai, _responses
from ._dialect import Api, Dialect
from ._endpoint import Endpoint
from ._messages import ModelRequest
from ._reasoning import sendable

FORMATS: dict[Api, ModuleType] = {"chat": _openai, "responses": _responses, "messages": _anthropic}

_LIMITS = ("max_tokens", "max_completion_tokens", "max_output_tokens")
_LEAST_THINKING_TOKENS = 1024
UNLIMITED_ANSWER_TOKENS = 16_384
"""What is reserved for a request that sets no limit."""


def write_in(dialect: Dialect, endpoint: Endpoint, request: ModelRequest) -> dict[str, Any]:
    """Give the body in one dialect, for a request whose tools are already as they are offered."""
    api = dialect.api_for(request)
    messages = _with_files(dialect, sendable(endpoint, request.messages, keep=dialect.sends_reasoning))
    body: dict[str, Any] = FORMATS[api].write(endpoint, dialect, replace(request, messages=messages))
    options = endpoint.profile.provider_options
    if api == "responses" and endpoint.profile.api != "responses":
        options = _for_responses(options)
    body = _merge(body, options)
    if api == "chat" and request.tools and dialect.tools_need == "no_reasoning":
        body["reasoning_effort"] = "none"
    if "thinking" in dialect.refused:
        body.pop("thinking", None)
    if not body.get("stream"):
        body.pop("stream_options", None)
    if ceiling := request.output_ceiling:
        if limit_of(body) is None and not dialect.unlimited:  # The profile's options have removed it.
            body["max_output_tokens" if api == "responses" else dialect.token_field] = ceiling
        body |= {name: min(body[name], ceiling) for name in _LIMITS if isinstance(body.get(name), int)}
        _fit_thinking(body, ceiling)
    return body


def _fit_thinking(body: dict[str, Any], ceiling: int) -> None:
    """Anthropic refuses a budget for thinking that is not below the limit on output."""
    match body.get("thinking"):
        case {"budget_tokens": int(budget)} if budget >= ceiling:
            body["thinking"] = body["thinking"] | {"budget_tokens": ceiling // 2}
            if ceiling // 2 < _LEAST_THINKING_TOKENS:
                del body["thinking"]


def limit_of(body: dict[str, Any]) -> int | None:
    return max((body[name] for name in _LIMITS if isinstance(body.get(name), int)), default=None)


def greatest_output(endpoint: Endpoint, request: ModelRequest) -> int:
    """Give the output tokens to reserve for a request, with room for reasoning.

    Pass it, or less, as the request's `output_ceiling`. That is what makes it a bound where the request has no
    limit, or needs a second try.
    """
    dialect = Dialect.expected_of(endpoint, request)
    if request.generation.max_tokens is None and dialect.api != "messages":
        generation = request.generation.model_copy(update={"max_tokens": UNLIMITED_ANSWER_TOKENS})
        request = replace(request, generation=generation)
    chosen = limit_of(endpoint.profile.provider_options)
    with_room = chosen or replace(dialect, reasons=True).limit(request) or 0
    first = chosen or dialect.limit(request) or 0
    # A model that was not known to reason may spend a first try on that.
    tokens = with_room + first if first < with_room else with_room
    return min(tokens, request.output_ceiling or tokens)


def _with_files(dialect: Dialect, messages: list[Message]) -> list[Message]:
    if dialect.files == "all":
        return messages
    files = [part for message in messages for part in message.parts if isinstance(part, Artifact)]
    images, pdfs = [file for file in files if is_image(file)], [file for file in files if not is_image(file)]
    kept = {"last_pdf": images + pdfs[-1:], "images": images, "newest": files[-1:], "none": []}[dialect.files]
    result = []
    for message in messages:
        parts = [
            part
            if isinstance(part, str) or part in kept
            else left_out(part, "the model's server refused it as too large, unreadable or unsupported")
            for part in message.parts
        ]
        result.append(message.model_copy(update={"content": tuple(parts)}))
    return result


def _for_responses(options: dict[str, Any]) -> dict[str, Any]:
    """Rename options that were written for chat completions."""
    moved = {
        key: value
        for key, value in options.items()
        if key not in ("reasoning_effort", "verbosity", "seed", "stop", "stream_options", *_LIMITS)
    }
    if options.get("reasoning_effort"):
        moved["reasoning"] = {"effort": options["reasoning_effort"]}
    if options.get("verbosity"):
        moved["text"] = {"verbosity": options["verbosity"]}
    if tokens := limit_of(options):
        moved["max_output_tokens"] = tokens
    return moved


def _merge(body: dict[str, Any], options: dict[str, Any]) -> dict[str, Any]:
    merged = dict(body)
    for key, value in options.items():
        if value is None:
            merged.pop(key, None)
        elif isinstance(value, dict) and isinstance(merged.get(key), dict):
            merged[key] = _merge(merged[key], value)
        else:
            merged[key] = value
    return merged
