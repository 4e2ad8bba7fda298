"""Receipts: what is known about each effect. Every change is one compare-and-set."""

import json
from collections.abc import Sequence

from ditto_runtime import DittoError, ToolOutput

from ._database import Database, Row
from ._leases import LEASE_SECONDS
from ._receipt import UNDO
from ._receipt import Receipt as Receipt
from ._receipt import Settled as Settled

_NOTE_CHARACTERS = 2000

_CALL = ("task", "step", "tool", "effect", "arguments_digest", "arguments", "transcript", "approvals")
_SAME_CALL = "task = ? AND tool = ? AND arguments_digest = ?"
_BELOW = (
    "WITH RECURSIVE below (id) AS (SELECT id FROM tasks WHERE tenant = ? AND parent IN ({}) "
    "UNION SELECT tasks.id FROM below JOIN tasks ON tasks.parent = below.id WHERE tasks.tenant = ?) "
    "SELECT id FROM below"
)
_FORKS = (
    "WITH RECURSIVE forks (id) AS (SELECT id FROM tasks WHERE tenant = ? AND forked_from = ? "
    "UNION SELECT tasks.id FROM forks JOIN tasks ON tasks.forked_from = forks.id WHERE tasks.tenant = ?) "
    "SELECT id FROM forks"
)
# The stored `undoing` says only that an undo was begun. That undo's own receipt says how it went, so that the two
# cannot disagree after a crash. A worker of the first release refuses the word, and so never reports a stale success.
_AS_UNDONE = (
    "COALESCE((SELECT CASE u.state WHEN 'done' THEN 'undone' WHEN 'failed' THEN 'done' ELSE 'undoing' END "
    f"FROM receipts u WHERE u.tenant = receipts.tenant AND u.key = '{UNDO}' || receipts.key), 'done')"
)
_STORED = ("key", *_CALL, "doubted", "fence", "result", "note", "created_at", "answered", "unsent", "sent_at")
OPEN_STATES = "state IN ('claimed', 'unknown')"
"""A query must say just this to use the index of open receipts."""


