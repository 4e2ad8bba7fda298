"""Carries out what the receipt protocol decides: claims, sends, recovers and stores."""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass

from pydantic import JsonValue

from ditto_runtime import (
    Absent,
    Applied,
    DittoError,
    Signoff,
    Tool,
    ToolContext,
    ToolError,
    ToolOutput,
    digest,
)
from ditto_runtime._internal import Step, json_text, whole_numbers

from .._attempts import Attempt
from .._background import Background
from ..stores._leases import POLL_SECONDS, RENEW_SECONDS, keep_renewing
from ..stores._receipt import UNDO, Receipt, Settled
from ..stores._receipts import Receipts
from ._keys import idempotency_key, shared_key
from ._protocol import (
    FORKED,
    Adopt,
    Answer,
    Conflict,
    Invert,
    Recover,
    Send,
    Wait,
    find_place,
    keys_to_read,
    next_action,
    repeats_earlier_work,
)
from ._running import bounded, says_nothing_changed

_GRACE_SECONDS = 3
"""How long a cancelled effect may go on, since one that finishes leaves nothing unknown."""
PATIENT_POLLS = 50
"""How long a broken call is left to its own step's retry, or to its function that is still running."""
_STORE_AGAIN_SECONDS = 1
_STORE_SECONDS = 30
"""The least that a result waits for a store, however short the worker's `outage_seconds` are."""
_ARGUMENT_CHARACTERS = 500

_ABSENT = Settled(output=ToolOutput.error("Its reconciler found that this did not happen."), code="ABSENT")

_log = logging.getLogger("ditto.tools")


class OutcomeUnknown(Exception):
    """The effect may or may not have happened."""


