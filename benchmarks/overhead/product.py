"""The job as an `Agent` with default settings. Its tool declares no effect, so each call has a receipt.

BENCH_VARIANT is the layout, followed by `local` for a local tool or by `unbundled` for `bundled=False`.
"""

import json
import os
from contextlib import asynccontextmanager

from peers import job
from temporalio.client import Client
from temporalio.worker import Worker

from ditto_activities import WorkerPlugin
from ditto_runtime import Ditto, DittoPlugin, tool
from ditto_workflows.agent import Agent, Budget

LAYOUT, _, OPTION = os.environ["BENCH_VARIANT"].partition(" ")

lookup = tool(local=True)(job.lookup) if OPTION == "local" else tool(job.lookup)
agent = Agent("bench", [lookup])
# The mock counts the results that it is sent, so this model's window is wide enough for none to be compacted away.
long_agent = Agent("bench.long", [lookup], model="wide", budget=Budget(max_steps=500))


class Product:
    def __init__(self, ditto):
        self.ditto = ditto

    async def run(self, task, prompt):
        chosen = long_agent if json.loads(prompt)["turns"] > agent.budget.max_steps else agent
        return (await self.ditto.run(chosen.run, prompt, id=task, layout=LAYOUT)).answer

    async def resume(self, task):
        return (await self.ditto.task(task).result())["answer"]

    async def size(self, task):
        histories = await self.ditto.task(task).histories()
        return {"bytes": sum(event.ByteSize() for history in histories for event in history.events)}

    async def shape(self, task):
        """Count the regular and the local activities of the task's own workflow, and then of each child."""
        return [
            [
                sum(each.HasField("activity_task_scheduled_event_attributes") for each in history.events),
                sum(
                    each.marker_recorded_event_attributes.marker_name == "core_local_activity"
                    for each in history.events
                ),
            ]
            for history in await self.ditto.task(task).histories()
        ]


@asynccontextmanager
async def open_peer():
    plugin = WorkerPlugin(agent, long_agent, bundled=OPTION != "unbundled")
    client = await Client.connect(os.environ["BENCH_TEMPORAL"], plugins=[DittoPlugin()])
    async with Worker(client, task_queue=job.STATE.name, plugins=[plugin]):
        yield Product(Ditto(client, task_queue=job.STATE.name))
