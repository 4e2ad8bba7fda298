"""Runs the Loop of triage.py on your own Temporal. It needs TEMPORAL_ADDRESS and a configured model."""

import asyncio
import os

from temporalio.client import Client
from temporalio.worker import Worker
from triage import Ticket, TriageLoop, page

from ditto_activities import WorkerPlugin, data_converter
from ditto_runtime import Ditto, DittoPlugin


async def main() -> None:
    address = os.environ["TEMPORAL_ADDRESS"]
    client = await Client.connect(address, data_converter=data_converter(), plugins=[DittoPlugin()])
    async with Worker(client, task_queue="support", plugins=[WorkerPlugin(TriageLoop, page)]):
        ditto = Ditto(client, task_queue="support", tenant="acme")
        print(await ditto.run(TriageLoop.run, [Ticket(id="T-3", text="Search is down.")]))


if __name__ == "__main__":
    asyncio.run(main())
