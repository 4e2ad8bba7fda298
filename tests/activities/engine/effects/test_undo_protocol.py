"""Calls and undos of one payment under seeded interleavings, on the real SQL.

Each attempt pauses before every statement and around each request, where it can be killed or frozen.
"""

import asyncio
import random
import sqlite3
from collections import Counter
from contextlib import closing
from types import SimpleNamespace

import pytest

from ditto_activities._engine._background import Background
from ditto_activities._engine.effects import _effects, _undo
from ditto_activities._engine.effects._effects import Effect, OutcomeUnknown
from ditto_activities._engine.effects._keys import idempotency_key
from ditto_activities._engine.effects._outputs import Outputs
from ditto_activities._engine.effects._undo import Undo
from ditto_activities._engine.stores import _leases
from ditto_activities._engine.stores._leases import LEASE_SECONDS
from ditto_activities._engine.stores._migrations import migrations
from ditto_activities._engine.stores._receipt import UNDO
from ditto_activities._engine.stores._receipts import Receipts
from ditto_activities._engine.stores._sqlite import Sqlite
from ditto_runtime import Absent, Applied, DittoError, Tool, ToolContext, ToolError, ToolOutput
from ditto_runtime._nodes import Step
from tests.activities.engine.effects.test_protocol import Sql

SEEDS = 40
FATES = ("work", "work", "work", "refuse", "lose the request", "lose the answer", "cannot tell")


class Actor(Sql, Tool):
    """One attempt at the call, or at undoing the receipt `key`."""

    name = description = "pay"
    schema = None

    def __init__(self, world, key=None):
        super().__init__(world)
        self.fate, self.effect, self.inverse_effect = world.chance.choice(FATES), world.effect, world.effect
        self.waiting, self.receipts = None, Receipts(self, "t")
        undo = Undo(self.receipts, self, self.effect_of, lambda output: asyncio.sleep(0, output))
        call = self.effect_of(self)
        call.finish_undo = lambda receipt: undo.perform(receipt.key)
        self.task = asyncio.create_task(undo.perform(key) if key else call.perform())

    def effect_of(self, tool, receipt=None):
        attempt = SimpleNamespace(
            confirm=self.pause,
            wait=None,
            limits=SimpleNamespace(outage_seconds=900),
            is_new=lambda: True,
            is_unwanted=lambda: False,
            may_retry=lambda _: False,
            timeout=lambda seconds: seconds,
            finish=lambda work, _: work,
            require_activity=lambda: None,
        )
        return Effect(
            self.receipts,
            Step(tenant="t", task="task", key="s", node="pay", store=""),
            attempt,
            Background(),
            tool,
            {},
            ToolContext(tenant="t", task_id="task", artifacts=None, make_temp_dir=None),
            lambda _: asyncio.sleep(0, {}),
            lambda returned, _: Outputs(None, chosen=False, referred=False).keep(returned),
        )

    async def pause(self):
        self.waiting = asyncio.Future()
        await self.waiting

    async def advance(self):
        if self.waiting is not None:
            waiting, self.waiting = self.waiting, None
            waiting.set_result(None)
        while self.waiting is None and not self.task.done():
            await asyncio.sleep(0)

    def business_key(self, input):
        return self.world.business_key

    async def call(self, input, context):
        await self.pause()
        world, key = self.world, context.idempotency_key
        if self.fate == "refuse" or context.fencing_token <= world.refused_up_to.get(key, 0):
            raise ToolError("Refused")
        if self.fate != "lose the request" and not (self.effect == "idempotent" and key in dict(world.log)):
            world.log.append((key, context.undoes))
        await self.pause()
        if self.fate.startswith("lose"):
            raise ToolError("Lost", kind="Io")
        return ToolOutput.text("done")

    async def reconcile(self, input, context):
        await self.pause()
        if self.fate == "cannot tell":
            return None
        world, key = self.world, context.idempotency_key
        world.refuse(key, context.fencing_token)
        return Applied("done") if key in dict(world.log) else Absent(resend=True)

    async def call_inverse(self, input, result, context):
        return await self.call(input, context)

    async def reconcile_inverse(self, input, result, context):
        return await self.reconcile(input, context)


