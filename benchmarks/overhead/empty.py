"""Workflows that do nothing, in the shape that BENCH_VARIANT gives.

That is the number of regular and of local activities in the parent, and then in each child.
"""

import json
import os
from contextlib import asynccontextmanager
from datetime import timedelta

from temporalio import activity, workflow
from temporalio.client import Client
from temporalio.worker import Worker


@activity.defn
async def nothing() -> None:
    pass


@workflow.defn
class Empty:
    @workflow.run
    async def run(self, shape: list[list[int]]) -> str:
        (regular, local), *children = shape
        for execute in [workflow.execute_activity] * regular + [workflow.execute_local_activity] * local:
            await execute(nothing, start_to_close_timeout=timedelta(seconds=60))
        for child in children:
            await workflow.execute_child_workflow(Empty.run, [child])
        return "done"


class Floor:
    def __init__(self, client):
        self.client, self.shape = client, json.loads(os.environ["BENCH_VARIANT"])

    async def run(self, task, prompt):
        return await self.client.execute_workflow(Empty.run, self.shape, id=task, task_queue="empty")


@asynccontextmanager
async def open_peer():
    client = await Client.connect(os.environ["BENCH_TEMPORAL"])
    async with Worker(client, task_queue="empty", workflows=[Empty], activities=[nothing]):
        yield Floor(client)
