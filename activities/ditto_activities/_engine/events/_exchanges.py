"""The record of each model call: what was sent, what came back, and when. It is committed with the reply's memo."""

import logging
import time
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import replace
from typing import Any

from ditto_runtime import DittoError, MemoryDraft, Usage, digest
from ditto_runtime._internal import Envelope, Step

from .._redaction import describe
from ..models._bad_replies import BadReply
from ..models._json import mend
from ..models._messages import ModelReply, ModelRequest
from ..models._sends import Send, watching
from ..stores._bundle import Stores
from ..stores._memos import Memos
from ._pieces import Embedded, NewPieces
from ._streams import TextKind

PREFIX = "exchange/"

_log = logging.getLogger("ditto.events")


class Sent(Envelope):
    """`body` names the root of the request's pieces."""

    model: str
    body: str
    error: str | None = None
    usage: Usage | None = None


class Exchange(Envelope):
    key: str
    generation: int = 0
    at: float
    seconds: float
    sent: tuple[Sent, ...]
    reply: dict[str, Any] | None = None
    """The fields of a transcript's `Reply`."""
    error: str | None = None
    has_memo: bool = False
    """It was committed with the memo that serves its reply to a re-run."""


class Exchanges:
    """The model calls of one attempt at a step."""

    def __init__(self, stores: Stores, step: Step) -> None:
        self._step, self._memos = step, Memos(stores.memory, step)
        self._artifacts = stores.artifacts(step.tenant)
        self._pieces, self._unsaved = NewPieces(), list[Exchange]()

    async def record(
        self,
        complete: Callable[[ModelRequest], Awaitable[ModelReply]],
        request: ModelRequest,
        embedded: Sequence[Embedded],
    ) -> ModelReply:
        """Make a call, and keep it however it ends."""
        sends, at, started = list[Send](), time.time(), time.monotonic()
        reply = problem = None

        def on_delta(kind: TextKind, piece: str) -> None:
            if kind == "reasoning" and sends:
                sends[-1].reasoning.append(piece)
            if request.on_delta is not None:
                request.on_delta(kind, piece)

        try:
            with watching(sends):
                reply = await complete(replace(request, on_delta=on_delta))
            return reply
        except BadReply as bad:
            reply, problem = bad.reply, bad.message
            raise
        except BaseException as error:
            problem = (sends and sends[-1].error) or _problem(error)
            raise
        finally:
            if sends:
                exchange = Exchange(
                    key=self._step.path,
                    generation=self._step.generation,
                    at=round(at, 3),
                    seconds=round(time.monotonic() - started, 3),
                    sent=tuple(self._sent(send, embedded) for send in sends),
                    reply=_reply(reply, sends[-1]) if reply else None,
                    error=problem and mend(problem),
                )
                self._unsaved.append(exchange)

    async def drafts(self) -> list[MemoryDraft]:
        """Give the records to commit with the step's memo."""
        if not self._unsaved:
            return []
        records: dict[str, Any] = await self._pieces.missing(self._memos, self._artifacts)
        *earlier, last = self._unsaved
        for exchange in (*earlier, last.model_copy(update={"has_memo": True})):
            content = exchange.model_dump(mode="json", exclude_defaults=True)
            records[PREFIX + digest(content)[:16]] = content
        self._unsaved = []
        return self._memos.drafts(records)

    async def save_rest(self, error: Exception | None) -> None:
        """Commit the calls of an attempt that saves no memo. Retries that fail alike leave one record."""
        if error is not None and self._unsaved and self._unsaved[-1].error is None:
            self._unsaved[-1] = self._unsaved[-1].model_copy(update={"error": mend(_problem(error))})
        try:
            for exchange in self._unsaved:
                content = exchange.model_dump(mode="json", exclude_defaults=True)
                is_paid = exchange.reply is not None or any(each.usage for each in exchange.sent)
                name = digest(content if is_paid else content | {"at": None, "seconds": None})[:16]
                pieces: dict[str, Any] = await self._pieces.missing(self._memos, self._artifacts)
                await self._memos.put(PREFIX + name, content, beside=pieces)
        except DittoError as fault:
            _log.warning("The transcript lacks a model call of %s. %s", self._step.path, fault.message)

    def _sent(self, send: Send, embedded: Sequence[Embedded]) -> Sent:
        root = self._pieces.add(send.body, embedded)
        return Sent(model=send.model, body=root, error=send.error and mend(send.error), usage=send.usage)


def _problem(error: BaseException) -> str:
    if isinstance(error, DittoError):
        return f"{error.code}: {error.message}"
    return describe(error) if isinstance(error, Exception) else "It was cancelled, or ran out of time."


def _reply(reply: ModelReply, send: Send) -> dict[str, Any]:
    fields = {
        "text": mend(reply.text),
        "reasoning": mend("".join(send.reasoning)),
        "calls": [call.model_dump(mode="json") for call in reply.calls],
        "finish_reason": reply.finish_reason,
        "model": reply.model,
        "usage": reply.usage and reply.usage.model_dump(exclude_defaults=True),
        "scripted": reply.scripted,
    }
    return {name: value for name, value in fields.items() if value}
