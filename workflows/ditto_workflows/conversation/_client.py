"""Drives one conversation from outside the workflow."""

import uuid
from collections.abc import Mapping
from typing import Any, Literal, TypeVar

from temporalio.client import WorkflowQueryFailedError, WorkflowQueryRejectedError
from temporalio.common import QueryRejectCondition
from temporalio.service import RPCError

from ditto_runtime import Ditto, DittoError, digest
from ditto_runtime._internal import validating

from .._updates import Sender
from ._application import Application
from ._command_queue import conflict
from ._commands import CANCEL, CHOOSE, MESSAGE, RESUME, STATE, Cancel, Choose, Command, Resume, Send
from ._request import Setup, is_id
from ._state import State

CommandT = TypeVar("CommandT", bound=Command)


class Conversation:
    """A conversation by its ID. The first call opens it, and any call restores it if it has closed.

    A refusal raises `DittoError` and changes nothing. So does a fault that leaves an accepted turn unfinished, but
    that turn is kept: `resume`, or sending the same message again, finishes it.
    """

    def __init__(
        self,
        ditto: Ditto,
        application: Application[Any, Any],
        id: str,
        setup: Setup | None = None,
        *,
        model: str | None = None,
        layout: Literal["staged", "inline"] = "staged",
        user_context: Mapping[str, str] | None = None,
    ) -> None:
        if not is_id(id):
            raise DittoError("INVALID_INPUT", "A conversation's ID is 1 to 64 letters, digits, - or _.")
        self.id = id
        self._application, self._handle = application, ditto.task(id)
        options = {"model": model, "layout": layout, "user_context": user_context or {}}
        with validating():
            self._task = application._task(id=id, tenant=ditto.tenant, input=setup or {}, **options)
        self._sender = Sender(ditto, application.run, self._task, conflict(id))

    async def send(
        self,
        text: str,
        *,
        message_id: str | None = None,
        revision: int | None = None,
        token: str | None = None,
        wait: bool = True,
    ) -> State:
        """Send a message, and wait until its revision is finished or a newer one has begun.

        Without `revision`, it answers whatever the conversation shows now. The same `message_id` and text again
        is a no-op.
        """
        id = uuid.uuid4().hex if message_id is None else message_id
        send = self._command(Send, message_id=id, text=text, model=self._task.model)
        send = self._command(Send, **dict(send) | await self._answering(revision, token))
        if message_id is None and wait:  # It cannot be a repeat, so one update does.
            return _finished(await self._update(MESSAGE, send.model_copy(update={"wait": True}), id))
        # Temporal answers a reused update ID with its first answer, so other content must have another ID.
        return await self._turn(MESSAGE, send, f"{id}-{digest(send.model_dump())[:16]}", wait)

    async def choose(
        self, choice: str, *, revision: int | None = None, token: str | None = None, wait: bool = True
    ) -> State:
        """Take one of the view's choices, by its ID. This needs no model call."""
        choose = self._command(Choose, choice=choice, **await self._answering(revision, token))
        return await self._turn(CHOOSE, choose, None, wait)

    async def cancel(self) -> State:
        """End the current revision as `cancelled`. The conversation goes on.

        Work that has begun is stopped only at an ask, which is withdrawn. The view lists the effects that it had.
        """
        # A signal, since no number of updates can hold one up.
        await self._sender.signal(CANCEL, self._command(Cancel))
        return await self.resume()

    async def resume(self) -> State:
        """Finish whatever is left of the current revision."""
        return _finished(await self._update(RESUME, self._command(Resume, wait=True)))

    async def state(self) -> State:
        """Say where the conversation stands, without waiting for its work. A fault is in `error`."""
        try:
            state: State = await self._handle.workflow.query(
                STATE, result_type=State, reject_condition=QueryRejectCondition.NOT_COMPLETED_CLEANLY
            )
            if state.status != "opening" or state.error:
                return state
        except (WorkflowQueryFailedError, WorkflowQueryRejectedError, RPCError):
            pass  # Opening it either mends the cause or names it.
        return await self._update(RESUME, self._command(Resume))

    def _command(self, kind: type[CommandT], **fields: Any) -> CommandT:
        with validating():
            return kind.model_validate(
                {"wait": False, "pin": self._application._pin(self._task.input)} | fields
            )

    async def _answering(self, revision: int | None, token: str | None) -> dict[str, Any]:
        if revision is not None:
            return {"revision": revision, "token": token}
        state = await self.state()
        if state.status == "opening":
            state = await self.resume()
        return {
            "revision": state.revision,
            "token": state.view.token if state.view and token is None else token,
        }

    async def _turn(self, name: str, command: Command, update_id: str | None, wait: bool) -> State:
        # Acceptance and the wait are two updates, so that a repeated message also retries an unfinished turn.
        state = await self._update(name, command, update_id)
        if not wait:
            return state
        return _finished(
            await self._update(RESUME, self._command(Resume, revision=state.revision, wait=True))
        )

    async def _update(self, name: str, command: Command, update_id: str | None = None) -> State:
        state: State = await self._sender.update(name, command, State, update_id)
        return state


def _finished(state: State) -> State:
    if state.error is not None:
        raise DittoError(state.error.code, state.error.message)
    return state
