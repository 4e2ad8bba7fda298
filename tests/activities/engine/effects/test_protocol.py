"""The receipt protocol under seeded interleavings, on its real SQL.

One plan wants one payment, and asks again under a new key until it is told of success. Each attempt pauses before
every statement and around the payment, so that any of them can be killed, frozen or overtaken there.
"""

import asyncio
import random
import sqlite3
from contextlib import closing

import pytest

from ditto_activities._engine.effects import _effects
from ditto_activities._engine.effects._effects import Effect, OutcomeUnknown
from ditto_activities._engine.effects._outputs import Outputs
from ditto_activities._engine.stores._receipts import LEASE_SECONDS, Receipts
from ditto_activities._engine.stores._schema import ENGINE_TABLES
from ditto_runtime import Absent, Applied, DittoError, Tool, ToolContext, ToolError, ToolOutput
from ditto_runtime._nodes import Step

SEEDS = 200
FATES = ("pay", "pay", "refuse", "deny", "lose the request", "lose the answer", "cannot tell")


@pytest.fixture(autouse=True)
def no_waiting(monkeypatch):
    monkeypatch.setattr(_effects, "_POLL_SECONDS", 0)
    monkeypatch.setattr(_effects, "_RENEW_SECONDS", 3600)


class Sql:
    now = "clock()"

    def __init__(self, world):
        self.world = world

    async def pause(self):
        pass

    async def fetch(self, sql, params=()):
        await self.pause()
        self.world.time += 0.001
        return self.world.db.execute(sql, params).fetchall()


class Actor(Sql, Tool):
    """One attempt: its view of the database and of Temporal, and its copy of the tool."""

    name = description = "pay"
    schema = None

    def __init__(self, world, fate):
        super().__init__(world)
        self.fate, self.effect, self.attempts = fate, world.effect, world.attempts
        self.number = world.number
        self.clock_stops = world.chance.random() < 0.5  # While it is frozen, as in a paused virtual machine.
        self.waiting, self.may_pay = None, False
        step = Step(tenant="t", task="task", key=f"s{world.step}", node="pay", store="")
        context = ToolContext(tenant="t", task_id="task", artifacts=None, make_temp_dir=None)
        keep = Outputs(None, chosen=False, referred=False).keep
        effect = Effect(Receipts(self, "t"), step, self, self, {}, context, self.admit, keep)
        self.task = asyncio.create_task(effect.perform())
        world.actors.append(self)

    async def advance(self, pauses):
        for _ in range(pauses):
            if self.waiting is not None:
                waiting, self.waiting = self.waiting, None
                waiting.set_result(None)
            while self.waiting is None and not self.task.done():
                await asyncio.sleep(0)

    async def pause(self):
        self.waiting = asyncio.Future()
        await self.waiting

    async def fetch(self, sql, params=()):
        rows = await super().fetch(sql, params)
        self.may_pay |= "'claimed'," in sql and bool(rows) and not sql.startswith("SELECT")
        return rows

    async def confirm(self):
        await self.pause()
        if self.world.live is not self:
            raise DittoError("ATTEMPT_ENDED", "")

    def is_new(self):
        return self.clock_stops or self.world.live is self

    def is_unwanted(self):
        return False

    async def admit(self):
        if self.fate == "deny":
            raise ToolError("Denied", kind="Permission")
        return {}

    async def call(self, input, context):
        await self.pause()
        self.may_pay = False
        world, key = self.world, context.idempotency_key
        if self.fate == "refuse" or context.fencing_token <= world.refused_up_to.get(key, 0):
            raise ToolError("Refused")
        if self.fate != "lose the request" and not (self.effect == "idempotent" and key in world.payments):
            world.payments.append(key)
        await self.pause()
        if self.fate.startswith("lose"):
            raise ToolError("Lost", kind="Io")
        return ToolOutput.text("paid")

    async def reconcile(self, input, context):
        await self.pause()
        if self.fate == "cannot tell":
            return None
        world, key = self.world, context.idempotency_key
        world.refused_up_to[key] = max(world.refused_up_to.get(key, 0), context.fencing_token)
        return Applied("paid") if key in world.payments else Absent(resend=True)


