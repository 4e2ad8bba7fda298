"""One contestant's process: a client and a worker that take orders as JSON lines.

Usage: contestant.py MODULE, where the module has `open_peer()`. It runs in the product's environment or the peers'.
"""

import asyncio
import importlib
import json
import os
import sys
import threading
import time
import uuid

import psutil


class Orders:
    def __init__(self, peer):
        self.peer = peer

    async def task(self, turns=5, size=64, name=None):
        name = name or uuid.uuid4().hex
        answer = await self.peer.run(name, json.dumps({"task": name, "turns": turns, "size": size}))
        if answer != "done":
            raise RuntimeError(f"The task ended with {answer!r}.")
        return name

    async def timed(self, width):
        """Run `width` tasks at once. CPU time is this process's, for each task."""
        wall, cpu = time.perf_counter(), time.process_time()
        await asyncio.gather(*(self.task() for _ in range(width)))
        return {
            "seconds": time.perf_counter() - wall,
            "cpu": (time.process_time() - cpu) / width,
            "rss": psutil.Process().memory_info().rss,
        }

    async def history(self, turns, size):
        return (await self.peer.size(await self.task(turns, size)))["bytes"]

    async def cpu(self):
        """Give the seconds of CPU that this process has used, and those of its Python threads."""
        clocks = [time.pthread_getcpuclockid(thread.ident) for thread in threading.enumerate()]
        return time.process_time(), sum(map(time.clock_gettime, clocks))

    def __getattr__(self, name):
        return getattr(self.peer, name)


async def main(module):
    replies = os.fdopen(os.dup(1), "w", buffering=1)
    os.dup2(2, 1)  # Whatever a library prints is no reply.
    async with importlib.import_module(module).open_peer() as peer:
        orders = Orders(peer)
        print("null", file=replies)
        while line := await asyncio.to_thread(sys.stdin.readline):
            name, *arguments = json.loads(line)
            print(json.dumps(await getattr(orders, name)(*arguments)), file=replies)


if __name__ == "__main__":
    asyncio.run(main(sys.argv[1]))
