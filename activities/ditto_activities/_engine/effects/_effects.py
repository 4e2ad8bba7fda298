"""The receipt protocol, which keeps an effect from happening twice."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from pydantic import JsonValue

from ditto_runtime import Absent, Applied, DittoError, Tool, ToolContext, ToolError, digest
from ditto_runtime._nodes import Step

from ..stores._receipts import LEASE_SECONDS, Receipt, Receipts, Settled
from ._attempts import Attempt
from ._running import bounded, says_nothing_changed

_GRACE_SECONDS = 3
"""How long a cancelled effect may go on, since one that finishes leaves nothing unknown."""
_RENEW_SECONDS = LEASE_SECONDS / 4
_POLL_SECONDS = 0.2
_POLLS_FOR_OWNER = 50
"""How long another step's broken call is left to that step's own retry."""
_SETTLE_ATTEMPTS = 30
_BUSINESS_KEY_CHARACTERS = 200

_log = logging.getLogger("ditto.tools")


class OutcomeUnknown(Exception):
    """The effect may or may not have happened."""


@dataclass
class Effect:
    """One step's attempt at one effect. `key` is the receipt that it ended up with."""

    receipts: Receipts
    step: Step
    attempt: Attempt
    tool: Tool
    arguments: JsonValue
    context: ToolContext
    admit: Callable[[], Awaitable[JsonValue]]
    """Runs the gates, and gives the arguments to send."""
    keep: Callable[[object], Awaitable[Settled]]
    """Turns what a tool returned into what a receipt can hold."""
    gated: bool = False
    """There are gates, and the task may be ended while one is thinking."""
    key: str | None = None

    async def perform(self) -> Settled:
        """Send the effect, or find out how it went. Raises `ToolError` if it was refused, or `OutcomeUnknown`."""
        business = self.tool.business_key(self.arguments)
        wanted = Receipt(
            key=f"{self.step.task}/{self.step.path}"
            if business is None
            else _shared_key(self.tool, business),
            task=self.step.task,
            step=self.step.path,
            tool=self.tool.name,
            effect=self.tool.effect,
            arguments_digest=digest(_whole_numbers(self.tool._essence(self.arguments))),
            arguments=self.arguments,
            state="claimed",
        )
        try:
            return await self._decide(wanted)
        except (ToolError, OutcomeUnknown) as error:
            if business is None and self.key != wanted.key:
                blocked = ToolError(f"An equal call's outcome was unknown. {error}", code="OUTCOME_UNKNOWN")
                told = await self.keep(error if isinstance(error, ToolError) else blocked)
                await self.receipts._withhold(wanted, told)
            raise

    async def _decide(self, wanted: Receipt) -> Settled:
        """Any lost compare-and-set starts the decision again."""
        patience = _POLLS_FOR_OWNER
        while True:
            related = await self.receipts._related(wanted)
            receipt = _choose(wanted, related)
            result: Settled | None = None
            if receipt is None or (receipt.state == "failed" and not _superseded(receipt, related)):
                result = await self._send(wanted, receipt, alone=not related)
            elif receipt.result is not None:
                result = await self._deliver(receipt, receipt.result)
            elif receipt.state == "claimed":  # Another attempt will settle it, or its lease will run out.
                await asyncio.sleep(_POLL_SECONDS)
            elif _concerns(receipt, wanted):
                result = await self._recover(receipt)
            elif patience := max(patience - 1, 0):
                await asyncio.sleep(_POLL_SECONDS)
            else:  # Its step was given up, so this call may be the same intent.
                await self.receipts._doubt(receipt, _why_unknown(receipt))
            if result is not None:
                return result

    async def _recover(self, receipt: Receipt) -> Settled | None:
        """Deal with an effect that was started and has no result."""
        self._address(receipt)
        # If the tool's effect has been declared anew since then, the two declarations must agree.
        effect = self.tool.effect if self.tool.effect == receipt.effect else "once"
        note = _why_unknown(receipt)
        try:
            found = None
            if effect == "reconcilable":
                found = await bounded(
                    lambda: self.tool.reconcile(receipt.arguments, self.context), self.tool.timeout
                )
            if isinstance(found, Applied):
                result = await self.keep(found.result)
                settled = await self.receipts._settle(receipt, result)
                return await self._deliver(settled, result) if settled else None
            if effect == "idempotent" or (isinstance(found, Absent) and found.resend):
                return await self._send(receipt, receipt)
            if isinstance(found, Absent):
                note = "The target does not have it yet, but the first request may still land."
            elif found is not None:
                note = (
                    f"Its reconciler returned a {type(found).__name__}, not Applied(...), Absent() or None."
                )
        except ToolError as error:  # A refusal now says nothing about the earlier attempt.
            note = error.message
        if (doubted := await self.receipts._doubt(receipt, note)) is None:
            return None
        raise OutcomeUnknown(doubted.note)

    async def _send(self, wanted: Receipt, seen: Receipt | None, *, alone: bool = False) -> Settled | None:
        """Claim and send. `alone` means that no attempt at this call, or at an equal one, has left a receipt."""
        again = seen is not None and seen.state == "unknown"
        admitted = await self.admit()
        if not again:  # A resend repeats the first request exactly.
            if self.tool.business_key(admitted) != self.tool.business_key(self.arguments):
                raise ToolError(
                    "A gate changed the call's business key, so it was not sent.", kind="Permission"
                )
            wanted = wanted.model_copy(update={"arguments": admitted})
        # After the receipt was read and before it is claimed: whatever a newer attempt does next fails the claim.
        if self.gated or not (alone and self.attempt.is_new()):
            await self.attempt.confirm()
        held = await self.receipts._claim(wanted, seen)
        if held is None:
            return None
        self._address(held)
        renewing = asyncio.create_task(self._renew(held))
        try:
            return await self._call(held, again)
        finally:
            renewing.cancel()

    async def _call(self, held: Receipt, again: bool) -> Settled:
        try:
            returned: object = await bounded(
                lambda: self.tool.call(held.arguments, self.context), self.tool.timeout, grace=_GRACE_SECONDS
            )
        except ToolError as error:
            if not says_nothing_changed(error):
                retry = self.tool.effect != "once" and self.attempt.number < self.tool.attempts
                await self.receipts._doubt(held, error.message, told=not retry)
                if retry:
                    raise DittoError(error.code, error.message[:2000], retryable=True) from None
                raise OutcomeUnknown(error.message) from None
            returned = error
        except DittoError as error:
            with suppress(DittoError):  # The lease would run out anyway.
                await self.receipts._doubt(held, error.message, told=error.non_retryable)
            raise
        except asyncio.CancelledError:
            with suppress(DittoError):
                await self.receipts._doubt(held, "The call was cancelled.", told=self.attempt.is_unwanted())
            raise
        return await asyncio.shield(self._settle(held, returned, again))

    async def _settle(self, held: Receipt, returned: object, again: bool) -> Settled:
        """Store the result. It exists only here, so an outage is waited out and not left to a retry."""
        for attempts_left in reversed(range(_SETTLE_ATTEMPTS)):
            try:
                result = await self.keep(returned)
                if again and result.code:
                    raise ToolError(f"It was sent again and refused: {result.output.text_content()[:500]}")
                settled = await self.receipts._settle(held, result)
                break
            except ToolError as error:
                await self.receipts._doubt(held, error.message)
                raise OutcomeUnknown(error.message) from None
            except DittoError as error:
                if error.non_retryable or not attempts_left:
                    raise
                await asyncio.sleep(1)
        if settled is None:
            _log.warning("A late result of %s was dropped: its receipt had moved on.", self.tool.name)
            raise DittoError(
                "RECEIPT_SUPERSEDED", f"A newer attempt has taken over {held.key}.", retryable=True
            )
        return await self._deliver(settled, result)

    async def _deliver(self, receipt: Receipt, result: Settled) -> Settled:
        self.key = receipt.key
        ours = receipt.task == self.step.task
        if ours and receipt.doubted and receipt.state == "done":
            await self.attempt.confirm()  # What an attempt that timed out returns reaches nobody.
            await self.receipts._hand_over(receipt, self.step.path)
        return result if ours and receipt.step == self.step.path else result.model_copy(update={"gate": None})

    async def _renew(self, held: Receipt) -> None:
        while True:
            await asyncio.sleep(_RENEW_SECONDS)
            with suppress(DittoError):
                await self.receipts._renew(held)

    def _address(self, receipt: Receipt) -> None:
        self.key = receipt.key
        self.context.idempotency_key = idempotency_key(self.step.tenant, receipt.key)
        self.context.fencing_token = receipt.fence