class Receipts:
    """One tenant's receipts."""

    def __init__(self, database: Database, tenant: str) -> None:
        self._database = database
        self._tenant = tenant
        # A difference, since in RETURNING SQLite before 3.41 would compare the column as text.
        remaining = f"lease_until - {database.now}"
        # An attempt whose lease has run out is as good as dead, though it may still settle.
        self._open = f"(state = 'unknown' OR (state = 'claimed' AND {remaining} < 0))"
        self._lease = f"lease_until = {database.now} + {LEASE_SECONDS}"
        self._columns = (
            f"{', '.join(_STORED)}, CASE WHEN {self._open} THEN 'unknown' "
            f"WHEN state = 'undoing' THEN {_AS_UNDONE} ELSE state END, state = 'unknown' AND {remaining} > 0"
        )

    async def of_task(self, task_id: str) -> list[Receipt]:
        """List a task's receipts, oldest first."""
        return await self._select("task = ? AND fence > 0", [task_id])

    async def _of_tree(self, task_id: str) -> list[Receipt]:
        """List the receipts of a task and of its child tasks at any depth, oldest first."""
        tree, params = self._among([task_id], and_below=[task_id])
        return await self._select(f"{tree} AND fence > 0", params)

    async def unknown(self, task_id: str | None = None) -> list[Receipt]:
        """List the effects that need a person, oldest first: all the tenant's, or those of a task and its children."""
        tree, params = self._among([task_id], and_below=[task_id]) if task_id else ("1 = 1", [])
        return await self._select(f"{OPEN_STATES} AND {self._open} AND {tree}", params)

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
        receipt = await self._require(key)
        earlier = receipt.result
        if applied and receipt.state == "done" and earlier and earlier.by_operator and earlier != settled:
            applied_once = "state IN ('done', 'undoing')"
            return await self._update("result = ?, note = ?", values, key, applied_once) or receipt
        raise DittoError(
            "NOT_UNKNOWN", f"Receipt {key} is {receipt.state}. Only an unknown one can be resolved."
        )

    async def _of_tasks(self, tasks: Sequence[str], tool: str | None = None) -> list[Receipt]:
        where = f"task IN ({', '.join('?' for _ in tasks)}) AND tool = COALESCE(?, tool)"
        return await self._select(where, [*tasks, tool])

    async def _require(self, key: str) -> Receipt:
        if (receipt := await self.get(key)) is None:
            raise DittoError(
                "NOT_FOUND", f"There is no receipt {key}. `dittoctl receipts ID` lists a task's."
            )
        return receipt

    async def _related(self, call: Receipt, keys: Sequence[str]) -> list[Receipt]:
        """Find the receipts under a call's keys, and those of equal calls in its task."""
        select = f"SELECT {self._columns} FROM receipts WHERE tenant = ? AND "
        rows = await self._database.by_key.fetch(
            f"{select} key IN ({', '.join('?' for _ in keys)}) UNION {select} {_SAME_CALL}",
            [self._tenant, *keys, self._tenant, call.task, call.tool, call.arguments_digest],
        )
        return sorted(map(_receipt, rows), key=lambda receipt: receipt.created_at)

    async def _sent_by(self, tasks: Sequence[str], call: Receipt, ancestors: Sequence[str] = ()) -> bool:
        """Whether one of these tasks, or one below it, has made an equal call that was not refused.

        Below the `ancestors` of the call's own task lies the work in hand, which does not count.
        """
        if not tasks:
            return False
        among, params = self._among(tasks, and_below=[each for each in tasks if each not in ancestors])
        where = f"{among} AND tool = ? AND arguments_digest = ? AND state <> 'failed'"
        found = await self._select(where, [*params, call.tool, call.arguments_digest])
        return any(each.state != "undone" for each in found)

    async def _doubted_in_tree(self, root: str, call: Receipt) -> list[Receipt]:
        """Find the equal calls that a tree does not know to have taken effect: its other tasks', and its forks'."""
        tree, params = self._among([root], and_below=[root])
        equal = [self._tenant, call.tool, call.arguments_digest]
        select = (
            f"SELECT {self._columns} FROM receipts "
            "WHERE tenant = ? AND tool = ? AND arguments_digest = ? AND state <> 'failed' AND "
        )
        rows = await self._database.by_key.fetch(
            f"{select} {tree} AND task <> ? AND (doubted = 1 OR {self._open}) "
            f"UNION ALL {select} task IN ({_FORKS})",
            [*equal, *params, call.task, *equal, self._tenant, root, self._tenant],
        )
        found = sorted(map(_receipt, rows), key=lambda each: (each.created_at, each.key))
        return [each for each in found if each.state != "undone"]

    async def _under(self, task: str, prefix: str) -> list[Receipt]:
        """List the receipts of a task's steps whose keys begin with `prefix`."""
        return await self._select(
            f"task = ? AND fence > 0 AND substr(step, 1, {len(prefix)}) = ?", [task, prefix]
        )

    async def _done_by(self, task: str, tool: str, turn: str) -> list[Receipt]:
        """List a tool's successes in the transcripts whose names begin with `turn`, which is hexadecimal."""
        where = "task = ? AND tool = ? AND state = 'done' AND transcript LIKE ?"
        return await self._select(where, [task, tool, f"{turn}%"])

    def _among(self, tasks: Sequence[str], *, and_below: Sequence[str]) -> tuple[str, list[str]]:
        """Give the condition for the receipts of some tasks and of the descendants of others, with its values."""
        below = _BELOW.format(", ".join("?" for _ in and_below) or "NULL")
        named = " UNION SELECT CAST(? AS TEXT)" * len(tasks)
        return f"task IN ({below}{named})", [self._tenant, *and_below, self._tenant, *tasks]

    async def _claim(
        self, call: Receipt, seen: Receipt | None, related: Sequence[Receipt], *, takes_turns: bool = True
    ) -> Receipt | None:
        """Take the right to send an effect, unless it or an equal call has been sent since `related` was read.

        Unless it `takes_turns` with them, the equal calls of its own transcript do not count.
        """
        equal = [call.task, call.tool, call.arguments_digest]
        rivals = [each for each in related if [each.task, each.tool, each.arguments_digest] == equal]
        where, params = _SAME_CALL, [self._tenant, *equal]
        if not takes_turns:
            rivals = [each for each in rivals if each.transcript != call.transcript]
            where, params = f"{where} AND transcript <> ?", [*params, call.transcript]
        sends = sum(each.fence for each in rivals)
        no_new_send = f"(SELECT COALESCE(SUM(fence), 0) FROM receipts WHERE tenant = ? AND {where}) = {sends}"
        if seen is None:
            return await self._insert(call, "claimed", 1, None, no_new_send, params)
        changes = [
            *(f"{column} = ?" for column in _CALL),
            f"state = 'claimed', fence = fence + 1, result = NULL, {self._lease}",
        ]
        if seen.state == "failed":
            changes.append(f"doubted = 0, note = NULL, noticed = 0, sent_at = {self._database.now}")
        unchanged = f"state = 'failed' AND unsent = {seen.unsent}" if seen.state == "failed" else self._open
        where = f"fence = {seen.fence} AND {unchanged} AND {no_new_send}"
        return await self._update(", ".join(changes), _describing(call), seen.key, where, params)

    async def _record_unsent(self, call: Receipt, seen: Receipt | None, result: Settled) -> bool:
        """Record that a step sent nothing, unless an attempt has claimed its key since that was `seen`.

        An attempt that has yet to claim it then fails to, and a re-run knows which equal calls came after it. A
        receipt that is made here has the fence 0, which keeps it out of listings.
        """
        if seen is None:
            return bool(await self._insert(call, "failed", 0, result.model_dump_json(exclude_defaults=True)))
        return bool(await self._update("unsent = unsent + 1", [], seen.key, f"fence = {seen.fence}"))

    async def _record_refusal(self, call: Receipt, result: Settled) -> None:
        await self._insert(call, "failed", 1, result.model_dump_json(exclude_defaults=True))

    async def _begin_undo(self, applied: Receipt) -> None:
        """Tie a receipt to its undo, before that is claimed."""
        await self._update("state = 'undoing'", [], applied.key, "state = 'done'")

    async def _renew(self, held: Receipt) -> None:
        await self._update(self._lease, [], held.key, f"fence = {held.fence} AND result IS NULL")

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

    async def _settle_absent(self, seen: Receipt, result: Settled) -> None:
        """Record that an unknown effect did not happen, unless it has been sent again since it was `seen`."""
        values = [result.model_dump_json(exclude_defaults=True)]
        where = f"fence = {seen.fence} AND {self._open}"
        await self._update("state = 'failed', result = ?", values, seen.key, where)

    async def _mark_unknown(
        self, seen: Receipt, note: str, *, reported: bool = True, running: bool = False
    ) -> Receipt | None:
        """Record that an effect has no result. Only its holder may say so while its lease runs.

        `reported` is false if its step will be tried again before any caller hears of this. A holder that is still
        `running` keeps its lease.
        """
        changes, where = ["state = 'unknown', note = ?"], self._open
        if reported:
            changes.append("doubted = 1")
        if seen.state == "claimed":
            where = f"(state = 'claimed' OR {where})"
            if not running:
                changes.append("lease_until = 0")
        return await self._update(
            ", ".join(changes), [_note(note)], seen.key, f"fence = {seen.fence} AND {where}"
        )

    async def _hand_over(self, seen: Receipt, call: Receipt, *, reused: bool) -> bool:
        """Record that `call` has been given the outcome, so that the next equal call is a new effect.

        An outcome that nobody has had yet becomes that call's own.
        """
        owner = call if seen.doubted else seen
        answered = seen.answered | {call.transcript: call.step} if reused else seen.answered
        changed = await self._update(
            "step = ?, transcript = ?, doubted = 0, answered = ?",
            [owner.step, owner.transcript, json.dumps(answered)],
            seen.key,
            f"fence = {seen.fence} AND doubted = {int(seen.doubted)} AND answered = ?",
            [json.dumps(seen.answered)],
        )
        return changed is not None

    async def _mark_answered(self, key: str, transcript: str, step: str) -> None:
        while (seen := await self.get(key)) and transcript not in seen.answered:
            answered = json.dumps(seen.answered | {transcript: step})
            await self._update("answered = ?", [answered], key, "answered = ?", [json.dumps(seen.answered)])

    async def _insert(
        self,
        call: Receipt,
        state: str,
        fence: int,
        result: str | None,
        where: str = "1 = 1",
        params: Sequence[object] = (),
    ) -> Receipt | None:
        now, values = self._database.now, [self._tenant, call.key, *_describing(call), state, result]
        rows = await self._database.fetch(
            f"INSERT INTO receipts (tenant, key, {', '.join(_CALL)}, state, result, fence, doubted, created_at, "
            f"sent_at, lease_until) SELECT {', '.join('?' for _ in values)}, {fence}, 0, {now}, {now}, "
            f"{now} + {LEASE_SECONDS} WHERE {where} ON CONFLICT DO NOTHING RETURNING {self._columns}",
            [*values, *params],
        )
        return _receipt(rows[0]) if rows else None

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
    approvals = [each.model_dump(mode="json", exclude_defaults=True) for each in call.approvals]
    texts = {"arguments": json.dumps(call.arguments), "approvals": json.dumps(approvals)}
    return [texts[name] if name in texts else getattr(call, name) for name in _CALL]


def _storable(text: str) -> str:
    return text.encode(errors="replace").decode()


def _note(text: str) -> str:
    return _storable(text[:_NOTE_CHARACTERS]).replace("\0", "")


def _receipt(row: Row) -> Receipt:
    fields = dict(zip((*_STORED, "state", "running"), row, strict=True))
    parsed = {
        name: json.loads(fields[name] or "null") for name in ("arguments", "result", "answered", "approvals")
    }
    return Receipt.model_validate(fields | parsed)
