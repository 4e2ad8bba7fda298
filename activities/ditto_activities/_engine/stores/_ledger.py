"""What model calls have cost, as running totals by account, UTC day and model.

A call is added to every account above it, so checking a cap reads a few rows however many calls there were. A capped
call is charged its greatest cost before it is sent, and corrected from its reply. So a worker that dies leaves the
call counted, with nothing to clean up. Its row in `ditto_reservations` only tells others that money may come back.
"""

import uuid
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, date, datetime
from typing import Literal, NamedTuple, get_args

from ditto_runtime import DittoError, Usage, Value
from ditto_runtime._internal import Step

from ._database import Database, Transaction
from ._leases import LEASE_SECONDS

NANO = 10**9
"""Amounts are whole billionths of a dollar, so that sums are exact."""
_MODEL_CHARACTERS = 200

Group = Literal["tenant", "model", "task"]


class Account(NamedTuple):
    task: str
    """Empty for the whole tenant."""
    scope: str
    """Empty for the task's own calls. Else `/` and a key prefix, which takes in the tasks started under it."""

    @classmethod
    def under(cls, task: str, prefix: str = "") -> "Account":
        return cls(task, f"/{prefix}")


TENANT = Account("", "")


class Limit(NamedTuple):
    account: Account
    amount: int
    period: Literal["day", "month"] | None = None


class Entry(NamedTuple):
    """What is added to an account. The names are those of the columns."""

    calls: int = 0
    unanswered: int = 0
    unpriced: int = 0
    input_tokens: int = 0
    output_tokens: int = 0
    amount: int = 0

    @classmethod
    def of(cls, usage: Usage) -> "Entry":
        return cls(
            calls=1,
            unpriced=int(usage.cost is None),
            input_tokens=usage.input_tokens,
            output_tokens=usage.output_tokens,
            amount=round((usage.cost or 0) * NANO),
        )


class Balance(NamedTuple):
    limit: Limit
    spent: int
    open: int
    """The part of `spent` that running calls have reserved."""

    @property
    def left(self) -> int:
        return self.limit.amount - self.spent


@dataclass(frozen=True)
class Reservation:
    id: str
    step: Step
    model: str
    day: str
    amount: int

    def settled(self, entry: Entry) -> Entry:
        """A call whose reply was lost, or had no count, stays at what was reserved."""
        if not entry.unpriced:
            return entry
        return entry._replace(amount=self.amount, unpriced=entry.unpriced - entry.unanswered)


class Spending(Value):
    """The model calls of one tenant, model or task. A field that they were not grouped by is None."""

    tenant: str | None = None
    model: str | None = None
    task: str | None = None
    calls: int
    unanswered: int
    """Calls whose reply was lost, or is still awaited under a cap."""
    input_tokens: int
    output_tokens: int
    cost: float | None
    """In US dollars, with unanswered calls at their reservations. None if any call's cost is unknown."""
    known_cost: float
    """The same, with each call of unknown cost at its reservation, if it had one. Caps count this."""


def today() -> str:
    return datetime.now(UTC).date().isoformat()


