"""The billable Temporal actions of one slow model call that `dittoctl` watches.

    uv run python benchmarks/actions.py [--seconds N]

Each case has a namespace and a `dittoctl worker` of its own on the embedded server, whose `action` metric gives the
counts. The scripted model takes 20 s to answer. Exits 1 if an agent's case takes over 25 actions.
"""

import argparse
import asyncio
import os
import re
import sys
import tempfile
import threading
import time
import urllib.request
from collections import Counter
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from pathlib import Path

from google.protobuf.duration_pb2 import Duration
from temporalio.api.workflowservice.v1 import RegisterNamespaceRequest
from temporalio.client import Client
from temporalio.service import RPCError

from ditto_activities._internal import has_poller
from ditto_dev import ScriptedModel, ScriptedRequest
from ditto_dev._demos._conversation import analyse
from ditto_dev._stack import Stack

TARGET = 25
CASES = {
    "agent": ("agent", "Think."),
    "agent --layout inline": ("agent", "Think.", "--layout", "inline"),
    "agent --stream": ("agent", "Think.", "--stream"),
    "agent --session": ("agent", "Think.", "--session", "s"),
    "agent --session --layout inline": ("agent", "Think.", "--session", "s", "--layout", "inline"),
    "chat": ("chat", "c", "--message", "Please handle the release."),
}
KINDS = {
    "Query": "Queries",
    "Heartbeat": "Heartbeats",
    "StartChild": "Children (2 each)",
    "ScheduleActivity": "Activities",
    "BatchMarkers": "Local batches",
}
OTHER = "Starts, updates, timers, retries"
_SAMPLE = re.compile(r"^action(?:_total)?\{(.*)\} (\S+)$", re.M)
_FLUSH_SECONDS = 3
_PATIENCE_SECONDS = 300


def read_actions(stack: Stack, namespace: str) -> Counter[str]:
    """Give the server's count of actions by kind."""
    port = stack._folder.state()["servers"]["temporal"]["ports"][-1]
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with opener.open(f"http://127.0.0.1:{port}/metrics", timeout=30) as reply:
        samples = _SAMPLE.findall(reply.read().decode())
    counts: Counter[str] = Counter()
    for text, value in samples:
        labels = dict(re.findall(r'(\w+)="([^"]*)"', text))
        if labels["namespace"] == namespace:
            kind = next((name for part, name in KINDS.items() if part in labels["action_type"]), OTHER)
            counts[kind] += round(float(value))
    return counts


@asynccontextmanager
async def dittoctl(env: dict[str, str], *arguments: str) -> AsyncIterator[asyncio.subprocess.Process]:
    process = await asyncio.create_subprocess_exec(
        *(sys.executable, "-m", "ditto_cli", *arguments),
        env=env,
        cwd=env["DITTO_HOME"],
        stdin=asyncio.subprocess.DEVNULL,
        stdout=asyncio.subprocess.PIPE,
        stderr=asyncio.subprocess.STDOUT,
    )
    try:
        yield process
    finally:
        if process.returncode is None:
            process.kill()
        await process.wait()


async def create_namespace(stack: Stack, name: str) -> Client:
    client = await Client.connect(stack.temporal_address, namespace=name)
    day = Duration(seconds=86_400)
    await client.workflow_service.register_namespace(
        RegisterNamespaceRequest(namespace=name, workflow_execution_retention_period=day)
    )
    return client


async def is_served(client: Client) -> bool:
    try:
        return await has_poller(client, "ditto")
    except RPCError:  # The server takes a moment to know a new namespace.
        return False


async def run_case(stack: Stack, client: Client, case: str, seconds: float, starting: asyncio.Lock) -> None:
    """Cases start one after another, so that they overlap only while the model thinks."""
    asked = threading.Event()

    def think(request: ScriptedRequest):
        asked.set()
        time.sleep(seconds)
        return analyse(request) if request.schema_name else "Done."

    async with AsyncExitStack() as held:
        model = held.enter_context(ScriptedModel(think))
        env = {
            name: value for name, value in os.environ.items() if not name.startswith(("DITTO_", "TEMPORAL_"))
        }
        env |= model.env | {
            "DITTO_HOME": held.enter_context(tempfile.TemporaryDirectory()),
            "DITTO_REDIS_URL": stack.redis_url,
            "TEMPORAL_ADDRESS": stack.temporal_address,
            "TEMPORAL_NAMESPACE": client.namespace,
        }
        async with starting:
            worker = await held.enter_async_context(dittoctl(env, "worker", "--log-level", "error"))
            while worker.returncode is None and not await is_served(client):
                await asyncio.sleep(0.2)
            if worker.returncode is not None:
                raise RuntimeError(f"The worker ended: {await worker.communicate()}")
            command = await held.enter_async_context(dittoctl(env, *CASES[case]))
            while command.returncode is None and not asked.is_set():
                await asyncio.sleep(0.1)
        said, _ = await command.communicate()
        if command.returncode or len(model.requests) != 1:
            raise RuntimeError(f"{case} made {len(model.requests)} model calls:\n{said.decode()}")


async def measure(seconds: float) -> dict[str, Counter[str]]:
    with tempfile.TemporaryDirectory() as home:
        async with Stack(Path(home)) as stack, asyncio.timeout(_PATIENCE_SECONDS + seconds):
            clients = {case: await create_namespace(stack, f"case{n}") for n, case in enumerate(CASES)}
            starting = asyncio.Lock()
            async with asyncio.TaskGroup() as running:
                for case, client in clients.items():
                    running.create_task(run_case(stack, client, case, seconds, starting))
            await asyncio.sleep(_FLUSH_SECONDS)
            return {case: read_actions(stack, client.namespace) for case, client in clients.items()}


def table(found: dict[str, Counter[str]]) -> str:
    kinds = [*KINDS.values(), OTHER]
    rows = [["dittoctl", *kinds, "Total"], ["---"] * (len(kinds) + 2)]
    rows += [
        [f"`{case}`", *(counts[kind] for kind in kinds), counts.total()] for case, counts in found.items()
    ]
    return "\n".join(f"| {' | '.join(map(str, row))} |" for row in rows)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--seconds", type=float, default=20, help="How long the model takes.")
    found = asyncio.run(measure(parser.parse_args().seconds))
    print(table(found))
    if not all(found.values()):
        sys.exit("The server reported no actions for a case.")
    if over := [
        case for case, counts in found.items() if case.startswith("agent") and counts.total() > TARGET
    ]:
        sys.exit(f"Over {TARGET} actions: {', '.join(over)}.")
