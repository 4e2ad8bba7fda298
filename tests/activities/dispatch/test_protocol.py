"""The receipt protocol under seeded interleavings, on its real SQL.

One plan wants one payment, and asks again under a new key until it is told of success. Each attempt pauses before
every statement and around the payment, so that any of them can be killed, frozen or overtaken there.
"""

import asyncio
import sqlite3
from contextlib import suppress

import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, precondition, rule

from ditto_activities._dispatch import _effects
from ditto_activities._dispatch._effects import Effect, OutcomeUnknown
from ditto_activities._dispatch._outputs import Outputs
from ditto_activities._stores._receipts import LEASE_SECONDS, Receipts
from ditto_activities._stores._schema import ENGINE_TABLES
from ditto_runtime import Absent, Applied, DittoError, Tool, ToolContext, ToolError, ToolOutput
from ditto_runtime._nodes import Step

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
        self.waiting, self.may_pay = None, False
        step = Step(tenant="t", task="task", key=f"s{world.step}", node="pay", store="")
        context = ToolContext(tenant="t", task_id="task", artifacts=None, make_temp_dir=None)
        keep = Outputs(None, chosen=False, referred=False).keep
        effect = Effect(Receipts(self, "t"), step, self, self, {}, context, self.admit, keep)
        self.task = world.loop.create_task(effect.perform())

    async def pause(self):
        self.waiting = self.world.loop.create_future()
        await self.waiting

    async def fetch(self, sql, params=()):
        rows = await super().fetch(sql, params)
        self.may_pay |= "'claimed'," in sql and bool(rows) and not sql.startswith("SELECT")
        return rows

    async def confirm(self):
        await self.pause()
        if self.world.live is not self:
            raise DittoError("ATTEMPT_ENDED", "")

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


class Protocol(RuleBasedStateMachine):
    @initialize(effect=st.sampled_from(["once", "idempotent", "reconcilable"]), attempts=st.sampled_from([1, 2]))
    def begin(self, effect, attempts):
        self.effect, self.attempts = effect, attempts
        self.loop, self.time = asyncio.new_event_loop(), 0.0
        self.db = sqlite3.connect(":memory:")
        self.db.create_function("clock", 0, lambda: self.time)
        for statement in ENGINE_TABLES:
            self.db.execute(statement)
        self.receipts = Receipts(Sql(self), "t")
        self.payments, self.refused_up_to = [], {}
        self.step, self.number, self.told_done = 0, 1, False
        self.live, self.overtaken = None, []

    def teardown(self):
        if hasattr(self, "loop"):
            while tasks := asyncio.all_tasks(self.loop):
                for task in tasks:
                    task.cancel()
                self.loop.run_until_complete(asyncio.wait(tasks, timeout=0))
                for task in tasks:
                    with suppress(BaseException):
                        task.exception()
            self.loop.close()
            self.db.close()

    def advance(self, actor, statements):
        async def go():
            for _ in range(statements):
                if actor.waiting is not None:
                    waiting, actor.waiting = actor.waiting, None
                    waiting.set_result(None)
                while actor.waiting is None and not actor.task.done():
                    await asyncio.sleep(0)

        self.loop.run_until_complete(go())

    @precondition(lambda self: not self.told_done)
    @rule(
        fate=st.sampled_from(FATES),
        statements=st.integers(1, 12),
        then=st.sampled_from(["go on", "freeze", "die", "lose the result"]),
        expired=st.booleans(),
    )
    def work(self, fate, statements, then, expired):
        actor = self.live = self.live or Actor(self, fate)
        self.advance(actor, statements)
        if actor.task.done():
            self.live, error = None, actor.task.exception()
            assert error is None or isinstance(error, ToolError | OutcomeUnknown | DittoError), repr(error)
            if then == "lose the result" or isinstance(error, DittoError):
                self.number += 1
            elif error is None and not actor.task.result().code:
                self.told_done = True
            else:
                self.step, self.number = self.step + 1, 1
        elif then in ("freeze", "die"):
            self.overtaken += [actor] * (then == "freeze")
            self.live, self.number = None, self.number + 1
        if expired:
            self.time += LEASE_SECONDS + 1

    @precondition(lambda self: self.overtaken)
    @rule(which=st.integers(0, 3), statements=st.integers(1, 8))
    def thaw(self, which, statements):
        actor = self.overtaken[which % len(self.overtaken)]
        self.advance(actor, statements)
        if actor.task.done():
            actor.task.exception()
            self.overtaken.remove(actor)

    @precondition(lambda self: self.live is None and (self.step or self.told_done))
    @rule()
    def run_again(self):
        self.step, self.number, self.told_done = 0, 1, False

    @precondition(lambda self: self.unknown())
    @rule()
    def resolve(self):
        """The operator is truthful, and says "absent" only when no request can still land."""
        key = self.unknown()[0].key
        applied = _effects.idempotency_key("t", key) in self.payments
        if applied or not any(actor.may_pay for actor in filter(None, [self.live, *self.overtaken])):
            self.loop.run_until_complete(self.receipts.resolve(key, applied=applied))

    def listed(self):
        return self.loop.run_until_complete(self.receipts.of_task("task"))

    def unknown(self):
        return [receipt for receipt in self.listed() if receipt.state == "unknown"]

    @invariant()
    def nothing_happens_twice(self):
        assert len(self.payments) <= 1

    @invariant()
    def what_is_reported_is_true(self):
        assert self.payments or not self.told_done
        for receipt in self.listed():
            paid = _effects.idempotency_key("t", receipt.key) in self.payments
            assert paid == (receipt.state == "done") or receipt.state in ("claimed", "unknown")


TestProtocol = Protocol.TestCase
TestProtocol.settings = settings(max_examples=150, stateful_step_count=30)