class Ledger:
    def __init__(self, database: Database) -> None:
        self._database = database

    async def record(self, step: Step, model: str, entry: Entry) -> None:
        """Add a call that had no reservation, in one statement."""
        if entry.calls:
            await _add(self._database, step, model, today(), entry)

    async def reserve(
        self, step: Step, model: str, limits: Sequence[Limit], *, least: int, most: int
    ) -> tuple[Reservation | None, Balance]:
        """Reserve `most`, or all that is left if that is at least `least` and no more can come back.

        Also give the balance that decided. If it refused and has `open` reservations, asking again may succeed.
        """
        now, day = self._database.now, today()
        async with self._database.transaction(lock=f"ditto ledger {step.tenant}") as transaction:
            balances = [await self._balance(transaction, step.tenant, limit, day) for limit in limits]
            balances.sort(key=lambda balance: balance.left)
            for balance in balances:
                if balance.left + balance.open < least:
                    return None, balance._replace(open=0)
            for balance in balances:
                if balance.left < most and balance.open:
                    return None, balance
            held = Reservation(uuid.uuid4().hex, step, model, day, min(most, balances[0].left))
            await _add(transaction, step, model, day, Entry(calls=1, unanswered=1, amount=held.amount))
            rows = [(held.id, step.tenant, *account, day, held.amount) for account in _accounts(step)]
            await transaction.fetch(
                "INSERT INTO ditto_reservations (id, tenant, task, scope, day, amount, expires_at) VALUES "
                + ", ".join([f"(?, ?, ?, ?, ?, ?, {now} + {LEASE_SECONDS})"] * len(rows)),
                [value for row in rows for value in row],
            )
        return held, balances[0]

    async def renew(self, held: Reservation) -> None:
        await self._database.fetch(
            f"UPDATE ditto_reservations SET expires_at = {self._database.now} + {LEASE_SECONDS} WHERE id = ?",
            [held.id],
        )

    async def settle(self, held: Reservation, entry: Entry) -> None:
        """Put what really happened in a reservation's place. Call it at most once."""
        entry = held.settled(entry)
        change = entry._replace(
            calls=entry.calls - 1, unanswered=entry.unanswered - 1, amount=entry.amount - held.amount
        )
        async with self._database.transaction() as transaction:
            await _add(transaction, held.step, held.model, held.day, change)
            await transaction.fetch("DELETE FROM ditto_reservations WHERE id = ?", [held.id])

    async def forget(self, tenant: str, task: str) -> None:
        """Remove a task's accounts. What it spent stays in its tenant's totals."""
        await self._database.fetch("DELETE FROM ditto_spending WHERE tenant = ? AND task = ?", [tenant, task])
        await self._database.fetch(
            "DELETE FROM ditto_reservations WHERE tenant = ? AND id IN "
            "(SELECT id FROM ditto_reservations WHERE tenant = ? AND task = ? AND scope = '')",
            [tenant, tenant, task],
        )

    async def report(
        self,
        by: Sequence[Group],
        tenant: str | None,
        task: str | None,
        since: date | None,
        until: date | None,
    ) -> list[Spending]:
        if not by or not set(by) <= set(get_args(Group)):
            raise DittoError("INVALID_INPUT", "`by` is a list of one or more of tenant, model and task.")
        conditions = {
            "tenant = ?": tenant,
            "task = ?": task,
            "day >= ?": since and since.strftime("%Y-%m-%d"),
            "day <= ?": until and until.strftime("%Y-%m-%d"),
        }
        given = {sql: value for sql, value in conditions.items() if value is not None}
        accounts = "task <> ''" if "task" in by or task is not None else "task = ''"
        groups = ", ".join(by)
        rows = await self._database.fetch(
            f"SELECT {groups}, {', '.join(f'SUM({name})' for name in Entry._fields)} FROM ditto_spending "
            f"WHERE {' AND '.join([accounts, *given])} AND scope = '' "
            f"GROUP BY {groups} HAVING SUM(calls) > 0 ORDER BY SUM(amount) DESC, {groups}",
            list(given.values()),
        )
        return [_spending(dict(zip(by, row, strict=False)), Entry(*map(int, row[len(by) :]))) for row in rows]

    async def _balance(self, transaction: Transaction, tenant: str, limit: Limit, day: str) -> Balance:
        first_day = {"day": day, "month": day[: len("YYYY-MM")], None: ""}[limit.period]
        where = "WHERE tenant = ? AND task = ? AND scope = ? AND day >= ?"
        # One statement, so that a settlement shows in both sums or in neither.
        [(spent, reserved)] = await transaction.fetch(
            f"SELECT (SELECT SUM(amount) FROM ditto_spending {where}), "
            f"(SELECT SUM(amount) FROM ditto_reservations {where} AND expires_at > {self._database.now})",
            [tenant, *limit.account, first_day] * 2,
        )
        return Balance(limit, int(spent or 0), int(reserved or 0))


def _accounts(step: Step) -> list[Account]:
    """Sorted, so that concurrent statements lock their rows in one order.

    A whole task has an account even without a cap, since it may be given one when it runs again.
    """
    trees = [Account.under(task) for task in (*step.ancestors, step.task)]
    capped = [Account.under(cap.task, cap.prefix) for cap in step.caps]
    return sorted({TENANT, Account(step.task, ""), *trees, *capped})


async def _add(transaction: Transaction, step: Step, model: str, day: str, entry: Entry) -> None:
    rows = [(step.tenant, *account, day, model[:_MODEL_CHARACTERS], *entry) for account in _accounts(step)]
    marks = f"({', '.join('?' for _ in rows[0])})"
    sums = ", ".join(f"{name} = ditto_spending.{name} + excluded.{name}" for name in Entry._fields)
    await transaction.fetch(
        f"INSERT INTO ditto_spending (tenant, task, scope, day, model, {', '.join(Entry._fields)}) "
        f"VALUES {', '.join([marks] * len(rows))} "
        f"ON CONFLICT (tenant, task, scope, day, model) DO UPDATE SET {sums}",
        [value for row in rows for value in row],
    )


def _spending(group: dict[str, str], total: Entry) -> Spending:
    known = total.amount / NANO
    costs = {"cost": None if total.unpriced else known, "known_cost": known}
    return Spending.model_validate({**group, **total._asdict(), **costs}, extra="ignore")