class World:
    """The database, the target, the plan and its attempts. `live` is the attempt that Temporal waits for."""

    def __init__(self, db, effect, chance):
        self.db, self.effect, self.chance = db, effect, chance
        self.attempts, self.time = chance.choice([1, 2]), 0.0
        self.receipts = Receipts(Sql(self), "t")
        self.payments, self.refused_up_to = [], {}
        self.step, self.number, self.told_done = 0, 1, False
        self.live, self.overtaken, self.actors, self.story = None, [], [], []

    async def work(self):
        if self.told_done:
            return None
        actor = self.live = self.live or Actor(self, self.chance.choice(FATES))
        then = self.chance.choice(["go on", "go on", "go on", "freeze", "freeze", "die"])
        await actor.advance(self.chance.randint(1, 12))
        if actor.task.done():
            self.live, error = None, actor.task.exception()
            assert error is None or isinstance(error, ToolError | OutcomeUnknown | DittoError), repr(error)
            if then == "die" or isinstance(error, DittoError):
                self.number += 1
            elif error is None and not actor.task.result().code:
                self.told_done = True
            else:
                self.step, self.number = self.step + 1, 1
        elif then != "go on":
            self.overtaken += [actor] * (then == "freeze")
            self.live, self.number = None, self.number + 1
        return actor.fate, then, self.step

    async def thaw(self):
        if self.overtaken:
            actor = self.chance.choice(self.overtaken)
            await actor.advance(self.chance.randint(1, 8))
            if actor.task.done():
                self.overtaken.remove(actor)
            return self.actors.index(actor)
        return None

    async def outlast_leases(self):
        self.time += LEASE_SECONDS + 1

    async def run_again(self):
        if self.live is None and (self.told_done or self.chance.random() < 0.3):
            self.step, self.number, self.told_done = 0, 1, False

    async def resolve(self):
        """The operator is truthful, and says "absent" only when no request can still land."""
        in_flight = any(actor.may_pay for actor in filter(None, [self.live, *self.overtaken]))
        for receipt in await self.receipts.of_task("task"):
            if receipt.state == "unknown" and (self.paid(receipt) or not in_flight):
                return (await self.receipts.resolve(receipt.key, applied=self.paid(receipt))).state
        return None

    def paid(self, receipt):
        return _effects.idempotency_key("t", receipt.key) in self.payments

    async def live_through(self, events):
        for event in self.chance.choices(
            [self.work, self.thaw, self.outlast_leases, self.run_again, self.resolve],
            [6, 2, 3, 1, 2],
            k=events,
        ):
            self.story.append((event.__name__, await event()))
            assert len(self.payments) <= 1, "paid twice"
            assert self.payments or not self.told_done, "reported done, and not paid"
        for receipt in await self.receipts.of_task("task"):
            assert self.paid(receipt) == (receipt.state == "done") or receipt.result is None

    async def end(self):
        while running := [actor for actor in self.actors if not actor.task.done()]:
            for actor in running:
                if actor.waiting is not None:
                    actor.waiting.cancel()
            await asyncio.sleep(0)
        await asyncio.gather(*(actor.task for actor in self.actors), return_exceptions=True)


@pytest.mark.parametrize("effect", ["idempotent", "reconcilable", "once"])
async def test_one_payment_is_made_and_reported_truly(effect):
    paid = 0
    with closing(sqlite3.connect(":memory:")) as db:
        db.create_function("clock", 0, lambda: world.time)
        for statement in ENGINE_TABLES:
            db.execute(statement)
        for seed in range(SEEDS):
            db.execute("DELETE FROM receipts")
            world = World(db, effect, random.Random(seed))
            try:
                await world.live_through(40)
            except AssertionError as error:
                error.add_note(f"Seed {seed}: {world.story}")
                raise
            finally:
                await world.end()
            paid += len(world.payments)
    assert paid > SEEDS / 2  # Sending nothing would be safe too.
