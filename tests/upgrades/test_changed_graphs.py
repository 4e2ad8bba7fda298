"""A Graph whose nodes have changed must never give one node another's result."""

import pytest
from temporalio.worker import Replayer, UnsandboxedWorkflowRunner, Worker

from ditto_activities import WorkerPlugin
from ditto_activities._engine.operations._blocked import find_block
from ditto_dev._connection import connect
from ditto_runtime import Ditto, DittoPlugin
from tests.support import until
from tests.upgrades.shipping import RAN, STEPS, release


async def test_changed_nodes_fail_replay_and_block_a_live_worker(settings, tenant, layout):
    async with connect(settings) as connection:
        client = connection.client

        def worker(name):
            plugin = WorkerPlugin(release(name), settings=connection.settings)
            return Worker(
                client, task_queue=tenant, plugins=[plugin], workflow_runner=UnsandboxedWorkflowRunner()
            )

        async def replay(name):
            plugins = [DittoPlugin(release(name))]
            replayer = Replayer(workflows=[], plugins=plugins, workflow_runner=UnsandboxedWorkflowRunner())
            for history in histories:
                await replayer.replay_workflow(history)

        async def asks():
            return (await handle.progress()).approvals

        async with worker("first"):
            ditto = Ditto(client, task_queue=tenant, tenant=tenant)
            handle = await ditto.start("test.shipping", tenant, layout=layout)
            [ask] = await until(asks)
        histories = await handle.histories()
        await replay("first")
        for name in STEPS.keys() - {"first"}:
            with pytest.raises(Exception, match=r"(?i)nondeterminism"):
                await replay(name)

        async with worker("swapped"):
            await handle.workflow.signal("ditto.approve", {"id": ask.id})
            blocked = await until(lambda: find_block(client, handle.workflow.id))
        assert "The code has changed" in blocked.reason
        assert [name for name, order in RAN if order == tenant] == ["pay", "wrap"]
        async with worker("first"):
            assert await handle.result() == "ship"
