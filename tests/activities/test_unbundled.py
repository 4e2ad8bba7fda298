"""The engine stands alone: a worker runs a user's Loop with no family in its process."""

import json
import os
import subprocess
import sys

import pytest
from temporalio import workflow
from temporalio.client import Client
from temporalio.worker import Worker

from ditto_activities import WorkerPlugin
from ditto_runtime import DittoError, DittoPlugin, tool
from ditto_workflows.agent import Agent
from tests.workflows.agent.desk import Desk, calls, in_turn, price

LOOP = """
from temporalio import workflow
from ditto_runtime import Builder, Loop, Ref, Task, graph, tool

@tool("double", effect="idempotent")
def double(number: int) -> int:
    return 2 * number

@graph("doubling.work")
def work(g: Builder[int]) -> Ref[int]:
    return g.tool("double", double, g.input)

@workflow.defn(name="doubling")
class Doubling:
    @workflow.run
    async def run(self, task: Task[int]) -> int:
        return await Loop(task).run(work, task.input, key="work")
"""
PROGRAM = """
import asyncio, json, sys
from temporalio.client import Client
from temporalio.worker import Worker
from ditto_activities import WorkerPlugin
from ditto_runtime import Ditto, DittoPlugin
import doubling

def family_modules():
    return [name for name in sys.modules if name.startswith(("ditto_workflows", "ditto_activities._famil"))]

async def main(address, queue):
    client = await Client.connect(address, plugins=[DittoPlugin()])
    async with Worker(client, task_queue=queue, plugins=[WorkerPlugin(doubling, bundled=False)]):
        result = await Ditto(client, task_queue=queue, tenant=queue).run(doubling.Doubling.run, 21)
    unbundled = family_modules()
    WorkerPlugin(doubling)
    print(json.dumps({"result": result, "unbundled": unbundled, "default": family_modules()}))

asyncio.run(main(*sys.argv[1:]))
"""


def test_an_unbundled_worker_runs_a_loop_and_loads_no_family(stack, tenant, tmp_path):
    (tmp_path / "doubling.py").write_text(LOOP)
    ran = subprocess.run(
        [sys.executable, "-c", PROGRAM, stack.temporal_address, tenant],
        cwd=tmp_path,
        env={**os.environ, "DITTO_HOME": str(tmp_path / "home"), "DITTO_REDIS_URL": stack.redis_url},
        capture_output=True,
        text=True,
    )
    assert ran.returncode == 0, ran.stderr
    printed = json.loads(ran.stdout)
    assert (printed["result"], printed["unbundled"]) == (42, [])
    assert {"ditto_workflows.agent", "ditto_activities._families.jobs"} <= set(printed["default"])


async def test_an_unbundled_worker_runs_an_agent_that_it_is_given(serve, model, layout):
    model.script = in_turn(calls(("price", {"item": "tea"})), "It costs 300.")
    agent = Agent("grocer", [price])
    async with serve(agent, bundled=False, extensions=[Desk()]) as ditto:
        assert (await ditto.run(agent.run, "Price tea.", layout=layout)).answer == "It costs 300."


def test_an_unbundled_worker_with_an_agent_loads_no_other_family(tmp_path):
    program = (
        "import sys; from ditto_activities import WorkerPlugin; from ditto_workflows.agent import Agent; "
        "WorkerPlugin(Agent('grocer'), bundled=False); "
        "print(*{name.split('.')[1] for name in sys.modules if name.startswith('ditto_workflows.')})"
    )
    ran = subprocess.run([sys.executable, "-c", program], cwd=tmp_path, capture_output=True, text=True)
    assert [name for name in ran.stdout.split() if name[0] != "_"] == ["agent"], ran.stderr


def test_an_unbundled_worker_frees_the_bundled_tools_names_but_not_their_prefix(settings):
    search, reserved = (tool(name, effect="read")(lambda: "") for name in ("memory_search", "ditto_search"))
    WorkerPlugin(search, settings=settings, bundled=False)
    with pytest.raises(DittoError, match="a bundled tool's"):
        WorkerPlugin(search, settings=settings)
    with pytest.raises(DittoError, match="kept for bundled tools"):
        WorkerPlugin(reserved, settings=settings, bundled=False)


@workflow.defn(name="grocer.session", sandboxed=False)
class OwnSession:
    @workflow.run
    async def run(self) -> str:
        return "mine"


@pytest.mark.parametrize("where", ["plugin", "worker"])
async def test_names_that_the_first_release_left_free_are_still_the_users(stack, settings, tenant, where):
    own = [Agent("grocer"), tool("look_at_data", effect="read")(lambda: "")]
    plugin = WorkerPlugin(*own, *[OwnSession] * (where == "plugin"), settings=settings)
    client = await Client.connect(stack.temporal_address, plugins=[DittoPlugin()])
    workflows = [OwnSession] * (where == "worker")
    async with Worker(client, task_queue=tenant, workflows=workflows, plugins=[plugin]):
        assert await client.execute_workflow("grocer.session", id=tenant, task_queue=tenant) == "mine"