def idempotency_key(tenant: str, receipt_key: str) -> str:
    return digest([tenant, receipt_key])[:32]


def _shared_key(tool: Tool, business: str) -> str:
    """Name a business key's receipt. A model may have written the key, so an awkward one is hashed."""
    text = str(business)
    plain = len(text) <= _BUSINESS_KEY_CHARACTERS and text.isprintable()
    return f"@{tool.name}/{text}" if plain else f"@{tool.name}:{digest(text)}"


def _choose(wanted: Receipt, related: list[Receipt]) -> Receipt | None:
    """Pick the step's own receipt, or else an equal call's that is open or whose outcome nobody has been told."""
    own = next((receipt for receipt in related if receipt.key == wanted.key), None)
    if own is not None and own.state != "failed":
        if (own.tool, own.arguments_digest) == (wanted.tool, wanted.arguments_digest):
            return own
        message = (
            f"Receipt {own.key} is for a call to {own.tool} with other arguments, so this one was not sent."
        )
        if own.key.startswith("@"):
            raise ToolError(message, code="RECEIPT_CONFLICT")
        raise DittoError("RECEIPT_CONFLICT", f"{message} Use a new task ID or a new key.")
    untold = [receipt for receipt in related if receipt.state != "failed" and _concerns(receipt, wanted)]
    return next(iter(untold or [receipt for receipt in related if receipt.result is None]), own)


def _concerns(receipt: Receipt, wanted: Receipt) -> bool:
    """Whether the receipt's outcome is the answer to the wanted call."""
    return receipt.key == wanted.key or receipt.step == wanted.step or receipt.doubted


def _superseded(failed: Receipt, related: list[Receipt]) -> bool:
    """Whether the task went on to make the failed call again under another key."""
    return any(
        other.state != "failed" and other.created_at >= failed.created_at
        for other in related
        if other.arguments_digest == failed.arguments_digest
    )


def _why_unknown(receipt: Receipt) -> str:
    return receipt.note or "The worker stopped before it stored a result."


def _whole_numbers(value: Any) -> Any:
    """Write 1.0 as 1, since JSON Schema takes them for the same number."""
    if isinstance(value, dict):
        return {key: _whole_numbers(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_whole_numbers(item) for item in value]
    return int(value) if isinstance(value, float) and value.is_integer() else value
