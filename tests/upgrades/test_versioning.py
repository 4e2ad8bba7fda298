"""A rollout between two builds under Worker Versioning."""

import asyncio
import re
import shlex
from contextlib import AsyncExitStack, suppress

from temporalio import workflow

from ditto_runtime import Builder, Ditto, DittoPlugin, Loop, Ref, Task, ToolContract, graph, tool

with workflow.unsafe.imports_passed_through():
    from temporalio.api.workflowservice.v1 import SetWorkerDeploymentCurrentVersionRequest
    from temporalio.client import Client
    from temporalio.common import VersioningBehavior, WorkerDeploymentVersion
    from temporalio.service import RPCError
    from temporalio.worker import Worker, WorkerDeploymentConfig

    from ditto_activities import WorkerPlugin
    from ditto_activities._engine._programs import find_program
    from ditto_activities._engine.operations._blocked import find_block
    from tests.support import until

WHICH = ToolContract("which_build", dict, str)
LAYOUTS = ("staged", "inline")


@graph("rollout.ask")
def ask(g: Builder[dict]) -> Ref[str]:
    return g.tool("which", WHICH, g.input)


@workflow.defn(name="rollout")
class Rollout:
    @workflow.run
    async def run(self, task: Task[str]) -> str:
        return await Loop(task).run(ask, {}, key="ask")


async def test_a_pinned_task_ends_on_its_build_and_new_ones_go_to_the_current(stack, settings, tenant):
    async def serve(build):
        client = await Client.connect(stack.temporal_address, plugins=[DittoPlugin()])
        which = tool(WHICH, effect="read", requires_approval=True)(lambda: build)
        deployment = WorkerDeploymentConfig(
            WorkerDeploymentVersion(tenant, build), True, VersioningBehavior.PINNED
        )
        plugin = WorkerPlugin(Rollout, which, settings=settings)
        await (first_build if build == "1" else workers).enter_async_context(
            Worker(client, task_queue=tenant, plugins=[plugin], deployment_config=deployment)
        )
        return Ditto(client, task_queue=tenant, tenant=tenant)

    async def make_current(build):
        service = clients[0].client.workflow_service
        request = SetWorkerDeploymentCurrentVersionRequest(
            namespace="default", deployment_name=tenant, build_id=build
        )

        async def accepted():
            with suppress(RPCError):  # Until the worker has polled.
                return await service.set_worker_deployment_current_version(request)

        await until(accepted)

    async def waiting_tasks():
        """Each worker's own client starts some, as a program that holds both would."""
        tasks = [await each.start(Rollout.run, "", layout=layout) for each in clients for layout in LAYOUTS]

        async def asks(task):
            return (await task.progress()).approvals

        return [(task, await until(lambda task=task: asks(task))) for task in tasks]

    async def finish(tasks):
        for task, [approval] in tasks:
            await task.approve(approval.id)
        return {await task.result() for task, _ in tasks}

    async def moved():
        return await finish(await waiting_tasks()) == {"2"}

    async def run_commands(advice):
        for command in re.findall(r"temporal (workflow update-options .*?)(?: && |$)", advice):
            arguments = [*shlex.split(command), "--address", stack.temporal_address]
            process = await asyncio.create_subprocess_exec(find_program("temporal"), *arguments)
            assert await process.wait() == 0

    async def move_without_children(tasks):
        """Return what a task says once its first build has stopped, and follow that advice."""
        override = "--versioning-override-behavior pinned --versioning-override-build-id 2"
        override += f" --versioning-override-deployment-name {tenant}"
        staged, inline = (clients[1].task(task.id) for task, _ in tasks)
        for task in (staged, inline):
            await run_commands(f"temporal workflow update-options {override} -w {task.workflow.id}")
        assert await find_block(clients[1].client, staged.workflow.id) is None
        await first_build.aclose()
        for task, [approval] in tasks:
            await task.approve(approval.id)
        advice = (await until(lambda: find_block(clients[1].client, staged.workflow.id))).describe()
        await run_commands(advice)
        assert [await staged.result(), await inline.result()] == ["2", "2"]
        return advice

    async with AsyncExitStack() as workers, AsyncExitStack() as first_build:
        clients = [await serve("1"), await serve("2")]
        await make_current("1")
        old, to_move = await waiting_tasks(), await waiting_tasks()
        await make_current("2")
        await until(moved, 30)  # The change takes a moment to reach the queue.
        assert await finish([*old, *to_move[2:]]) == {"1"}
        assert "still pinned to build 1" in await move_without_children(to_move[:2])
