"""What one turn of a session costs early and late: history, stored bytes, SQL statements and time.

    uv run python benchmarks/sessions.py [--turns 500] [--layout inline] [--window 128000]

The model is scripted and answers at once, after one call with an effect. Each figure is the mean of the ten turns
that end at turn 50, or at the last turn; time is their median. A cold turn follows an idle close, on a new worker
and with the Context gone from Redis. Exits 1 if a late count passes 1.1 times the early one, or a time 1.5 times.
"""

import argparse
import asyncio
import statistics
import sys
import tempfile
import time
from contextlib import asynccontextmanager
from pathlib import Path
from unittest.mock import patch

import redis

from ditto_activities import ModelProfile, Settings
from ditto_activities._engine.stores import _sqlite
from ditto_dev import ScriptedModel, ScriptedReply, embedded
from ditto_dev._stack import Stack
from ditto_runtime import tool
from ditto_workflows.agent import Agent, Session

COUNTS = ("history events", "history bytes", "stored bytes", "SQL statements")


@tool
async def note(text: str) -> str:
    """Keep a note."""
    return "Kept."


clerk = Agent("clerk", [note], "You keep notes.")


def script(request):
    last = request.messages[-1]
    return "Noted." if last["role"] == "tool" else ScriptedReply(calls=[("note", {"text": last["content"]})])


class Bench:
    """One session, and the meters around it. `serve` starts a worker."""

    def __init__(self, serve, model, redis_url, layout):
        self.serve, self.model, self.redis_url, self.layout = serve, model, redis_url, layout
        self.turns = self.statements = 0

    async def measure(self, turn, sample):
        """Go on to `turn`, and give the figures of the `sample` turns before it and of a cold one after it."""
        async with self._session() as (ditto, session):
            while self.turns < turn - sample:
                await self._send(session)
            warm = await self._meter(ditto, session, sample)
            await session.handle.result()
        async with self._session() as (ditto, session):
            with redis.Redis.from_url(self.redis_url) as client:
                client.delete(*client.keys(f"{ditto.tenant}:*"))
            cold = await self._meter(ditto, session, 1)
        return {"warm": warm, "cold": cold}

    @asynccontextmanager
    async def _session(self):
        def counting(kind, name):
            method = getattr(kind, name)

            def counted(*arguments):
                self.statements += 1
                return method(*arguments)

            return patch.object(kind, name, counted)

        with counting(_sqlite._Session, "start"), counting(_sqlite._Reader, "fetch"):
            async with self.serve(clerk) as ditto:
                yield ditto, Session(ditto, clerk, "s", layout=self.layout, idle_seconds=3)

    async def _send(self, session):
        self.turns += 1
        self.model.requests.clear()
        began = time.perf_counter()
        result = await session.send(
            f"Note {self.turns:04}: the parcel goes to the office on the third floor."
        )
        assert result.answer == "Noted.", result
        return time.perf_counter() - began

    async def _meter(self, ditto, session, turns):
        stored = await _stored_bytes(ditto)
        statements, since = self.statements, time.time_ns()
        seconds = [await self._send(session) for _ in range(turns)]
        statements = self.statements - statements
        histories = await session.handle.histories()
        events = [
            event for each in histories for event in each.events if event.event_time.ToNanoseconds() > since
        ]
        totals = (
            len(events),
            sum(each.ByteSize() for each in events),
            await _stored_bytes(ditto) - stored,
            statements,
        )
        figures = {name: total / turns for name, total in zip(COUNTS, totals, strict=True)}
        return figures | {"milliseconds": statistics.median(seconds) * 1000}


async def _stored_bytes(ditto):
    """Count Memory's keys and contents. A turn's artifact and receipt do not depend on earlier turns."""
    [(size,)] = await ditto.stores._database.fetch(
        "SELECT coalesce(sum(length(key) + length(content)), 0) FROM memories WHERE tenant IN (?, ?)",
        [ditto.tenant, f"{ditto.tenant}.engine"],
    )
    return size


async def main(turns, layout, window):
    with tempfile.TemporaryDirectory() as home, Stack(Path(home)) as stack, ScriptedModel(script) as model:
        settings = Settings.load(home=stack.home, context_prefix="default:", **model.settings)
        profile = ModelProfile(model="scripted", base_url=settings.openai_base_url, context_window=window)
        settings = settings.model_copy(update={"models": {"bench": profile}, "model": "bench"})
        bench = Bench(lambda agent: embedded(agent, settings=settings), model, stack.redis_url, layout)
        early, late = await bench.measure(50, 10), await bench.measure(turns, 10)
    print(f"Scripted model, {layout} layout, a window of {window:,} tokens\n")
    print(f"{'':22}{'turn 50':>10}{f'turn {turns}':>10}{'ratio':>8}")
    is_flat = True
    for kind, figures in early.items():
        for name, before in figures.items():
            after = late[kind][name]
            print(f"{kind} {name:17}{before:10,.0f}{after:10,.0f}{after / before:8.2f}")
            is_flat &= after <= before * (1.1 if name in COUNTS else 1.5)
    return is_flat


if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--turns", type=int, default=500)
    parser.add_argument("--layout", choices=["staged", "inline"], default="inline")
    parser.add_argument("--window", type=int, default=128_000)
    sys.exit(not asyncio.run(main(**vars(parser.parse_args()))))
