"""The servers and the three workers, and the faults that befall them."""

import asyncio
import os
import random
from collections import Counter, defaultdict
from contextlib import AsyncExitStack, asynccontextmanager
from itertools import cycle

import psutil

from ditto_activities import Settings
from ditto_dev import ScriptedModel, WorkerProcess
from ditto_dev._stack import Stack
from tests.servers import PostgresServer, S3Server

from .target import Target

FAULTS = ("kill", "kill", "freeze", "freeze survivor", "redis", "postgres", "temporal")
_SECONDS = (1, 2, 4, 8, 8, 20)  # Leases last 6 s, and a store is tried for about 13 s.
_AIM_SECONDS = 3
_EFFECTS = ("once", "reconcilable", "idempotent")


class Cluster:
    """The first worker is the survivor: it is frozen but never killed, so a leak would build up in it."""

    def __init__(self, stack, postgres, target, workers, seed):
        self.target, self.workers, self.ditto = target, workers, workers[0].ditto
        self.struck = Counter()
        self.mid_effect = 0
        self._aims = cycle(_EFFECTS)
        self._stack, self._postgres, self._random = stack, postgres, random.Random(seed)
        self._survivor = psutil.Process(workers[0].pid)
        self._busy = defaultdict(asyncio.Lock)

    def survivor_megabytes(self):
        return self._survivor.memory_info().rss / 1e6

    def plan(self, count, longest):
        """Deal `count` faults and their lengths. Every kind comes once before any comes again."""
        faults = []
        while len(faults) < count:
            faults += self._random.sample(FAULTS, len(FAULTS))
        return [(fault, min(self._random.choice(_SECONDS), longest)) for fault in faults[:count]]

    async def strike(self, fault, seconds, begun):
        """Cause a fault, set the event `begun`, and mend it after `seconds`. Faults may overlap."""
        self.struck[fault] += 1
        if fault in ("redis", "postgres", "temporal"):
            async with self._busy[fault]:
                await asyncio.to_thread(self._switch, fault, False)
                begun.set()
                await asyncio.sleep(seconds)
                await asyncio.to_thread(self._switch, fault, True)
            return
        worker = await self._aim(self.workers[:1] if fault == "freeze survivor" else self.workers[1:])
        async with self._busy[worker]:
            if not worker.running:
                raise RuntimeError(f"A worker ended by itself, with status {await worker.wait()}.")
            self.mid_effect += any(self.target.waiting[worker.pid, kind] for kind in _EFFECTS)
            await worker.kill() if fault == "kill" else worker.freeze()
            begun.set()
            await asyncio.sleep(seconds)
            if fault != "kill":
                worker.thaw()
                return
            async with self._busy["temporal"]:  # A worker refuses to start without it.
                await worker.start()
                await asyncio.sleep(1)

    def _switch(self, server, up):
        if server == "postgres":
            self._postgres.start() if up else self._postgres.stop()
        else:
            self._stack.resume(server) if up else self._stack.pause(server)

    async def _aim(self, workers):
        """Prefer a worker that is in the middle of an effect, which chance alone would seldom hit.

        The kinds take turns, or the one that agents call first would be hit every time.
        """
        kind = next(self._aims)
        for _ in range(_AIM_SECONDS * 50):
            for worker in workers:
                if self.target.waiting[worker.pid, kind] and not self._busy[worker].locked():
                    return worker
            await asyncio.sleep(0.02)
        return min(self._random.sample(workers, len(workers)), key=lambda each: self._busy[each].locked())


@asynccontextmanager
async def cluster(folder, script, seed, cached):
    """Start everything on loopback. This replaces whatever the environment had configured."""
    for name in list(os.environ):
        if name.startswith(("DITTO_", "TEMPORAL_", "OPENAI_", "ANTHROPIC_", "AWS_", "OTEL_")):
            del os.environ[name]
    os.environ |= {"TEMPORAL_CONFIG_FILE": str(folder / "none.toml"), "NO_PROXY": "*", "no_proxy": "*"}
    async with AsyncExitStack() as held:
        stack = await held.enter_async_context(Stack(folder / "servers"))
        postgres, s3 = held.enter_context(PostgresServer()), held.enter_context(S3Server())
        model = held.enter_context(ScriptedModel(script))
        target = Target(seed)
        os.environ |= postgres.env | s3.env | model.env | {"DITTO_REDIS_URL": stack.redis_url}
        os.environ["TEMPORAL_ADDRESS"] = stack.temporal_address
        os.environ["SOAK_TARGET"] = await held.enter_async_context(target.serving())
        workers = []
        for number in range(3):
            own = {name: folder / f"worker-{number}" / name for name in ("home", "workspace", "temp")}
            for path in own.values():
                path.mkdir(parents=True)
            worker = WorkerProcess(
                f"{__package__}.target:TOOLS",
                settings=Settings.load(home=own["home"], workspace=own["workspace"], cached_workflows=cached),
                task_queue="soak",
                env={"TMPDIR": str(own["temp"]), "DITTO_HOME": str(own["home"])},
            )
            workers.append(await held.enter_async_context(worker))
        yield Cluster(stack, postgres, target, workers, seed)
