"""What a newcomer gets wrong, and what `dittoctl` says to it."""

import asyncio
import json
import os
import signal
import subprocess

from tests.cli.driver import DITTOCTL, Cli
from tests.support import until
from tests.workflows.analysis.shop import PLAN, make_shop

MODE = """
import dataclasses
from ditto_workflows.analysis import MODES

MINE = dataclasses.replace(MODES["query"], name="mine")
"""


async def test_each_message_names_the_fix(tmp_path):
    make_shop(tmp_path)
    cases = {
        "Did you mean run?": ["rnu"],
        "Put --json after the command": ["--json", "list"],
        "Did you mean query?": ["run", "qeury", "orders.csv"],
        "put -i before it": ["run", "query", "orders.csv", "Who leads?"],
        "takes no --program-seconds": ["run", "exploration", "orders.csv", "--program-seconds", "5"],
        "seconds above 0": ["run", "cleaning", "orders.csv", "--program-seconds", "inf"],
        "Or add --no-explain": ["run", "exploration", "orders.csv"],
    }
    cli = Cli(tmp_path / "home", tmp_path)
    for words, ran in zip(
        cases, await asyncio.gather(*(cli.run(*each) for each in cases.values())), strict=True
    ):
        assert ran.code == 2 and words in ran.stderr, ran


def test_a_closed_pipe_ends_a_command_quietly(tmp_path):
    reader, writer = os.pipe()
    os.close(reader)
    env = Cli(tmp_path, tmp_path).environment
    done = subprocess.run([DITTOCTL, "grants"], stdout=writer, stderr=subprocess.PIPE, env=env, cwd=tmp_path)
    os.close(writer)
    assert (done.returncode, done.stderr) == (141, b"")


async def test_ctrl_c_ends_a_tools_file_that_hangs_as_it_loads(tmp_path):
    (tmp_path / "stuck.py").write_text("import time\nprint('Loading', flush=True)\ntime.sleep(600)\n")
    async with Cli(tmp_path, tmp_path).start("agent", "Go.", "--tools", "stuck.py") as running:
        await running.says("Loading")
        await until(lambda: running.code is not None or running.process.send_signal(signal.SIGINT), 30)
    assert running.code == -signal.SIGINT


async def test_a_detached_task_that_dev_has_not_loaded_waits_for_a_dev_that_has(stack, tenant, tmp_path):
    (tmp_path / "mine.py").write_text(MODE)
    (tmp_path / "plan.json").write_text(json.dumps(PLAN))
    cli, task = Cli(stack.home, tmp_path, {"DITTO_TASK_QUEUE": tenant}), ("q", "--tenant", tenant)
    query = ("run", "mine", *make_shop(tmp_path), "--plan", "plan.json", "--no-explain", "--load", "mine.py")
    blocked = "The task cannot go on: the workflow ditto.mine is not loaded."
    async with cli.start("dev") as dev:
        await dev.says("Ready")
        assert (await cli.json(*query, "--detach", "--id", *task))["status"] == "running"
        async with cli.start("result", *task) as waiting:
            await waiting.says(blocked)
            await waiting.end(signal.SIGINT)
        status, cancelled, elsewhere = await asyncio.gather(
            cli.json("status", *task), cli.json("cancel", *task), cli.json("status", "q", code=2)
        )
        await dev.end(signal.SIGTERM)
    assert "ditto.mine is not loaded" in dev.stderr and "Traceback" not in dev.stderr
    assert waiting.code == 130 and "Task q goes on." in waiting.stderr
    assert status["error"]["code"] == "TASK_BLOCKED"
    assert cancelled["status"] == "cancelling" and blocked in cancelled["detail"]
    assert "Tenant default has no task q." in elsewhere["error"]["message"]

    assert f"next serves the task queue {tenant}" in (await cli.json("cancel", *task))["detail"]
    async with cli.start("dev", "--load", "mine.py") as dev:
        await dev.says("Ready")
        assert (await cli.json("result", *task, code=1))["status"] == "cancelled"
