"""The receipt protocol, which keeps an effect from happening twice."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass

from pydantic import JsonValue
from temporalio import activity

from ditto_runtime import Absent, Applied, DittoError, Tool, ToolContext, ToolError, digest
from ditto_runtime._nodes import Step

from .._stores._receipts import LEASE_SECONDS, Receipt, Receipts, Settled
from ._running import bounded, says_nothing_changed

_GRACE_SECONDS = 3
"""How long a cancelled effect may go on, since one that finishes leaves nothing unknown."""
_SETTLE_ATTEMPTS = 30


class OutcomeUnknown(Exception):
    """The effect may or may not have happened."""


@dataclass
class Effect:
    """One step's attempt at one effect. `key` is the receipt that it ended up with."""

    receipts: Receipts
    step: Step
    tool: Tool
    arguments: JsonValue
    context: ToolContext
    admit: Callable[[], Awaitable[JsonValue]]
    """Runs the gates, and gives the arguments to send."""
    keep: Callable[[object], Awaitable[Settled]]
    """Turns what a tool returned into what a receipt can hold."""
    key: str | None = None

    async def perform(self) -> Settled:
        """Send the effect, or find out how it went. Any lost compare-and-set starts the decision again."""
        business = self.tool.business_key(self.arguments)
        wanted = Receipt(
            key=f"{self.step.task}/{self.step.path}" if business is None else f"@{self.tool.name}/{business}",
            task=self.step.task,
            step=self.step.path,
            tool=self.tool.name,
            effect=self.tool.effect,
            arguments_digest=digest(self.tool._essence(self.arguments)),
            arguments=self.arguments,
            state="claimed",
        )
        while True:
            related = await self.receipts._related(wanted)
            receipt = self._choose(wanted, related)
            result: Settled | None = None
            if receipt is None or (receipt.state == "failed" and not _superseded(receipt, related)):
                result = await self._send(wanted, receipt)
            elif receipt.result is not None:
                result = await self._deliver(receipt, receipt.result)
            elif receipt.state == "unknown":
                result = await self._recover(receipt)
            else:  # Another attempt is at work. It will settle, or its lease will run out.
                await asyncio.sleep(0.2)
            if result is not None:
                return result

    def _choose(self, wanted: Receipt, related: list[Receipt]) -> Receipt | None:
        """Pick the step's own receipt, or else an equal call's whose outcome nobody has been told."""
        own = next((receipt for receipt in related if receipt.key == wanted.key), None)
        if own is not None and own.state != "failed":
            if (own.tool, own.arguments_digest) == (wanted.tool, wanted.arguments_digest):
                return own
            message = f"Receipt {own.key} is for a call to {own.tool} with other arguments, so this one was not sent."
            if own.key.startswith("@"):
                raise ToolError(message, code="RECEIPT_CONFLICT")
            raise DittoError("RECEIPT_CONFLICT", f"{message} Use a new task ID or a new key.")
        untold = (
            receipt
            for receipt in related
            if receipt.state != "failed"
            and (receipt.doubted or receipt.state == "unknown" or receipt.step == wanted.step)
        )
        return next(untold, own)

    async def _recover(self, receipt: Receipt) -> Settled | None:
        """Deal with an effect that was started and has no result."""
        self._address(receipt)
        # If the tool's effect has been declared anew since then, the two declarations must agree.
        effect = self.tool.effect if self.tool.effect == receipt.effect else "once"
        note = receipt.note or "The worker stopped before the tool returned."
        try:
            found = None
            if effect == "reconcilable":
                found = await bounded(
                    lambda: self.tool.reconcile(receipt.arguments, self.context), self.tool.timeout
                )
            if isinstance(found, Applied):
                result = await self.keep(found.result)
                settled = await self.receipts._settle(receipt, result)
                return settled and await self._deliver(receipt, result)
            if effect == "idempotent" or (isinstance(found, Absent) and found.resend):
                return await self._send(receipt, receipt)
            if isinstance(found, Absent):
                note = "The target does not have it yet, but the first request may still land."
        except ToolError as error:  # A refusal now says nothing about the earlier attempt.
            note = error.message
        if await self.receipts._doubt(receipt, note) is None:
            return None
        raise OutcomeUnknown(note)

    async def _send(self, wanted: Receipt, seen: Receipt | None) -> Settled | None:
        again = seen is not None and seen.state == "unknown"
        admitted = await self.admit()
        if not again:  # A resend repeats the first request exactly.
            if self.tool.business_key(admitted) != self.tool.business_key(self.arguments):
                raise ToolError(
                    "A gate changed the call's business key, so it was not sent.", kind="Permission"
                )
            wanted = wanted.model_copy(update={"arguments": admitted})
        held = await self.receipts._claim(wanted, seen)
        if held is None:
            return None
        self._address(held)
        renewing = asyncio.create_task(self._renew(held))
        try:
            return await self._attempt(held, again)
        finally:
            renewing.cancel()

    async def _attempt(self, held: Receipt, again: bool) -> Settled:
        try:
            returned: object = await bounded(
                lambda: self.tool.call(held.arguments, self.context), self.tool.timeout, grace=_GRACE_SECONDS
            )
        except ToolError as error:
            if not says_nothing_changed(error):
                await self.receipts._doubt(held, error.message)
                if self.tool.effect != "once" and activity.info().attempt < self.tool.attempts:
                    raise DittoError(error.code, error.message, retryable=True) from None
                raise OutcomeUnknown(error.message) from None
            returned = error
        except (DittoError, asyncio.CancelledError) as error:
            with suppress(DittoError):  # The lease would run out anyway.
                await self.receipts._doubt(held, getattr(error, "message", "The call was cancelled."))
            raise
        return await asyncio.shield(self._settle(held, returned, again))

    async def _settle(self, held: Receipt, returned: object, again: bool) -> Settled:
        """Store the result. It exists only here, so an outage is waited out and not left to a retry."""
        for attempts_left in reversed(range(_SETTLE_ATTEMPTS)):
            try:
                result = await self.keep(returned)
                if again and result.code:
                    note = f"It was sent again and refused: {result.output.text_content()[:500]}"
                    await self.receipts._doubt(held, note)
                    raise OutcomeUnknown(note)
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
            raise DittoError(
                "RECEIPT_SUPERSEDED", f"A newer attempt has taken over {held.key}.", retryable=True
            )
        return await self._deliver(held, result)

    async def _deliver(self, seen: Receipt, result: Settled) -> Settled:
        self.key = seen.key
        if seen.task == self.step.task and (seen.doubted or seen.step != self.step.path):
            await self.receipts._hand_over(seen, self.step.path)
        return result

    async def _renew(self, held: Receipt) -> None:
        while True:
            await asyncio.sleep(LEASE_SECONDS / 4)
            with suppress(DittoError):
                await self.receipts._renew(held)

    def _address(self, receipt: Receipt) -> None:
        self.key = receipt.key
        self.context.idempotency_key = idempotency_key(self.step.tenant, receipt.key)
        self.context.fencing_token = receipt.fence


def idempotency_key(tenant: str, receipt_key: str) -> str:
    return digest([tenant, receipt_key])[:32]


def _superseded(failed: Receipt, related: list[Receipt]) -> bool:
    """Whether the task went on to make the failed call again under another key."""
    return any(
        other.state != "failed" and other.created_at >= failed.created_at
        for other in related
        if other.arguments_digest == failed.arguments_digest
    )
