"""python -m benchmarks.soak [--tasks N] [--faults N] [--seed N]

Runs mixed tasks on four workers while workers, links and servers fail. It prints one JSON
object, and exits 1 if that lists any problem. The model is scripted.
"""

import argparse
import asyncio
import contextlib
import json
import os
import random
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

from .cluster import cluster
from .tasks import Tasks, script
from .verdict import effect_problems, memory_problems, quarters

_MIX = ("query", "agent", "conversation", "agent", "query")
_STAGED_EVERY = 7


class Soak:
    def __init__(self, running, folder, options):
        self._cluster, self._options = running, options
        self._tasks = Tasks(running.ditto, folder)
        self._slots = asyncio.Semaphore(options.concurrency)
        self._began = time.monotonic()
        self._finished, self._layouts = Counter(), Counter()
        self._problems, self._sizes, self._seconds = [], [], []

    async def run(self):
        try:
            async with asyncio.timeout(self._options.minutes * 60), asyncio.TaskGroup() as group:
                await self._feed(group)
        except* TimeoutError:
            self._problems.append(f"the run did not end within {self._options.minutes} minutes")
        except* Exception as errors:
            self._problems += [f"the run broke off: {error!r}" for error in errors.exceptions]
        return await self._figures()

    async def _feed(self, group):
        """Faults go by the count of tasks, not by the clock, so each meets running tasks on any machine."""
        options, chance = self._options, random.Random(self._options.seed)
        places = sorted(chance.choices(range(options.tasks // 10, options.tasks), k=options.faults))
        faults = list(
            zip(places, self._cluster.plan(options.faults, options.longest, options.outage), strict=True)
        )
        for number in range(options.tasks):
            await self._slots.acquire()
            group.create_task(self._task(number))
            for fault, seconds in [fault for place, fault in faults if place == number]:
                group.create_task(self._cluster.strike(fault, seconds, begun := asyncio.Event()))
                await begun.wait()
                self._say(f"{fault} for {seconds} s")

    async def _task(self, number):
        kind, layout = _MIX[number % len(_MIX)], "inline" if number % _STAGED_EVERY else "staged"
        id, began = f"{kind}-{number}", time.monotonic()
        try:
            await asyncio.wait_for(getattr(self._tasks, kind)(id, layout), self._options.stuck)
        except Exception as error:
            what = f"stuck for {self._options.stuck} s" if isinstance(error, TimeoutError) else repr(error)
            self._problems.append(f"{id} ({layout}): {getattr(error, 'code', '')} {what}")
            self._say(self._problems[-1])
        else:
            self._finished[kind] += 1
            self._layouts[layout] += 1
            self._seconds.append(time.monotonic() - began)
        self._sizes.append(self._cluster.survivor_megabytes())
        self._slots.release()

    async def _figures(self):
        running, tasks, problems = self._cluster, self._tasks, self._problems
        receipts, target, sizes = [], running.target, self._sizes
        try:
            for task in {task for task, _ in target.requests} | set(tasks.outcomes):
                receipts += await running.ditto.stores.receipts().of_task(task)
        except Exception as error:  # A run that broke off may have left the database down.
            problems.append(f"the receipts cannot be read: {error!r}")
        else:
            problems += effect_problems(target.applied, tasks.outcomes, receipts)
        problems += ["a worker is not running at the end" for each in running.workers if not each.running]
        problems += memory_problems(sizes) if len(sizes) >= 4 else []
        seconds = sorted(self._seconds) or [0]
        return {
            "model": "scripted",
            "seed": self._options.seed,
            "cached_workflows": self._options.cached,
            "seconds": round(time.monotonic() - self._began),
            "finished": self._finished,
            "layouts": self._layouts,
            "task_seconds": {
                "median": round(seconds[len(seconds) // 2], 1),
                "longest": round(seconds[-1], 1),
            },
            "faults": running.struck,
            "faults_during_an_effect": running.mid_effect,
            "reports_verified": tasks.reports,
            "effects_applied": Counter(kind for _, kind in target.applied.elements()),
            "effects_applied_twice": sum(count > 1 for count in target.applied.values()),
            "requests_to_the_target": Counter(kind for _, kind in target.requests.elements()),
            "receipts": Counter(f"{each.tool} {each.state}" for each in receipts),
            "receipts_claimed_again": sum(each.fence > 1 for each in receipts),
            "survivor_mb_by_quarter": quarters(sizes) if len(sizes) >= 4 else None,
            "problems": problems,
        }

    def _say(self, text):
        at = f"{time.monotonic() - self._began:4.0f} s, {len(self._sizes)} ended"
        print(f"soak: {at}, {self._cluster.survivor_megabytes():.0f} MB: {text}", file=sys.stderr, flush=True)


async def _soak(folder, options):
    async with cluster(folder, script, options.seed, options.cached) as running:
        return await Soak(running, folder, options).run()


def main():
    parser = argparse.ArgumentParser(usage=__doc__, formatter_class=argparse.ArgumentDefaultsHelpFormatter)
    parser.add_argument("--tasks", type=int, default=1000, help="tasks to run")
    parser.add_argument("--faults", type=int, default=44, help="faults to cause; 11 have every kind")
    parser.add_argument("--seed", type=int, default=1, help="decides the faults' order, places and lengths")
    parser.add_argument("--concurrency", type=int, default=24, help="tasks in flight")
    parser.add_argument("--cached", type=int, default=48, help="workflows that a worker keeps in memory")
    parser.add_argument("--longest", type=int, default=20, help="seconds that a fault may last")
    parser.add_argument("--outage", type=int, default=60, help="seconds of each server's first fault")
    parser.add_argument("--stuck", type=int, default=600, help="seconds after which a task is stuck")
    parser.add_argument("--minutes", type=int, default=60, help="when to give up on the whole run")
    options = parser.parse_args()
    if min(options.tasks // 4, options.concurrency, options.stuck, options.minutes, options.faults + 1) < 1:
        parser.error("give at least 4 tasks, and positive limits")
    output = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)  # Temporal's SDK logs to stdout.
    # Away from any .env or ditto.yaml, which could name real servers.
    with tempfile.TemporaryDirectory(prefix="ditto-soak-") as folder, contextlib.chdir(folder):
        figures = asyncio.run(_soak(Path(folder), options))
    print(json.dumps(figures, indent=2, sort_keys=True), file=output, flush=True)
    return 1 if figures["problems"] else 0


if __name__ == "__main__":
    sys.exit(main())
