"""The job as an `Agent` with default settings. Its tool declares no effect, so each call has a receipt."""

import os
import sqlite3
import time
from contextlib import asynccontextmanager, closing

from peers import job
from temporalio.client import Client
from temporalio.worker import Worker

from ditto_activities import WorkerPlugin
from ditto_runtime import Ditto, DittoPlugin, tool
from ditto_workflows.agent import Agent, Budget

WINDOW = 25
"""A turn's cost is the mean over this many turns, ending with it."""

marks = {}


@tool
async def lookup(task: str, step: int, size: int) -> str:
    """Look something up."""
    if step in marks:
        marks[step] = (time.time_ns(), stored_bytes())
    return await job.lookup(task, step, size)


agent = Agent("bench", [lookup])
long_agent = Agent("bench.long", [lookup], budget=Budget(max_steps=502))


def stored_bytes():
    """Count the values in the database's rows, and the artifacts."""
    file = job.STATE / "ditto.sqlite"
    with closing(sqlite3.connect(file)) as db:
        tables = db.execute("SELECT name FROM sqlite_master WHERE type = 'table'").fetchall()
        rows = [row for (table,) in tables for row in db.execute(f'SELECT * FROM "{table}"')]
    files = [path.stat().st_size for path in job.STATE.rglob("tenants/**/*") if path.is_file()]
    return sum(len(str(value)) for row in rows for value in row) + sum(files)


class Product:
    def __init__(self, ditto):
        self.ditto, self.agent, self.layout = ditto, agent, os.environ["BENCH_VARIANT"]

    async def run(self, task, prompt):
        return (await self.ditto.run(self.agent.run, prompt, id=task, layout=self.layout)).answer

    async def resume(self, task):
        return (await self.ditto.task(task).result())["answer"]

    async def size(self, task):
        return {"bytes": sum(event.ByteSize() for event in await self._events(task))}

    async def shape(self, task):
        """Count the activities of the task's own workflow, and then of each child."""
        return [
            sum(event.HasField("activity_task_scheduled_event_attributes") for event in history.events)
            for history in await self.ditto.task(task).histories()
        ]

    async def turn_costs(self, task, prompt, turns):
        """Run one long task, and give the history and stored bytes that a turn adds at each of `turns`."""
        marks.update(dict.fromkeys(step for turn in turns for step in (turn - WINDOW, turn)))
        await self.ditto.run(long_agent.run, prompt, id=task, layout=self.layout)
        events, costs = await self._events(task), []
        for turn in turns:
            (start, before), (end, after) = marks[turn - WINDOW], marks[turn]
            history = sum(e.ByteSize() for e in events if start < e.event_time.ToNanoseconds() <= end)
            costs.append({"history": history / WINDOW, "stored": (after - before) / WINDOW})
        marks.clear()
        return costs

    async def _events(self, task):
        return [event for history in await self.ditto.task(task).histories() for event in history.events]


@asynccontextmanager
async def open_peer():
    client = await Client.connect(os.environ["BENCH_TEMPORAL"], plugins=[DittoPlugin()])
    async with Worker(client, task_queue=job.STATE.name, plugins=[WorkerPlugin(agent, long_agent)]):
        yield Product(Ditto(client, task_queue=job.STATE.name))