@dataclass
class Effect:
    """One step's attempt at one effect. `key` is the receipt that it ended up with."""

    receipts: Receipts
    step: Step
    attempt: Attempt
    background: Background
    tool: Tool
    arguments: JsonValue
    context: ToolContext
    admit: Callable[[bool], Awaitable[JsonValue]]
    """Runs the gates, told whether the call repeats earlier work, and gives the arguments to send."""
    keep: Callable[[object, JsonValue], Awaitable[Settled]]
    """Turns what a tool returned for the given arguments into what a receipt can hold."""
    transcript: str = ""
    gated: bool = False
    """There are gates, and the task may be ended while one is thinking."""
    drain_seconds: float | None = None
    on_unknown: Callable[[str], None] = lambda key: None
    """Given the key of a receipt that this attempt may have left unknown."""
    finish_undo: Callable[[Receipt], Awaitable[object]] | None = None
    """Recovers the undo of a receipt that this call meets. Without it, the call's outcome is unknown."""
    approvals: Callable[[], tuple[Signoff, ...]] = tuple
    """Gives the answers that `admit` has read."""
    takes_turns: bool = True
    """If False, equal calls of one transcript can be claimed side by side."""
    inherited: Callable[[Receipt], Awaitable[Receipt | None]] | None = None
    """In a fork, gives the parent's receipt that answers a call which would otherwise be sent."""
    key: str | None = None
    reused: bool = False
    stored: Receipt | None = None
    """Set if this attempt sent the effect, and gave its result."""
    _polls: int = 0
    _has_paused: bool = False

    async def perform(self, wanted: Receipt | None = None) -> Settled:
        """Send the effect, or find out how it went. Raises `ToolError` if it was refused, or `OutcomeUnknown`.

        `wanted` is for a caller that names its receipt by something other than a step.
        """
        wanted, related = wanted or self._wanted(), list[Receipt]()
        with self._reporting():
            # An action gives None if it has lost a compare-and-set or has only waited. Receipts are then read again.
            while True:
                keys = keys_to_read(wanted, related)
                related = await self.receipts._related(wanted, keys)
                if related:  # There may be a lease to wait for, or a target to ask.
                    self.attempt.require_activity()
                if keys_to_read(wanted, related) != keys:
                    continue
                try:
                    if (result := await self._act(wanted, related)) is not None:
                        return result
                except (ToolError, OutcomeUnknown) as error:
                    if wanted.key.startswith("@") or await self._record_unsent(wanted, related, error):
                        raise

    async def find_out(self, receipt: Receipt, *, may_resend: bool) -> None:
        """Give an unknown receipt a result, or raise `OutcomeUnknown`. If the target lacks it, it is not sent."""
        with self._reporting():
            related = await self.receipts._related(receipt, [receipt.key])
            await self._recover(receipt, related, is_wanted=False, may_resend=may_resend)

    @contextmanager
    def _reporting(self) -> Iterator[None]:
        try:
            yield
        except (OutcomeUnknown, DittoError, asyncio.CancelledError):
            if self.key is not None:
                self.on_unknown(self.key)
            raise

    def _wanted(self) -> Receipt:
        business = self.tool.business_key(self.arguments)
        return Receipt(
            key=f"{self.step.task}/{self.step.path}" if business is None else shared_key(self.tool, business),
            task=self.step.task,
            step=self.step.path,
            tool=self.tool.name,
            effect=self.tool.effect,
            arguments_digest=digest(whole_numbers(self.tool._canonical_arguments(self.arguments))),
            arguments=self.arguments,
            state="claimed",
            transcript=self.transcript,
        )

    async def _act(self, wanted: Receipt, related: list[Receipt]) -> Settled | None:
        self.key = None
        match next_action(wanted, related, patient=self._polls < PATIENT_POLLS):
            case Send(key, failed):
                if self.inherited and (theirs := await self.inherited(wanted)):
                    self.key, self.reused = theirs.key, theirs.state == "done"
                    if theirs.result is None or theirs.state == "undoing":
                        raise self._barred_by(theirs)
                    return theirs.result.model_copy(update={"gate": None})
                admitted = await self._admit(await self._repeats(wanted, related))
                return await self._send(
                    wanted.model_copy(update={"key": key, "arguments": admitted}), failed, related
                )
            case Answer() as answer:
                return await self._answer(answer, wanted)
            case Recover(receipt) if self.inherited and receipt.task != self.step.task:
                raise self._barred_by(receipt)  # A business key leads here. A fork resends only its own.
            case Recover(receipt) if not self._has_paused and self._should_pause(receipt):
                self._has_paused = True
                await asyncio.sleep(2 * RENEW_SECONDS)
            case Recover(receipt):
                await self._recover(receipt, related)
            case Wait(receipt):
                self._polls += receipt.state != "claimed"
                await self._wait()
            case Adopt(receipt):
                await self.receipts._mark_unknown(receipt, _why_unknown(receipt))
            case Conflict(receipt):
                raise _conflict(receipt, wanted)
            case Invert(receipt):
                await self._await_undo(receipt)
        return None

    def _barred_by(self, theirs: Receipt) -> OutcomeUnknown:
        self.key = theirs.key
        return OutcomeUnknown(f"The task {theirs.task} made an equal call, which has no result.")

    def _should_pause(self, receipt: Receipt) -> bool:
        """After an outage, a holder that lives needs a moment to renew its lease."""
        return self.attempt.wait is not None

    async def _wait(self) -> None:
        await asyncio.sleep(POLL_SECONDS)

    async def _await_undo(self, receipt: Receipt) -> None:
        self.key = UNDO + receipt.key
        undo = await self.receipts.get(self.key)
        if undo is None or undo.state != "unknown":
            await asyncio.sleep(POLL_SECONDS)
            return
        if self.finish_undo is not None and receipt.tool == self.tool.name:
            with suppress(OutcomeUnknown):
                await self.finish_undo(receipt)
                return
        raise OutcomeUnknown(f"It was applied, and its undo has no result. {_why_unknown(undo)}")

    async def _repeats(self, wanted: Receipt, related: list[Receipt]) -> bool:
        """Whether a person must be asked first. An equal call that is unknown in the tree or a fork blocks this one."""
        step = self.step
        if self.tool._starts_task:  # The child asks, if it comes to repeat an effect.
            return False
        if repeats_earlier_work(wanted, related, step.revises):
            return True
        if await self.receipts._sent_by(step.revised_tasks, wanted, step.ancestors):
            return True
        doubted = await self.receipts._doubted_in_tree((*step.ancestors, step.task)[0], wanted)
        for receipt in doubted:
            if receipt.state != "done":
                raise self._barred_by(receipt)
        return bool(doubted)

    async def _record_unsent(self, wanted: Receipt, related: list[Receipt], error: Exception) -> bool:
        """Before the caller hears that this step sent nothing, make sure that no earlier attempt still can."""
        key, own = find_place(wanted, related)
        if self.key == key or (own is not None and own.state != "failed"):
            return True
        if not isinstance(error, ToolError):
            error = ToolError(f"An equal call's outcome was unknown. {error}", code="OUTCOME_UNKNOWN")
        return await self.receipts._record_unsent(
            wanted.model_copy(update={"key": key}), own, await self.keep(error, None)
        )

    async def _admit(self, repeats: bool) -> JsonValue:
        admitted = await self.admit(repeats)
        if self.tool.business_key(admitted) != self.tool.business_key(self.arguments):
            raise ToolError("A gate changed the call's business key, so it was not sent.", kind="Permission")
        return admitted

    async def _answer(self, answer: Answer, wanted: Receipt) -> Settled | None:
        receipt = answer.receipt
        ours = receipt.task == self.step.task
        is_news = ours and receipt.doubted and receipt.state == "done"
        if is_news or (answer.reused and wanted.transcript not in receipt.answered):
            await self.attempt.confirm()  # What an attempt that timed out returns reaches nobody.
            if not await self.receipts._hand_over(receipt, wanted, reused=answer.reused):
                return None
        self.key, self.reused = receipt.key, answer.reused
        if ours and receipt.step == self.step.path:
            return answer.result
        return answer.result.model_copy(update={"gate": None})

    async def _recover(
        self, receipt: Receipt, related: list[Receipt], *, is_wanted: bool = True, may_resend: bool = True
    ) -> None:
        """Deal with an effect that was started and has no result. If it gets one, the protocol answers with it."""
        self._address(receipt)
        # If the tool's effect has been declared anew since then, the two declarations must agree.
        effect = self.tool.effect if self.tool.effect == receipt.effect and not receipt.running else "once"
        note = _why_unknown(receipt)
        try:
            found = None
            if effect == "reconcilable":
                found = await bounded(
                    lambda: self.tool.reconcile(receipt.arguments, self.context), self._timeout
                )
            if isinstance(found, Applied):
                result = await self.keep(found.result, receipt.arguments)
                if result.code:  # Stored, it would mean that nothing changed.
                    raise ToolError("Its reconciler found it applied, but gave an error as its result.")
                await self.receipts._settle(receipt, result)
                return
            is_absent = isinstance(found, Absent) and found.resend
            if is_absent and not is_wanted:
                await self.receipts._settle_absent(receipt, _ABSENT)
                return
            if is_absent or (effect == "idempotent" and may_resend):
                # A resend repeats the first request exactly, whatever a gate would change.
                if await self.admit(False) != receipt.arguments and any(a.edited for a in self.approvals()):
                    raise ToolError("A resend must repeat the first request, so the edited one was not sent.")
                await self._send(receipt, receipt, related)
                return
            if isinstance(found, Absent):
                note = "The target does not have it yet, but the first request may still land."
            elif found is not None:
                note = (
                    f"Its reconciler returned a {type(found).__name__}, not Applied(...), Absent() or None."
                )
        except ToolError as error:  # A refusal now says nothing about the earlier attempt.
            note = error.message
        if (doubted := await self.receipts._mark_unknown(receipt, note)) is None:
            return
        raise OutcomeUnknown(doubted.note)

    async def _send(self, claim: Receipt, seen: Receipt | None, related: list[Receipt]) -> Settled | None:
        # After the receipt was read and before it is claimed: whatever a newer attempt does next fails the claim.
        if self.gated or related or not self.attempt.is_new():
            await self.attempt.confirm()
        settled = await self.attempt.finish(self._claim_and_call(claim, seen, related), self.drain_seconds)
        # If an equal call has been told `unknown` meanwhile, the protocol hands the result over.
        if settled is None or (settled.doubted and settled.state == "done"):
            return None
        self.stored = settled
        return settled.result

    async def _claim_and_call(
        self, claim: Receipt, seen: Receipt | None, related: list[Receipt]
    ) -> Receipt | None:
        approvals = dict.fromkeys((*(seen.approvals if seen else ()), *self.approvals()))
        claim = claim.model_copy(update={"approvals": tuple(approvals)})
        if (held := await self.receipts._claim(claim, seen, related, takes_turns=self.takes_turns)) is None:
            return None
        again = seen is not None and seen.state == "unknown"
        self._address(held)
        lease = asyncio.create_task(keep_renewing(lambda: self.receipts._renew(held)))
        try:
            storing = self.background.start(self._store(held, await self._call(held, again), again))
            # The node may give up or be cancelled. The result is still stored, for a re-run to find.
            deadline = time.time() + max(self.attempt.limits.outage_seconds, _STORE_SECONDS)
            while not (await asyncio.wait([storing], timeout=_STORE_AGAIN_SECONDS))[0]:
                if (wait := self.attempt.wait) and time.time() > deadline:
                    raise DittoError(wait.code, wait.message)
            return storing.result()
        finally:
            lease.cancel()

    async def _call(self, held: Receipt, again: bool) -> object:
        """Give what the tool returned, or its refusal. Anything else leaves the receipt unknown."""
        retry = self.tool.effect != "once" and self.attempt.may_retry(self.tool.attempts)
        overruns: list[object] = []

        async def mark_unknown(note: str, *, reported: bool) -> None:
            with suppress(DittoError):  # The lease would run out anyway.
                await self.receipts._mark_unknown(held, note, reported=reported, running=bool(overruns))

        try:
            return await bounded(
                lambda: self.tool.call(held.arguments, self.context),
                self._timeout,
                grace=_GRACE_SECONDS,
                before_retry=retry,
                overrun=lambda work: overruns.append(self.background.start(self._outlast(held, work, again))),
            )
        except ToolError as error:
            if says_nothing_changed(error):
                return error
            retry = retry and not overruns
            await self.receipts._mark_unknown(held, error.message, reported=not retry, running=bool(overruns))
            if retry:
                raise DittoError(error.code, error.message[:2000], retryable=True) from None
            raise OutcomeUnknown(error.message) from None
        except DittoError as error:
            await mark_unknown(error.message, reported=error.non_retryable)
            raise
        except asyncio.CancelledError:
            await mark_unknown("The call was cancelled.", reported=self.attempt.is_unwanted())
            raise

    async def _outlast(self, held: Receipt, work: Awaitable[object], again: bool) -> None:
        """Keep the lease of a function that cannot be stopped, so that none runs beside it, and store its result."""
        lease = asyncio.create_task(keep_renewing(lambda: self.receipts._renew(held)))
        try:
            with suppress(ToolError, DittoError, OutcomeUnknown):
                await self._store(held, await work, again)
        finally:
            lease.cancel()

    async def _store(self, held: Receipt, returned: object, again: bool) -> Receipt:
        """Store the result. It exists only here, so an outage is waited out and not left to a retry."""
        while True:
            try:
                result = await self.keep(returned, held.arguments)
                if again and result.code:
                    raise ToolError(f"It was sent again and refused: {result.output.text_content()[:500]}")
                settled = await self.receipts._settle(held, result)
                break
            except ToolError as error:
                await self.receipts._mark_unknown(held, error.message)
                raise OutcomeUnknown(error.message) from None
            except DittoError as error:
                if error.non_retryable:
                    raise
                self.attempt.fail(error)
                await asyncio.sleep(_STORE_AGAIN_SECONDS)
        if settled is None:
            _log.warning("A late result of %s was dropped: its receipt had moved on.", self.tool.name)
            raise DittoError(
                "RECEIPT_SUPERSEDED", f"A newer attempt has taken over {held.key}.", retryable=True
            )
        return settled

    @property
    def _timeout(self) -> float:
        return self.attempt.timeout(self.tool.timeout)

    def _address(self, receipt: Receipt) -> None:
        self.key = receipt.key
        self.context.idempotency_key = idempotency_key(self.step.tenant, receipt.key)
        self.context.fencing_token = receipt.fence


def _conflict(receipt: Receipt, wanted: Receipt) -> Exception:
    message = f"Receipt {receipt.key} is for a call to {receipt.tool} with other arguments, so this one was not sent."
    if receipt.key.startswith("@"):
        return ToolError(message, code="RECEIPT_CONFLICT")
    if FORKED in wanted.transcript:  # The outcome before it has changed, so this may well be meant.
        earlier = json_text(receipt.arguments)[:_ARGUMENT_CHARACTERS]
        return ToolError(
            f"Not sent. An earlier run of this task already called {receipt.tool} at this point, with {earlier}. "
            "If this call is needed as well, make it again.",
            code="RECEIPT_CONFLICT",
        )
    return DittoError("RECEIPT_CONFLICT", f"{message} Use a new task ID or a new key.")


def _why_unknown(receipt: Receipt) -> str:
    return receipt.note or "The worker stopped before it stored a result."
