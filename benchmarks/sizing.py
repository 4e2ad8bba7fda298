"""The job of peers.py on PostgreSQL with 1, 2 and 4 worker processes: the rate, and what a task costs each part.

See docs/benchmarks.md. Prints Markdown tables. Temporal is the embedded server, on SQLite.
"""

import asyncio
import json
import time
import uuid
from pathlib import Path

import psutil
import psycopg
import redis
from overhead import stores
from overhead.arena import INLINE, STAGED
from overhead.tables import table
from peers import ROOT, arena_for, install, parse_options
from temporalio.client import Client

from ditto_runtime import Ditto, DittoPlugin
from tests.servers import PostgresServer

LAYOUTS = {"inline": INLINE, "staged": STAGED}
AT_ONCE = 24
PER_SECOND = 1_000_000 / 86_400
PARTS = ("Workers", "Temporal", "PostgreSQL", "Redis", "Model mock", "Client")
# Only a transaction that writes is given an ID.
COUNTERS = """SELECT pg_snapshot_xmax(pg_current_snapshot())::text::bigint,
    (pg_current_wal_lsn() - '0/0')::bigint, pg_database_size(current_database())"""
CONNECTIONS = (
    "SELECT count(*) FROM pg_stat_activity WHERE datname = current_database() AND application_name = 'ditto'"
)


class DurablePostgres(PostgresServer):
    @property
    def pid(self):
        return self._process.pid

    def _command(self):
        return [*super()._command(), "--fsync=on"]


def cpu_seconds(pid, *, tree=False):
    process = psutil.Process(pid)
    if not tree:
        return sum(process.cpu_times()[:2])
    return sum(sum(each.cpu_times()[:4]) for each in (process, *process.children()))


async def run_tasks(ditto, layout, at_once, seconds):
    """Keep `at_once` tasks running for `seconds`, let the last ones finish, and give their IDs."""
    done, deadline = [], time.monotonic() + seconds

    async def lane():
        while True:
            task = uuid.uuid4().hex
            prompt = json.dumps({"task": task, "turns": 5, "size": 64})
            if (answer := (await ditto.run("bench", prompt, id=task, layout=layout))["answer"]) != "done":
                raise RuntimeError(f"The task ended with {answer!r}.")
            done.append(task)
            if time.monotonic() > deadline:
                return

    await asyncio.wait_for(asyncio.gather(*(lane() for _ in range(at_once))), seconds + 240)
    return done


async def temporal_costs(ditto, tasks):
    """Give the means for a task, children included."""
    histories = [history for task in tasks for history in await ditto.task(task).histories()]
    runs = [await ditto.client.get_workflow_handle(each.workflow_id).describe() for each in histories]
    totals = {
        "Workflows": len(histories),
        "State transitions": sum(run.raw_info.state_transition_count for run in runs),
        "History events": sum(len(each.events) for each in histories),
        "History KB": sum(event.ByteSize() for each in histories for event in each.events) / 1000,
    }
    return {name: total / len(tasks) for name, total in totals.items()}


async def measure(arena, postgres, layout, count, quick):
    """Give one run's figures, by table."""
    state, url = Path(arena.new_state()), postgres.new_url()
    arena.shared["DITTO_DATABASE_URL"] = url
    workers = [arena.start(LAYOUTS[layout], str(state)) for _ in range(count)]
    client = await Client.connect(arena.stack.temporal_address, plugins=[DittoPlugin()])
    ditto = Ditto(client, task_queue=state.name)
    await run_tasks(ditto, layout, 2 * count, 0)  # It makes the tables, and warms the workers up.
    with psycopg.connect(url, autocommit=True) as sql, redis.Redis.from_url(arena.stack.redis_url) as cache:

        def counters():
            commits, log, size = sql.execute(COUNTERS).fetchone()
            return {
                "Workers": sum(cpu_seconds(each.process.pid) for each in workers) * 1000,
                "Temporal": arena.server_cpu() * 1000,
                "PostgreSQL": cpu_seconds(postgres.pid, tree=True) * 1000,
                "Redis": cpu_seconds(arena.stack.pids["redis"]) * 1000,
                "Model mock": cpu_seconds(arena.mock_process.pid) * 1000,
                "Client": time.process_time() * 1000,
                "SQL commits": commits,
                "WAL KB": log / 1000,
                "SQL KB, with indexes": size / 1000,
                "Artifacts KB": stores.file_bytes(state) / 1000,
                "Redis KB": cache.info("memory")["used_memory_dataset"] / 1000,
            }

        before, start, _ = counters(), time.monotonic(), psutil.cpu_percent()
        tasks = await run_tasks(ditto, layout, 4 if quick else AT_ONCE, 2 if quick else 30)
        rate, busy, after = len(tasks) / (time.monotonic() - start), psutil.cpu_percent(), counters()
        [(connections,)] = sql.execute(CONNECTIONS)
    memory = max(psutil.Process(each.process.pid).memory_info().rss for each in workers) / 1e6
    for worker in workers:
        worker.kill()
    used = {name: (after[name] - before[name]) / len(tasks) for name in after}
    cpu = {part: used.pop(part) for part in PARTS}
    temporal = await temporal_costs(ditto, tasks[-4:])
    return {
        "Throughput": {
            "Tasks": len(tasks),
            "Tasks per second": rate,
            "Machine busy, %": busy,
            "SQL connections": connections,
            "Largest worker, MB": memory,
        },
        "CPU for a task, ms": cpu | {"In all": sum(cpu.values())},
        "Temporal, for a task": temporal,
        "Stores, for a task": used,
        # For a million tasks, a KB each is a GB.
        "A million tasks a day, evenly spread": {
            **{f"{part}, busy cores": cpu[part] * PER_SECOND / 1000 for part in PARTS[:4]},
            "SQL commits per second": used["SQL commits"] * PER_SECOND,
            "State transitions per second": temporal["State transitions"] * PER_SECOND,
            "SQL and artifacts, GB a day": used["SQL KB, with indexes"] + used["Artifacts KB"],
            "History, GB a day": temporal["History KB"],
        },
    }


def shown(value):
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


async def main():
    options = parse_options(__doc__, list(LAYOUTS), quick="1 and 2 workers, with 4 tasks at once for 2 s")
    theirs = install(options.env / "peers", "-r", options.peers / "requirements.txt")
    ours = install(options.env / "sizing", "-c", ROOT / "constraints.txt", "-e", f"{ROOT}[postgres]")
    runs = {}
    with DurablePostgres() as postgres:
        async with arena_for(options.peers, ours, theirs) as arena:
            for layout in options.only:
                for count in (1, 2) if options.quick else (1, 2, 4):
                    runs[f"`{layout}`", str(count)] = await measure(
                        arena, postgres, layout, count, options.quick
                    )
    for heading, columns in next(iter(runs.values())).items():
        rows = [[*run, *map(shown, figures[heading].values())] for run, figures in runs.items()]
        print(table([heading, "Worker processes", *columns], rows), end="\n\n")


if __name__ == "__main__":
    asyncio.run(main())
