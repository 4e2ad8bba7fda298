"""The workflow's updates, signals and query. They check and enqueue; the Loop does the work."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from pydantic import ValidationError
from temporalio import workflow
from temporalio.common import RawValue

from ditto_runtime import DittoError, Value

from . import _protocol as protocol
from ._commands import CANCEL, CHOOSE, MESSAGE, RESUME, STATE, Cancel, Choose, Command, Resume, Send
from ._protocol import Record, Verdict
from ._shapes import Fault, Rejection, State
from ._wording import say

_COMMANDS: dict[str, type[Command]] = {MESSAGE: Send, CHOOSE: Choose, CANCEL: Cancel, RESUME: Resume}
_MAX_QUEUED = 16
_REJECTIONS_KEPT = 20


class Carried(Value):
    """What the desk hands to the next run."""

    record: Record | None = None
    signals: tuple[tuple[str, dict[str, Any]], ...] = ()
    rejected: tuple[Rejection, ...] = ()
    error: Fault | None = None


@dataclass(eq=False)
class Envelope:
    """A command in the inbox. Once it has left, `revision` or `refusal` says how it fared."""

    name: str
    command: Command
    is_update: bool = False
    looked_up: bool = False
    journaled: str | None = None
    revision: int = 0
    refusal: DittoError | None = None


class Desk:
    """Owns the record. Commands take effect one at a time, in the order in which they arrived."""

    def __init__(self) -> None:
        self._id, self._pin, self._max_turns = "", "", 0
        self.restored = False
        self.record = Record()
        self.inbox: list[Envelope] = []
        self.error: Fault | None = None
        self.holding = False
        """While work is done and its view delivered, commands wait, so that no result goes unreported."""
        self.spoiled = False
        """Temporal repeats an accepted update's refusal for as long as the run lasts, so this run should end."""
        self._rejected: tuple[Rejection, ...] = ()
        for name in _COMMANDS:
            self._listen(name)

    def start(self, id: str, pin: str, max_turns: int, carried: Carried) -> None:
        """Take over from the previous run. Temporal has kept the signals that came before this."""
        self._id, self._pin, self._max_turns = id, pin, max_turns
        self.restored, self.record = carried.record is not None, carried.record or Record()
        self.inbox = [Envelope(name, _COMMANDS[name](**command)) for name, command in carried.signals]
        self.error, self._rejected = carried.error, carried.rejected
        self.admit()
        workflow.set_query_handler(STATE, self.state)
        workflow.set_dynamic_signal_handler(self._on_signal)

    def state(self, *_: Any) -> State:
        record = self.record
        return State(
            id=self._id,
            status=record.stage if self.restored else "opening",
            reason=record.reason,
            revision=record.revision,
            view=record.view,
            files=record.files,
            memory_revision=record.memory_revision,
            turns=record.turn_count,
            model_calls=record.model_calls,
            scripted=record.scripted,
            error=self.error,
            queued=len(self.inbox),
            rejected=self._rejected,
        )

    def carried(self) -> Carried:
        return Carried(
            record=self.record if self.restored else None,
            signals=tuple((each.name, each.command.model_dump()) for each in self.inbox),
            rejected=self._rejected,
            error=self.error,
        )

    def admit(self) -> None:
        """Apply or refuse the queued commands, up to the first that needs Memory's journal."""
        while self.inbox and self._can_decide(self.inbox[0]):
            envelope = self.inbox.pop(0)
            try:
                record = self._applied(envelope)
            except DittoError as refusal:
                self._refuse(envelope, refusal)
            else:
                self.record, self.error, envelope.revision = record, None, record.revision

    def fail(self, error: DittoError) -> None:
        """Show why work has stopped. Unchecked updates hear of it, and signals stay, as nobody would resend them."""
        self.error = Fault(code=error.code, message=error.message)
        for envelope in [each for each in self.inbox if each.is_update]:
            self.inbox.remove(envelope)
            self._refuse(envelope, error)

    def _can_decide(self, envelope: Envelope) -> bool:
        unknown = protocol.needs_journal(self.record, envelope.command) and not envelope.looked_up
        return self.restored and not self.holding and not unknown

    def _applied(self, envelope: Envelope) -> Record:
        record, command = self.record, envelope.command
        if isinstance(command, Cancel):
            text = say("cancelled", record.language)
            verdict = Verdict(stage="cancelled", reason="CALLER_CANCELLED", text=text)
            revision = record.revision if command.revision is None else command.revision
            return protocol.decide(record, self._id, revision, verdict, None)
        return protocol.apply(
            record, command, max_turns=self._max_turns, now=workflow.now(), journaled=envelope.journaled
        )

    def _open(self, name: str, args: Sequence[Any], *, is_update: bool) -> Envelope:
        """Make every check that can be made on arrival, changing nothing."""
        if len(args) > 1 or not all(isinstance(arg, dict) for arg in args):
            raise DittoError("INVALID_INPUT", f"{name} takes one JSON object.")
        try:
            command = _COMMANDS[name].model_validate(args[0] if args else {})
        except ValidationError as error:
            raise DittoError("INVALID_INPUT", DittoError.of(error).message[:500]) from None
        if self._pin and command.pin not in (None, self._pin):
            raise conflict(self._id)
        if len(self.inbox) >= _MAX_QUEUED and not isinstance(command, Resume):
            raise DittoError("BUSY", f"{_MAX_QUEUED} commands are waiting already. Send this one later.")
        envelope = Envelope(name, command, is_update)
        if self.restored and not self.inbox and not protocol.needs_journal(self.record, command):
            self._applied(envelope)
        return envelope

    def _enqueue(self, envelope: Envelope) -> None:
        self.inbox.append(envelope)
        self.admit()
        if self.inbox:
            self.error = None  # Checking it needs the Loop, which thus tries again.

    def _listen(self, name: str) -> None:
        # With a fixed signature, a wrong number of arguments would block the workflow.
        def validate(*args: Any) -> None:
            self._open(name, args, is_update=True)

        async def update(*args: Any) -> State:
            if not self._pin:
                await workflow.wait_condition(lambda: bool(self._pin))
            try:
                envelope = self._open(name, args, is_update=True)
            except DittoError:
                self.spoiled = True
                raise
            command = envelope.command
            if isinstance(command, Resume):
                self.error = None
                await workflow.wait_condition(lambda: self.error is not None or self._is_open(command))
                revision = self.record.revision if command.revision is None else command.revision
            else:
                self._enqueue(envelope)
                await workflow.wait_condition(lambda: envelope not in self.inbox)
                if envelope.refusal is not None:
                    raise envelope.refusal
                revision = envelope.revision
            if command.wait:
                await workflow.wait_condition(
                    lambda: self.record.finished or self.record.revision > revision or self.error is not None
                )
            return self.state()

        workflow.set_update_handler(name, update, validator=validate)

    def _is_open(self, command: Resume) -> bool:
        """Without a revision, `resume` waits for whatever signals came before it."""
        return self.restored and (command.revision is not None or not command.wait or not self.inbox)

    def _on_signal(self, name: str, args: Sequence[RawValue]) -> None:
        # Raw, since Temporal would drop without a trace a signal that it cannot decode or has no handler for.
        values: list[Any] = []
        try:
            if name not in _COMMANDS:
                raise DittoError("INVALID_INPUT", f"The signals are {', '.join(_COMMANDS)}.")
            try:
                values = [workflow.payload_converter().from_payload(arg.payload) for arg in args]
            except Exception:
                raise DittoError("INVALID_INPUT", f"The argument of {name} is not JSON.") from None
            envelope = self._open(name, values, is_update=False)
        except DittoError as refusal:
            self._reject(name, values[0] if values else None, refusal)
            return
        if isinstance(envelope.command, Resume):
            self.error = None
        else:
            self._enqueue(envelope)

    def _refuse(self, envelope: Envelope, refusal: DittoError) -> None:
        if envelope.is_update:
            envelope.refusal, self.spoiled = refusal, True
        else:
            self._reject(envelope.name, dict(envelope.command), refusal)

    def _reject(self, name: str, payload: object, refusal: DittoError) -> None:
        id = payload.get("message_id") if isinstance(payload, dict) else None
        rejection = Rejection(
            signal=name[:80],
            message_id=id[:80] if isinstance(id, str) else None,
            code=refusal.code,
            message=refusal.message,
        )
        self._rejected = (*self._rejected, rejection)[-_REJECTIONS_KEPT:]


def conflict(id: str) -> DittoError:
    return DittoError(
        "TASK_CONFLICT",
        f"Conversation {id} was opened with another application, mode or source. Repeat those, or use a new ID.",
    )
