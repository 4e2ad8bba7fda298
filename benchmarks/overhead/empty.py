"""Workflows that do nothing, in the shape that BENCH_VARIANT gives: activities in the parent, then in each child."""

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
    async def run(self, shape: list[int]) -> str:
        for _ in range(shape[0]):
            await workflow.execute_activity(nothing, start_to_close_timeout=timedelta(seconds=60))
        for activities in shape[1:]:
            await workflow.execute_child_workflow(Empty.run, [activities])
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
