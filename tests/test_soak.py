import json
import subprocess
import sys
from collections import Counter
from types import SimpleNamespace

import pytest
from temporalio.client import Client
from temporalio.worker import Worker

from benchmarks.soak.cluster import FAULTS
from benchmarks.soak.target import Target
from benchmarks.soak.verdict import effect_problems, memory_problems
from ditto_activities import Settings, WorkerPlugin
from ditto_runtime import DittoPlugin
from tests.servers import PostgresServer, S3Server
from tests.support import ROOT


@pytest.mark.timeout(720)
def test_short_soak(tmp_path):
    for server in (PostgresServer, S3Server):  # This skips the test if a program is missing.
        server().__exit__()
    flags = "--tasks 30 --faults 11 --longest 8 --outage 8 --concurrency 12 --minutes 8"
    with (tmp_path / "log").open("w") as log:
        command = [sys.executable, "-m", "benchmarks.soak", *flags.split()]
        done = subprocess.run(command, cwd=ROOT, stdout=subprocess.PIPE, stderr=log, text=True)
    assert done.returncode == 0, done.stdout or (tmp_path / "log").read_text()[-5000:]
    figures = json.loads(done.stdout)
    assert figures["finished"] == {"query": 12, "agent": 12, "conversation": 6}
    assert figures["layouts"] == {"inline": 25, "staged": 5}
    assert figures["faults"] == Counter(FAULTS)
    assert figures["reports_verified"] == 12
    assert figures["effects_applied"]["idempotent"] == figures["effects_applied"]["reconcilable"] == 12


async def test_a_setting_bounds_the_workflow_cache(stack, tenant, monkeypatch):
    client = await Client.connect(stack.temporal_address, plugins=[DittoPlugin()])
    for text, expected in (("48", 48), ("", 300)):
        monkeypatch.setenv("DITTO_CACHED_WORKFLOWS", text)
        plugin = WorkerPlugin(settings=Settings.load(home=stack.home))
        async with Worker(client, task_queue=tenant, plugins=[plugin], max_cached_workflows=300) as worker:
            assert worker.config(active_config=True)["max_cached_workflows"] == expected


def test_the_verdict_notices_each_wrong_effect():
    target = Target(seed=0)
    sent = {"twice": "aa", "rekeyed": "bc", "deduplicated": "dd", "denied": "e", "doubted": "f"}
    kinds = dict.fromkeys(["rekeyed", "deduplicated"], "idempotent")
    for task, keys in sent.items():
        for key in keys:
            target.apply(task, kinds.get(task, "once"), key, fence=1)
    states = dict.fromkeys([*sent, "invented"], "done") | {"denied": "failed", "doubted": "unknown"}
    receipts = [
        SimpleNamespace(task=task, tool=kinds.get(task, "once"), state=it) for task, it in states.items()
    ]
    outcomes = {
        "told": [("once", "success"), ("read", "success")],
        "skipped": [("once", "failed")],
        "doubted": [("once", "unknown")],
    }
    assert effect_problems(target.applied, outcomes, receipts) == [
        "twice: once was applied 2 times",
        "rekeyed: idempotent was applied 2 times",
        "invented: once was reported done, and the target does not have it",
        "told: once was reported done, and the target does not have it",
        "denied: the target has once, and no receipt says that it may",
        "skipped: once was skipped, and no receipt is in doubt",
    ]


def test_the_verdict_tells_a_leak_from_warming_up():
    assert memory_problems([min(100 + task, 300) for task in range(1000)]) == []
    assert memory_problems([150 + 0.05 * task for task in range(1000)]) != []
