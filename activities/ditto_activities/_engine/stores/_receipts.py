"""Receipts: what is known about each effect. Every change is one compare-and-set."""

import json
from collections.abc import Sequence
from typing import Literal

from pydantic import JsonValue

from ditto_runtime import DittoError, GateDecision, ToolOutput, Value

from ._database import Database, Row

LEASE_SECONDS = 6.0
_NOTE_CHARACTERS = 2000

_COLUMNS = "key, task, step, tool, effect, arguments_digest, arguments, state, doubted, fence, result, note, created_at"


class Settled(Value):
    """What a tool gave back. `code` is set for a failure."""

    output: ToolOutput
    code: str | None = None
    gate: GateDecision | None = None
    """What the gates said of the call that was sent."""
    by_operator: bool = False


class Receipt(Value):
    """One effect.

    `claimed` means that a live attempt holds it, `failed` that it changed nothing, and `unknown` that it was
    started and has no result.
    """

    key: str
    task: str
    step: str
    tool: str
    effect: str
    arguments_digest: str
    arguments: JsonValue
    state: Literal["claimed", "done", "failed", "unknown"]
    doubted: bool = False
    """A caller was told `unknown`, and none has been given the real outcome since."""
    fence: int = 0
    result: Settled | None = None
    note: str | None = None
    created_at: float = 0