class World:
    """`log` is the target's: each request's key, with the key that it takes back."""

    def __init__(self, db, effect, chance):
        self.db, self.effect, self.chance, self.time = db, effect, chance, 0.0
        self.business_key = chance.choice([None, "A-17"])
        self.receipts, self.log, self.refused_up_to = Receipts(Sql(self), "t"), [], {}
        self.actors, self.live = [], []

    def refuse(self, key, fence):
        self.refused_up_to[key] = max(self.refused_up_to.get(key, 0), fence)

    def has(self, key):
        return idempotency_key("t", key) in dict(self.log)

    async def begin(self):
        keys = [each.key for each in await self.receipts.of_task("task") if not each.key.startswith(UNDO)]
        actor = Actor(self, self.chance.choice([None, None, *keys[-2:], *keys[-1:]]))
        self.actors.append(actor)
        self.live = [*self.live[-2:], actor]  # The oldest is killed.

    async def work(self):
        if self.live:
            actor = self.chance.choice(self.live)
            for _ in range(self.chance.randint(1, 10)):
                await actor.advance()
            if actor.task.done():
                self.live.remove(actor)
                error = actor.task.exception()
                assert error is None or isinstance(error, ToolError | OutcomeUnknown | DittoError), repr(
                    error
                )

    async def outlast_leases(self):
        self.time += LEASE_SECONDS + 1

    async def resolve(self):
        """The operator is truthful, and first has the target refuse what is still in flight."""
        for receipt in await self.receipts.unknown():
            self.refuse(idempotency_key("t", receipt.key), receipt.fence)
            await self.receipts.resolve(receipt.key, applied=self.has(receipt.key))

    async def check(self):
        assert len(dict(self.log)) == len(self.log), "a request landed twice"
        standing = None
        for key, undoes in self.log:
            assert (undoes or None) == standing, "paid while a payment stood, or undid one that did not"
            standing = None if undoes else key
        for receipt in await self.receipts.of_task("task"):
            facts = self.has(receipt.key), self.has(UNDO + receipt.key)
            known = {"done": (True, False), "undone": (True, True), "failed": (False, False)}
            assert known.get(receipt.state, facts) == facts, receipt

    async def end(self):
        while running := [actor for actor in self.actors if not actor.task.done()]:
            for waiting in filter(None, (actor.waiting for actor in running)):
                waiting.cancel()
            await asyncio.sleep(0)
        await asyncio.gather(*(actor.task for actor in self.actors), return_exceptions=True)


@pytest.mark.parametrize("effect", ["idempotent", "reconcilable", "once"])
async def test_payments_and_undos_take_turns_and_receipts_tell_the_truth(effect, monkeypatch):
    for module in (_effects, _undo):
        monkeypatch.setattr(module, "POLL_SECONDS", 0)
    monkeypatch.setattr(_leases, "RENEW_SECONDS", 3600)
    requests = Counter()
    with closing(sqlite3.connect(":memory:")) as db:
        db.create_function("clock", 0, lambda: world.time)
        db.execute("CREATE TABLE ditto_store (id TEXT)")
        for statements in migrations(Sqlite):
            db.executescript(";".join(statements))
        for seed in range(SEEDS):
            db.execute("DELETE FROM receipts")
            world = World(db, effect, random.Random(seed))
            events = [world.begin, world.work, world.outlast_leases, world.resolve]
            try:
                for event in world.chance.choices(events, [5, 12, 2, 1], k=80):
                    await event()
                    await world.check()
            except AssertionError as error:
                error.add_note(f"Seed {seed}: {db.execute('SELECT * FROM receipts').fetchall()}")
                raise
            finally:
                await world.end()
            requests[min(len(world.log), 3)] += 1
    assert requests[3] > SEEDS / 2  # Paid, undone and paid anew. Sending nothing would be safe too.
