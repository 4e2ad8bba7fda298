"""Asks that wait in a Loop's workflow, and the signals by which a Graph's workflow reaches them."""

import asyncio
from collections import deque
from contextlib import suppress
from typing import Any, Literal

from pydantic import ValidationError
from temporalio import exceptions, workflow

from ._errors import DittoError, explain_invalid
from ._gates import Answer, Approval, Resolution
from ._values import Value

APPROVE = "ditto.approve"
DENY = "ditto.deny"
_ASK = "ditto.ask"
_RESOLVE = "ditto.resolve"


class _Forwarded(Value):
    approval: Approval
    workflow_id: str


class Approvals:
    """The Loop's side. An answer is good for one ask; a late or repeated one changes nothing."""

    def __init__(self) -> None:
        self.pending: dict[str, Approval] = {}
        self.rejected: deque[str] = deque(maxlen=20)
        self._resolved: dict[str, Resolution] = {}
        self._children: dict[str, list[asyncio.Task[None]]] = {}
        self._listen(APPROVE, "ask_allowed")
        self._listen(DENY, "ask_denied")
        workflow.set_signal_handler(_ASK, self._on_forwarded)

    async def ask(self, approval: Approval) -> Resolution:
        """Wait for an answer or the deadline."""
        self.pending[approval.id] = approval
        try:
            with suppress(TimeoutError):
                await workflow.wait_condition(
                    lambda: approval.id in self._resolved,
                    timeout=max(approval.expires_at - workflow.time(), 0.001),
                    timeout_summary=f"approval of {approval.tool}",
                )
        finally:
            self.pending.pop(approval.id, None)
        return self._resolved.pop(approval.id, Resolution(id=approval.id, verdict="ask_expired"))

    def open(self, child_id: str) -> None:
        self._children[child_id] = []

    def close(self, child_id: str) -> None:
        """Drop the asks of a Graph's workflow that has ended."""
        for relay in self._children.pop(child_id):
            relay.cancel()

    def _listen(self, name: str, verdict: Literal["ask_allowed", "ask_denied"]) -> None:
        # Handlers take *args: with a fixed signature, a wrong number of arguments would block the workflow.
        def validate(*args: Any) -> None:
            self._check(args)

        def update(*args: Any) -> None:
            answer = self._check(args)
            del self.pending[answer.id]
            self._resolved[answer.id] = Resolution(**answer.model_dump(), verdict=verdict)

        def signal(*args: Any) -> None:
            try:
                update(*args)
            except DittoError as error:
                self.rejected.append(f"{name}: {error.message}")

        workflow.set_update_handler(name, update, validator=validate)
        workflow.set_signal_handler(name, signal)

    def _check(self, args: tuple[Any, ...]) -> Answer:
        if len(args) != 1:
            raise DittoError("INVALID_INPUT", 'An answer is one JSON object, such as {"id": "..."}.')
        try:
            answer = Answer.model_validate(args[0])
        except ValidationError as error:
            raise DittoError("INVALID_INPUT", explain_invalid(error)) from None
        if answer.id not in self.pending:
            raise DittoError(
                "NOT_WAITING", f"No ask {answer.id[:80]!r} is waiting. It may have been answered."
            )
        # After an outage Temporal delivers a late answer together with the timer, and hands it over first.
        if workflow.time() > self.pending[answer.id].expires_at:
            raise DittoError("NOT_WAITING", f"Ask {answer.id!r} has passed its deadline.")
        return answer

    def _on_forwarded(self, *args: Any) -> None:
        with suppress(ValueError, KeyError):
            [forwarded] = map(_Forwarded.model_validate, args)
            self._children[forwarded.workflow_id].append(asyncio.create_task(self._relay(forwarded)))

    async def _relay(self, forwarded: _Forwarded) -> None:
        resolution = await self.ask(forwarded.approval)
        with suppress(exceptions.FailureError):  # The Graph has just ended.
            await workflow.get_external_workflow_handle(forwarded.workflow_id).signal(_RESOLVE, resolution)


class ForwardedApprovals:
    """A Graph's side, in the staged layout. People answer the Loop's workflow, whose ID they know."""

    def __init__(self) -> None:
        self._resolved: dict[str, Resolution] = {}
        workflow.set_signal_handler(_RESOLVE, self._on_resolved)

    async def ask(self, approval: Approval) -> Resolution:
        info = workflow.info()
        if info.parent is None:
            return Resolution(id=approval.id, verdict="ask_unresolved")
        loop = workflow.get_external_workflow_handle(info.parent.workflow_id)
        await loop.signal(_ASK, _Forwarded(approval=approval, workflow_id=info.workflow_id))
        await workflow.wait_condition(lambda: approval.id in self._resolved)
        return self._resolved.pop(approval.id)

    def _on_resolved(self, *args: Any) -> None:
        with suppress(ValueError):
            [resolution] = map(Resolution.model_validate, args)
            self._resolved[resolution.id] = resolution