class Receipts:
    """One tenant's receipts."""

    def __init__(self, database: Database, tenant: str) -> None:
        self._database = database
        self._tenant = tenant
        # An attempt whose lease has run out is as good as dead, though it may still settle.
        self._open = f"(state = 'unknown' OR (state = 'claimed' AND lease_until < {database.now}))"
        self._columns = _COLUMNS.replace("state", f"CASE WHEN {self._open} THEN 'unknown' ELSE state END")

    async def of_task(self, task_id: str) -> list[Receipt]:
        """List a task's receipts, oldest first."""
        return await self._select("task = ? AND fence > 0", [task_id])

    async def get(self, key: str) -> Receipt | None:
        return next(iter(await self._select("key = ?", [key])), None)

    async def resolve(
        self, key: str, *, applied: bool, result: str = "null", note: str | None = None
    ) -> Receipt:
        """Settle an unknown receipt with what an operator found at the target.

        `result` is the text, usually JSON, that the tool would have returned. An effect that was not applied
        may be sent again, so be sure that the first request can no longer land. An operator's own `result` can
        be corrected by resolving again.
        """
        if applied:
            settled = Settled(output=ToolOutput.text(_storable(result)), by_operator=True)
        else:
            absent = ToolOutput.error("An operator found that this did not happen.")
            settled = Settled(output=absent, code="ABSENT", by_operator=True)
        values = [settled.model_dump_json(exclude_defaults=True), _note(note or "Resolved by an operator.")]
        state = "done" if applied else "failed"
        changed = await self._update(
            f"state = '{state}', result = ?, note = ?, doubted = 1", values, key, self._open
        )
        if changed is not None:
            return changed
        if (receipt := await self.get(key)) is None:
            raise DittoError(
                "NOT_FOUND", f"There is no receipt {key}. `dittoctl receipts ID` lists a task's."
            )
        earlier = receipt.result
        if applied and receipt.state == "done" and earlier and earlier.by_operator and earlier != settled:
            return await self._update("result = ?, note = ?", values, key, "state = 'done'") or receipt
        raise DittoError(
            "NOT_UNKNOWN", f"Receipt {key} is {receipt.state}. Only an unknown one can be resolved."
        )

    async def _related(self, call: Receipt) -> list[Receipt]:
        """Find the receipt under a call's key, and those of equal calls in its task."""
        same_call = "task = ? AND tool = ? AND arguments_digest = ?"
        select = f"SELECT {self._columns} FROM receipts WHERE tenant = ? AND "
        rows = await self._database.fetch(
            f"{select} key = ? UNION {select} {same_call}",
            [self._tenant, call.key, self._tenant, call.task, call.tool, call.arguments_digest],
        )
        return sorted(map(_receipt, rows), key=lambda receipt: receipt.created_at)

    async def _claim(self, call: Receipt, seen: Receipt | None) -> Receipt | None:
        """Take the right to send an effect, unless its receipt has changed since it was `seen`."""
        now = self._database.now
        values = _describing(call)
        if seen is not None:
            return await self._update(
                "task = ?, step = ?, tool = ?, effect = ?, arguments_digest = ?, arguments = ?, state = 'claimed', "
                f"fence = fence + 1, lease_until = {now} + {LEASE_SECONDS}, result = NULL"
                + (", doubted = 0, note = NULL" if seen.state == "failed" else ""),
                values,
                seen.key,
                f"fence = {seen.fence} AND " + ("state = 'failed'" if seen.state == "failed" else self._open),
            )
        rows = await self._database.fetch(
            f"INSERT INTO receipts (tenant, {_COLUMNS}, lease_until) "
            f"VALUES (?, ?, ?, ?, ?, ?, ?, ?, 'claimed', 0, 1, NULL, NULL, {now}, {now} + {LEASE_SECONDS}) "
            f"ON CONFLICT DO NOTHING RETURNING {self._columns}",
            [self._tenant, call.key, *values],
        )
        return _receipt(rows[0]) if rows else None

    async def _withhold(self, call: Receipt, told: Settled) -> None:
        """Keep the place of a step that sent nothing, so that a re-run knows which equal calls came after it.

        Its fence is 0, which keeps it out of listings.
        """
        await self._database.fetch(
            f"INSERT INTO receipts (tenant, {_COLUMNS}, lease_until) "
            f"VALUES (?, ?, ?, ?, ?, ?, ?, ?, 'failed', 0, 0, ?, NULL, {self._database.now}, 0) ON CONFLICT DO NOTHING",
            [self._tenant, call.key, *_describing(call), told.model_dump_json(exclude_defaults=True)],
        )

    async def _renew(self, held: Receipt) -> None:
        lease = f"lease_until = {self._database.now} + {LEASE_SECONDS}"
        await self._update(lease, [], held.key, f"fence = {held.fence} AND state = 'claimed'")

    async def _settle(self, held: Receipt, result: Settled) -> Receipt | None:
        """Store a result. Success is news from any attempt, unless a newer one is running or has succeeded."""
        mine = f"fence = {held.fence} AND state IN ('claimed', 'unknown')"
        return await self._update(
            "state = ?, result = ?",
            ["failed" if result.code else "done", result.model_dump_json(exclude_defaults=True)],
            held.key,
            mine if result.code else f"(({mine}) OR state IN ('unknown', 'failed')) AND arguments_digest = ?",
            [] if result.code else [held.arguments_digest],
        )

    async def _doubt(self, seen: Receipt, note: str, *, told: bool = True) -> Receipt | None:
        """Record that an effect has no result. Only its holder may say so while its lease runs.

        `told` is false if its step will be tried again before any caller hears of this.
        """
        still = "state = 'claimed'" if seen.state == "claimed" else "1 = 0"
        where = f"fence = {seen.fence} AND ({still} OR {self._open})"
        changes = "state = 'unknown', note = ?" + (", doubted = 1" if told else "")
        return await self._update(changes, [_note(note)], seen.key, where)

    async def _hand_over(self, receipt: Receipt, step: str) -> None:
        """Record that `step` has been given the outcome, so that the next equal call is a new effect."""
        await self._update("step = ?, doubted = 0", [step], receipt.key, f"fence = {receipt.fence}")

    async def _select(self, where: str, params: Sequence[object]) -> list[Receipt]:
        sql = f"SELECT {self._columns} FROM receipts WHERE tenant = ? AND {where} ORDER BY created_at, key"
        return [_receipt(row) for row in await self._database.fetch(sql, [self._tenant, *params])]

    async def _update(
        self, changes: str, values: Sequence[object], key: str, where: str, params: Sequence[object] = ()
    ) -> Receipt | None:
        rows = await self._database.fetch(
            f"UPDATE receipts SET {changes} WHERE tenant = ? AND key = ? AND {where} RETURNING {self._columns}",
            [*values, self._tenant, key, *params],
        )
        return _receipt(rows[0]) if rows else None


def _describing(call: Receipt) -> list[object]:
    return [call.task, call.step, call.tool, call.effect, call.arguments_digest, json.dumps(call.arguments)]


def _storable(text: str) -> str:
    return text.encode(errors="replace").decode()


def _note(text: str) -> str:
    return _storable(text[:_NOTE_CHARACTERS]).replace("\0", "")


def _receipt(row: Row) -> Receipt:
    fields = dict(zip(_COLUMNS.split(", "), row, strict=True))
    parsed = {name: json.loads(fields[name] or "null") for name in ("arguments", "result")}
    return Receipt.model_validate(fields | parsed)
