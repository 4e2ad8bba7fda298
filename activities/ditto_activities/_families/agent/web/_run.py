"""One AG-UI run: give the session what the client sent, and follow it until it ends its turn or needs a person."""

import json
import logging
from collections.abc import AsyncGenerator, Sequence
from contextlib import aclosing
from dataclasses import dataclass
from typing import Any

from ag_ui import core as ui

from ditto_runtime import (
    Artifact,
    Artifacts,
    AskEvent,
    DittoError,
    EndEvent,
    Event,
    ResultEvent,
    TurnEndEvent,
)
from ditto_runtime._internal import ignoring
from ditto_workflows.agent import Session

from ._thread import Thread

_USERS_OWN = ("INVALID_INPUT", "MESSAGE_CONFLICT", "BUSY")
"""How a message is refused. A turn that fails with one of these codes has another cause."""
_RESULT_BYTES = 64_000

_log = logging.getLogger("ditto.web")


@dataclass(frozen=True)
class Answer:
    approval_id: str
    approved: bool
    reason: str | None = None


@dataclass(frozen=True)
class Order:
    """All that is taken from a request. With no message and no answer, the client only reconnects."""

    thread_id: str
    run_id: str
    message: tuple[str, str] | None = None
    """Its ID and its text."""
    answers: Sequence[Answer] = ()


class Run:
    def __init__(self, session: Session[Any], artifacts: Artifacts, order: Order, debug: bool) -> None:
        self._session, self._artifacts, self._order, self._debug = session, artifacts, order, debug
        self._thread = Thread()
        self._cursor: str | None = None

    async def events(self) -> AsyncGenerator[ui.BaseEvent, None]:
        order, thread = self._order, self._thread
        yield ui.RunStartedEvent(thread_id=order.thread_id, run_id=order.run_id)
        try:
            await self._answer()
            await self._recall()
            message_id = await self._send()
            for update in thread.connect():
                yield update
            last = self._outcome(message_id)
            async with aclosing(self._session.handle.events(self._cursor)) as events:
                while last is None:
                    event = await anext(events)
                    for update in thread.add(await self._readable(event)):
                        yield update
                    last = self._ended(event) if isinstance(event, EndEvent) else self._outcome(message_id)
        except DittoError as error:
            last = self._error(error.code, error.message, is_users_own=error.code in _USERS_OWN)
        for update in thread.close():
            yield update
        yield last

    async def _answer(self) -> None:
        handle = self._session.handle
        for answer in self._order.answers:
            # A client that lost its connection sends its answer again.
            with ignoring("NOT_WAITING", "TASK_ENDED", "TASK_NOT_FOUND"):
                await (handle.approve if answer.approved else handle.deny)(
                    answer.approval_id, reason=answer.reason
                )

    async def _recall(self) -> None:
        with ignoring("TASK_NOT_FOUND"):
            async with aclosing(self._session.handle.events(follow=False)) as events:
                async for event in events:
                    self._thread.add(await self._readable(event))
                    self._cursor = event.cursor

    async def _send(self) -> str | None:
        """Give the ID of the message whose turn this run follows."""
        thread = self._thread
        if self._order.message is None:
            return next(reversed(thread.turns), None)
        id, text = self._order.message
        if thread.interrupts and id not in thread.turns:
            raise DittoError(
                "INVALID_INPUT", "A call waits for approval. Answer it with `resume`, or cancel."
            )
        await self._session.submit(text, message_id=id)
        thread.add_own(id, text)
        if (end := thread.turns.get(id)) and end.stop_reason == "failed":  # Sending it again tries again.
            thread.turns[id] = None
        return id

    def _outcome(self, message_id: str | None) -> ui.BaseEvent | None:
        """Give the run's last event, once it is due."""
        if self._thread.interrupts:
            return self._finished(ui.RunFinishedInterruptOutcome(interrupts=self._thread.interrupts))
        if message_id is None:
            return self._finished(ui.RunFinishedSuccessOutcome())
        end: TurnEndEvent | None = self._thread.turns.get(message_id)
        if end is None:
            return None
        if end.stop_reason == "failed":
            return self._error(end.code, end.detail)
        if end.stop_reason == "interrupted":
            return self._finished(ui.RunFinishedCancelledOutcome())
        return self._finished(ui.RunFinishedSuccessOutcome(), {"stopReason": end.stop_reason})

    def _ended(self, end: EndEvent) -> ui.BaseEvent:
        if end.status == "cancelled":
            return self._finished(ui.RunFinishedCancelledOutcome())
        return self._error(
            end.code or "TASK_ENDED", end.message or "The session closed before the turn ended."
        )

    def _finished(self, outcome: Any, result: Any = None) -> ui.BaseEvent:
        order, metadata = self._order, {"scripted": True} if self._thread.scripted else None
        return ui.RunFinishedEvent(
            thread_id=order.thread_id, run_id=order.run_id, outcome=outcome, result=result, metadata=metadata
        )

    def _error(self, code: str | None, message: str, *, is_users_own: bool = False) -> ui.BaseEvent:
        """Other errors are written for operators, and name hosts, settings and limits."""
        if not is_users_own:
            _log.warning("A run of session %s failed with %s: %s", self._session.id, code, message)
            if not self._debug:
                message = "The agent could not answer. Send the message again later."
        return ui.RunErrorEvent(code=code, message=message)

    async def _readable(self, event: Event) -> Event:
        """Put what the user may read in the place of references."""
        if isinstance(event, AskEvent) and event.approval.whole:
            # Nobody should approve what they cannot see.
            whole = json.loads(await self._artifacts.get(event.approval.whole))
            shown = {name: whole[name] for name in ("arguments", "prompt")}
            return event.model_copy(update={"approval": event.approval.model_copy(update=shown)})
        if not isinstance(event, ResultEvent):
            return event
        result = event.result
        if result.is_error and not self._debug:  # The text may be any exception's.
            texts = [result.code or result.status]
        elif not result.is_error and result.display_hint and result.display_hint.kind == "suppress":
            texts = []
        else:
            texts = [await self._text(part) for part in result.output.parts]
        output = result.output.with_payload("\n".join(texts))
        return event.model_copy(update={"result": result.model_copy(update={"output": output})})

    async def _text(self, part: str | Artifact) -> str:
        if isinstance(part, str):
            return part
        if part.size > _RESULT_BYTES or not part.media_type.startswith(("text/", "application/json")):
            return f"[{part.size:,} bytes of {part.media_type.partition(';')[0]}]"
        return (await self._artifacts.get(part)).decode(errors="replace")
