"""The receipt protocol under seeded interleavings, on its real SQL.

A plan wants one payment, or an agent wants several equal ones. Each asks again under a new key until it is told of
success, and a re-run may give the agent another transcript, in which its calls come at other steps. Each attempt pauses
before every statement and around the payment, so that any of them can be killed, frozen, overtaken or reset there.
"""

import asyncio
import random
import sqlite3
from contextlib import closing
from types import SimpleNamespace

import pytest

from ditto_activities._engine._background import Background
from ditto_activities._engine.effects import _effects
from ditto_activities._engine.effects._effects import Effect, OutcomeUnknown
from ditto_activities._engine.effects._outputs import Outputs
from ditto_activities._engine.stores import _leases
from ditto_activities._engine.stores._leases import LEASE_SECONDS
from ditto_activities._engine.stores._migrations import migrations
from ditto_activities._engine.stores._receipts import Receipts
from ditto_activities._engine.stores._sqlite import Sqlite
from ditto_runtime import Absent, Applied, DittoError, Tool, ToolContext, ToolError, ToolOutput
from ditto_runtime._nodes import Step

SEEDS = 100
FATES = ("pay", "pay", "refuse", "deny", "lose the request", "lose the answer", "cannot tell")


@pytest.fixture(autouse=True)
def no_waiting(monkeypatch):
    monkeypatch.setattr(_effects, "POLL_SECONDS", 0)
    monkeypatch.setattr(_leases, "RENEW_SECONDS", 3600)


class Sql:
    now = "clock()"

    def __init__(self, world):
        self.world, self.by_key = world, self

    async def pause(self):
        pass

    async def fetch(self, sql, params=()):
        await self.pause()
        self.world.time += 0.001
        return self.world.db.execute(sql, params).fetchall()


class Actor(Sql, Tool):
    """One attempt: its view of the database and of Temporal, and its copy of the tool."""

    name = description = "pay"
    schema = wait = None
    limits = SimpleNamespace(outage_seconds=900)

    def __init__(self, world, fate):
        super().__init__(world)
        self.fate, self.effect, self.attempts = fate, world.effect, world.attempts
        self.number = world.number
        self.clock_stops = world.chance.random() < 0.5  # While it is frozen, as in a paused virtual machine.
        self.waiting, self.may_pay = None, False
        step = Step(tenant="t", task="task", key=f"s{world.step}", node="pay", store="")
        context = ToolContext(tenant="t", task_id="task", artifacts=None, make_temp_dir=None)
        attempt = SimpleNamespace(
            **{name: getattr(self, name) for name in ("confirm", "is_new", "is_unwanted", "wait", "limits")},
            may_retry=lambda attempts: self.number < attempts,
            timeout=lambda seconds: seconds,
            finish=lambda work, _: work,
            require_activity=lambda: None,
        )
        self.call_of = Effect(
            Receipts(self, "t"),
            step,
            attempt,
            Background(),
            self,
            {},
            context,
            self.admit,
            self.keep,
            world.transcript,
        )
        self.task = asyncio.create_task(self.call_of.perform())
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
        self.may_pay |= bool(rows) and ("fence + 1" in sql or "claimed" in params)
        return rows

    async def confirm(self):
        await self.pause()
        if self.world.live is not self:
            raise DittoError("ATTEMPT_ENDED", "")

    def is_new(self):
        return self.clock_stops or self.world.live is self

    def is_unwanted(self):
        return False

    async def keep(self, returned, arguments):
        return await Outputs(None, chosen=False, referred=False).keep(returned)

    async def admit(self, repeats):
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
        if key in world.payments and self.fate == "refuse":
            return Applied(ToolOutput.error("Paid, and then something failed."))
        return Applied("paid") if key in world.payments else Absent(resend=True)


class World:
    """The database, the target, the plan and its attempts. `live` is the attempt that Temporal waits for."""

    def __init__(self, db, effect, chance, wanted, is_agent):
        self.db, self.effect, self.chance = db, effect, chance
        self.attempts, self.time = chance.choice([1, 2]), 0.0
        self.receipts = Receipts(Sql(self), "t")
        self.payments, self.refused_up_to = [], {}
        self.wanted, self.saved, self.firsts = wanted, {}, {"turn.0" if is_agent else "": 0}
        self.begin(next(iter(self.firsts)))
        self.live, self.overtaken, self.actors, self.story = None, [], [], []

    def begin(self, transcript):
        self.transcript, self.step, self.number, self.told = transcript, self.firsts[transcript], 1, {}

    @property
    def told_done(self):
        return len(self.told) == self.wanted

    def go_on(self, receipt):
        """`receipt` is that of a success. An agent's outcome is saved, whatever it is."""
        if self.transcript:
            self.saved[self.transcript, self.step] = receipt
        if receipt is not None:
            self.told[self.step] = receipt
        self.step, self.number = self.step + 1, 1

    async def work(self):
        while not self.told_done and (self.transcript, self.step) in self.saved:
            self.go_on(self.saved[self.transcript, self.step])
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
            else:
                self.go_on(actor.call_of.key if error is None and not actor.task.result().code else None)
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
            if self.transcript and self.chance.random() < 0.7:
                self.firsts[f"turn.{len(self.firsts)}"] = self.chance.randint(0, 3)
            self.begin(self.chance.choice(list(self.firsts)[-2:]))
        return self.transcript

    async def reset(self):
        """Go back to an earlier step. The attempt that is running does not hear of it."""
        self.overtaken += filter(None, [self.live])
        self.live, self.number = None, 1
        self.step = self.chance.randint(self.firsts[self.transcript], self.step)
        self.told = {step: receipt for step, receipt in self.told.items() if step < self.step}
        return self.step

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
            [self.work, self.thaw, self.outlast_leases, self.run_again, self.reset, self.resolve],
            [12, 4, 6, 3, 1, 4],
            k=events,
        ):
            self.story.append((event.__name__, await event()))
            assert len(self.payments) <= self.wanted, "paid too often"
            keys = [_effects.idempotency_key("t", receipt) for receipt in self.told.values()]
            assert set(keys) <= set(self.payments), "reported done, and not paid"
            assert len(set(keys)) == len(keys), "one payment was reported as two"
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
@pytest.mark.parametrize(("wanted", "is_agent"), [(1, False), (1, True), (2, True)])
async def test_each_payment_is_made_once_and_reported_truly(effect, wanted, is_agent):
    paid = 0
    with closing(sqlite3.connect(":memory:")) as db:
        db.create_function("clock", 0, lambda: world.time)
        db.execute("CREATE TABLE ditto_store (id TEXT)")
        for statements in migrations(Sqlite):
            db.executescript(";".join(statements))
        for seed in range(SEEDS):
            db.execute("DELETE FROM receipts")
            world = World(db, effect, random.Random(seed), wanted, is_agent)
            try:
                await world.live_through(60)
            except AssertionError as error:
                error.add_note(f"Seed {seed}: {world.story}")
                error.add_note(f"Receipts: {db.execute('SELECT * FROM receipts').fetchall()}")
                raise
            finally:
                await world.end()
            paid += len(world.payments)
    assert paid > wanted * SEEDS / 2  # Sending nothing would be safe too.
