"""python -m tests.upgrades.record [TASK...]

Records the current format's histories and stores with a scripted model, and updates the snapshots. It needs what the
tests need: Docker, PostgreSQL and the mcp extra. Given tasks of `SCENARIOS`, or `store`, it records only those.
"""

import asyncio
import base64
import logging
import os
import socket
import subprocess
import sys
import tempfile
from contextlib import asynccontextmanager, chdir, nullcontext
from datetime import timedelta
from pathlib import Path

from temporalio.client import Client
from temporalio.worker import Worker

from ditto_activities import Settings, Stores, WorkerPlugin
from ditto_dev import Embedded, ScriptedModel
from ditto_dev._stack import Stack
from ditto_runtime import DittoPlugin
from tests.sandbox_image import build_sandbox_image
from tests.servers import PostgresServer
from tests.support import ROOT
from tests.upgrades import archives, office
from tests.upgrades.record_store import copy_sqlite, files_beside_the_database, fill
from tests.upgrades.releases import refuse_released
from tests.upgrades.scenarios import DEMOS, SCENARIOS, Outbox, Scene, Scripts

_AT_ONCE = 6
_SECONDS = 1800


class Recorder:
    def __init__(self, folder, stack, client, model):
        self.folder, self.stack, self.client, self.model = folder, stack, client, model
        self.scripts = model.script

    def settings(self, name, **more):
        own = {"home": self.folder / name, "workspace": self.folder, "redis_url": self.stack.redis_url}
        return Settings.load(**own, **more, **self.model.settings)

    @asynccontextmanager
    async def worker(self, settings, sent):
        name = settings.home.name
        components = [office.TOOLS, office.CLERK, *(demo.components for demo in DEMOS.values())]
        plugin = WorkerPlugin(*components, settings=settings, extensions=[sent], output=Outbox())
        grace = timedelta(seconds=0.1)
        async with (
            await Stores.open(settings) as stores,
            Worker(self.client, task_queue=name, plugins=[plugin], graceful_shutdown_timeout=grace),
        ):
            yield lambda tenant: Embedded(self.client, stores, task_queue=name, tenant=tenant)

    async def histories(self, ids):
        shop = [sys.executable, str(ROOT / "tests/workflows/agent/shop_server.py"), str(self.folder)]
        small = {"model": "agent-compacting", "base_url": self.model.url, "context_window": 4000}
        settings = self.settings(
            "ditto",
            sandbox={"engine": "docker", "image": build_sandbox_image()},
            mcp={"shop": {"command": shop, "read": ["stock"]}},
            models={"small": small},
        )
        recorded, slots = {layout: {} for layout in archives.LAYOUTS}, asyncio.Semaphore(_AT_ONCE)

        async def record(ditto, id, layout):
            async with slots:
                await SCENARIOS[id](Scene(ditto, self.scripts, self.folder, id, layout))
                histories = await ditto.task(id).histories()
            recorded[layout][id] = [self.cleaned(each.to_json_dict(), id) for each in histories]
            print(f"recorded {id}, {layout}", flush=True)

        async with self.worker(settings, office.Sent()) as client, asyncio.TaskGroup() as group:
            for id in ids:
                for layout in archives.LAYOUTS:
                    group.create_task(record(client(layout), id, layout))
        return recorded

    async def store(self, postgres=None):
        """Give the files of a store, with `tasks.json`, which says what was asked and answered."""
        database, sent = "postgres" if postgres else "sqlite", office.Sent()
        url = {"database_url": postgres.new_url()} if postgres else {}
        settings = self.settings(database, models=office.priced(self.model), **url)
        async with self.worker(settings, sent) as client:
            ditto = client(f"stored-{archives.CURRENT.name}-{database}")
            tasks = await fill(ditto, settings, self.scripts, sent)
            # A copy made in the middle of an effect is what a killed worker leaves.
            if postgres:
                files = {"ditto.sql": await asyncio.to_thread(postgres.dump, url["database_url"])}
            else:
                files = {"ditto.sqlite": copy_sqlite(settings.home)}
        files |= files_beside_the_database(settings.home, tasks)
        for name, content in files.items():
            self.refuse_local(content, name)
        print(f"recorded store, {database}", flush=True)
        return database, files

    def cleaned(self, value, where):
        """Drop stack traces, which name the machine's files and play no part in replay."""
        if isinstance(value, list):
            return [self.cleaned(item, where) for item in value]
        if isinstance(value, dict):
            if "metadata" in value and isinstance(value.get("data"), str):
                self.refuse_local(base64.b64decode(value["data"]), where)
            return {key: self.cleaned(item, where) for key, item in value.items() if key != "stackTrace"}
        self.refuse_local(str(value).encode(), where)
        return value

    def refuse_local(self, content, where):
        for local in (self.folder, ROOT, "site-packages", f"@{socket.gethostname()}"):
            if (at := content.find(str(local).encode())) >= 0:
                raise RuntimeError(f"{where} names this machine: {content[max(at - 100, 0) : at + 100]}")


async def record(folder, only):
    ids = [id for id in SCENARIOS if id in only or not only]
    storing = "store" in only or not only
    with (
        PostgresServer() if storing else nullcontext() as postgres,
        Stack(folder / "servers") as stack,
        ScriptedModel(Scripts()) as model,
    ):
        client = await Client.connect(stack.temporal_address, identity="recorder", plugins=[DittoPlugin()])
        recorder = Recorder(folder, stack, client, model)
        async with asyncio.timeout(_SECONDS):
            stores = [await recorder.store(), await recorder.store(postgres)] if storing else []
            histories = await recorder.histories(ids) if ids else {}
    archives.CURRENT.mkdir(parents=True, exist_ok=True)
    for database, files in stores:
        archives.write_store(archives.CURRENT, database, files)
    for layout, tasks in histories.items():
        kept = archives.read_histories(archives.CURRENT, layout) if only else {}
        archives.write_histories(archives.CURRENT, layout, dict(sorted((kept | tasks).items())))


def main(only):
    import tests.conftest  # noqa: F401 - It drops the developer's own servers and keys from the environment.

    refuse_released(archives.CURRENT)
    if unknown := only - {*SCENARIOS, "store"}:
        return f"There is no task {min(unknown)}. Choose from: store, {', '.join(SCENARIOS)}."
    logging.getLogger("temporalio.activity").setLevel(logging.ERROR)  # Some tasks are meant to fail.
    with tempfile.TemporaryDirectory(prefix="ditto-record-") as folder, chdir(folder):
        asyncio.run(record(Path(folder).resolve(), only))
    snapshots = [sys.executable, "-m", "pytest", "-qs", "-n0", "tests/upgrades/test_snapshots.py"]
    return subprocess.run(snapshots, cwd=ROOT, env=os.environ | {"UPDATE_SNAPSHOTS": "1"}).returncode


if __name__ == "__main__":
    sys.exit(main(set(sys.argv[1:])))
