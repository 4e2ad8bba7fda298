"""The servers and the workers, and the faults that befall them."""

import asyncio
import os
import random
import signal
import threading
from collections import Counter, defaultdict
from contextlib import AsyncExitStack, asynccontextmanager
from functools import partial
from itertools import cycle

import psutil

from ditto_activities import Settings, Stores
from ditto_dev import Embedded, ScriptedModel, ScriptedReply
from ditto_dev._connection import connect
from ditto_dev._stack import Stack
from tests.proxy import Link
from tests.servers import PostgresServer, S3Server

from .target import Target
from .workers import SoakWorker

SERVERS = ("redis", "postgres", "s3", "provider", "temporal")
FAULTS = ("kill", "kill", "freeze", "freeze survivor", "stall link", "rolling restart", *SERVERS)
_SECONDS = (1, 2, 4, 8, 8, 20)  # Leases and heartbeats last 6 s.
_AIM_SECONDS = 3
_EFFECTS = ("once", "reconcilable", "idempotent")


class Cluster:
    """The first worker is the survivor: it never ends, so a leak would build up in it. The last lacks the tools."""

    def __init__(self, ditto, switches, target, workers, seed):
        self.ditto, self.target, self.workers = ditto, target, workers
        self.struck = Counter()
        self.mid_effect = 0
        self._aims = cycle(_EFFECTS)
        self._switches, self._random = switches, random.Random(seed)
        self._survivor = psutil.Process(workers[0].pid)
        self._busy = defaultdict(asyncio.Lock)

    def survivor_megabytes(self):
        return self._survivor.memory_info().rss / 1e6

    def plan(self, count, longest, outage):
        """Deal `count` faults and their lengths. Every kind comes once before any comes again.

        Each server's first fault lasts `outage` seconds.
        """
        faults = []
        while len(faults) < count:
            faults += self._random.sample(FAULTS, len(FAULTS))
        lengths = [min(self._random.choice(_SECONDS), longest) for _ in faults]
        for server in SERVERS if faults else ():
            lengths[faults.index(server)] = outage
        return list(zip(faults, lengths, strict=True))[:count]

    async def strike(self, fault, seconds, begun):
        """Cause a fault, set the event `begun`, and mend it after `seconds`. Faults may overlap."""
        self.struck[fault] += 1
        if fault in SERVERS:
            async with self._busy[fault]:
                stop, start = self._switches[fault]
                await asyncio.to_thread(stop)
                begun.set()
                await asyncio.sleep(seconds)
                await asyncio.to_thread(start)
        elif fault == "rolling restart":
            begun.set()
            for worker in self.workers[1:]:
                async with self._hitting(worker):
                    if status := await worker.end(signal.SIGTERM):
                        raise RuntimeError(f"A worker drained with the status {status}.")
                    await worker.start()
        else:
            worker = await self._aim(self.workers[:1] if fault == "freeze survivor" else self.workers[1:3])
            async with self._hitting(worker):
                begun.set()
                await self._harm(worker, fault, seconds)

    async def _harm(self, worker, fault, seconds):
        if fault == "kill":
            await worker.end()
            await asyncio.sleep(seconds)
            await worker.start()
        elif fault == "stall link":
            with worker.link.stalled():
                await asyncio.sleep(seconds)
        else:
            worker.signal(signal.SIGSTOP)
            await asyncio.sleep(seconds)
            worker.signal(signal.SIGCONT)

    @asynccontextmanager
    async def _hitting(self, worker):
        async with worker.lock:
            if not worker.running:
                raise RuntimeError(f"A worker ended by itself, with status {await worker.end()}.")
            self.mid_effect += any(self.target.waiting[worker.pid, kind] for kind in _EFFECTS)
            yield

    async def _aim(self, workers):
        """Prefer a worker that is in the middle of an effect, which chance alone would seldom hit.

        The kinds take turns, or the one that agents call first would be hit every time.
        """
        kind = next(self._aims)
        for _ in range(_AIM_SECONDS * 50):
            for worker in workers:
                if self.target.waiting[worker.pid, kind] and not worker.lock.locked():
                    return worker
            await asyncio.sleep(0.02)
        return min(self._random.sample(workers, len(workers)), key=lambda each: each.lock.locked())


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
        overloaded = threading.Event()
        model = held.enter_context(
            ScriptedModel(
                lambda request: ScriptedReply(status=503) if overloaded.is_set() else script(request)
            )
        )
        target = Target(seed)
        os.environ |= postgres.env | s3.env | model.env | {"DITTO_REDIS_URL": stack.redis_url}
        os.environ["TEMPORAL_ADDRESS"] = stack.temporal_address
        os.environ["SOAK_TARGET"] = await held.enter_async_context(target.serving())
        os.environ |= {"DITTO_TASK_QUEUE": "soak", "DITTO_CACHED_WORKFLOWS": str(cached)}
        workers = []
        for number in range(4):
            link = await held.enter_async_context(Link(stack.temporal_address).serving())
            workers.append(worker := SoakWorker(folder / f"worker-{number}", link, tools=number < 3))
            held.push_async_callback(worker.end)
        await asyncio.gather(*(worker.start() for worker in workers))
        settings = Settings.load(home=folder / "client")
        client = (await held.enter_async_context(connect(settings))).client
        stores = await held.enter_async_context(await Stores.open(settings))
        switches = {
            **{
                name: (partial(stack.pause, name), partial(stack.resume, name))
                for name in ("redis", "temporal")
            },
            "postgres": (postgres.stop, postgres.start),
            "s3": (s3.stop, s3.start),
            "provider": (overloaded.set, overloaded.clear),
        }
        yield Cluster(
            Embedded(client, stores, task_queue="soak", tenant="default"), switches, target, workers, seed
        )
