"""One model call: write the request, send it, adapt it if a parameter is refused, read the reply."""

import asyncio
from dataclasses import replace
from typing import Any

import httpx

from ditto_runtime import DittoError

from .._settings import ModelProfile, Settings
from . import _anthropic, _openai
from ._dialect import Dialect, adapt
from ._endpoint import Endpoint, find_endpoint
from ._faults import read_fault
from ._http import Clients
from ._json import dump, load, without_thought
from ._messages import ModelReply, ModelRequest
from ._structured import bare_json
from ._usage import record_usage

MAX_RESPONSE_BYTES = 16 * 2**20
MAX_SENDS = 10


class Models:
    """The configured models, behind one pool of connections. It never retries; Temporal does."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._endpoints: dict[str | None, Endpoint] = {}
        self._learnt: dict[str, dict[str, Any]] = {}
        self._clients = Clients()

    def profile(self, name: str | None = None) -> ModelProfile:
        """Return a model's profile with its `base_url` filled in, without connecting.

        None is the configured model. Raises MODEL_NOT_CONFIGURED or PROVIDER_NOT_FOUND.
        """
        return self._endpoint(name).profile

    async def complete(self, name: str | None, request: ModelRequest) -> ModelReply:
        """Get one reply within the profile's timeout. A transient fault raises a retryable DittoError."""
        endpoint = self._endpoint(name)
        seconds = endpoint.profile.timeout_seconds
        try:
            async with asyncio.timeout(seconds):
                return await self._negotiate(endpoint, request)
        except TimeoutError:
            message = (
                f"{endpoint.label} gave no reply in {seconds:g} s. Raise the profile's `timeout_seconds`."
            )
            raise DittoError("TIMEOUT", message, retryable=True) from None
        except (httpx.RequestError, httpx.InvalidURL) as error:
            cause = endpoint.quote(f"{type(error).__name__} {error}")
            message = (
                f"{endpoint.label} cannot be reached ({cause}). Check the base URL and that it is running."
            )
            raise DittoError("PROVIDER_HTTP_ERROR", message, retryable=True) from None

    async def aclose(self) -> None:
        await self._clients.aclose()

    def _endpoint(self, name: str | None) -> Endpoint:
        if name not in self._endpoints:
            self._endpoints[name] = find_endpoint(self._settings, name)
        return self._endpoints[name]

    async def _negotiate(self, endpoint: Endpoint, request: ModelRequest) -> ModelReply:
        wire = _anthropic if endpoint.profile.provider == "anthropic" else _openai
        dialect = replace(Dialect.expected_of(endpoint), **self._learnt.get(endpoint.name, {}))
        lessons: dict[str, Any] = {}
        passing: set[str] = set()
        sent: list[dict[str, Any]] = []
        body = _merge(wire.write(endpoint, dialect, request), endpoint.profile.provider_options)
        while True:
            response, answer = await self._post(
                endpoint, endpoint.url(wire.PATH), wire.headers(endpoint), body
            )
            if not (fault := read_fault(response.status_code, response.headers, answer)):
                break
            sent.append(body)
            if adaptation := adapt(dialect, body, fault):
                changes, lasting = adaptation
                dialect = replace(dialect, **changes)
                if not lasting:
                    passing.update(changes)
                lessons |= {key: value for key, value in changes.items() if key not in passing}
                body = _merge(wire.write(endpoint, dialect, request), endpoint.profile.provider_options)
            if body in sent or len(sent) == MAX_SENDS:
                raise fault.error(endpoint)
        # Only what led to an answer is kept, so a misread error leaves no trace.
        self._learnt.setdefault(endpoint.name, {}).update(lessons)
        try:
            reply = wire.read(endpoint, request, answer)
        except (LookupError, TypeError, AttributeError, ValueError):
            message = (
                f"{endpoint.label} answered HTTP 200, but not in the {endpoint.profile.provider} format. "
                "Check the provider and the base URL, which usually ends in /v1."
            )
            raise DittoError("INVALID_MODEL_OUTPUT", message, retryable=True) from None
        record_usage(endpoint.profile.model, reply.usage)
        return replace(
            _finish(endpoint, request, reply),
            model=str(answer.get("model") or endpoint.profile.model),
            scripted=response.headers.get("x-ditto-scripted") == "1",
        )

    async def _post(
        self, endpoint: Endpoint, url: str, headers: dict[str, str], body: dict[str, Any]
    ) -> tuple[httpx.Response, Any]:
        content, sent = bytearray(), dump(body).encode()
        with self._clients.borrow() as client:
            async with client.stream("POST", url, headers=headers, content=sent) as response:
                async for chunk in response.aiter_bytes():
                    content += chunk
                    if len(content) > MAX_RESPONSE_BYTES:
                        message = f"{endpoint.label} sent more than {MAX_RESPONSE_BYTES >> 20} MiB. Lower `max_tokens`."
                        raise DittoError("INVALID_MODEL_OUTPUT", message)
        text = content.decode("utf-8-sig", errors="replace")
        try:
            return response, load(text, finite=False)
        except ValueError:
            return response, text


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


def _finish(endpoint: Endpoint, request: ModelRequest, reply: ModelReply) -> ModelReply:
    text = without_thought(reply.text)
    if reply.finish_reason == "length":
        # The last call may be cut short, and the calls that would have followed are missing.
        return replace(reply, text=text, calls=())
    if reply.calls:
        return replace(reply, text=text, finish_reason="action_request")
    if not text.strip():
        raise DittoError(
            "INVALID_MODEL_OUTPUT", f"{endpoint.label} answered with empty content.", retryable=True
        )
    return replace(reply, text=text if request.schema is None else bare_json(text, request.schema))
