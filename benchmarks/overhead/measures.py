"""The measures. Each gives its figures by row and contestant."""

import signal
import subprocess
import time
import uuid
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from statistics import median

from . import stores
from .arena import BY_REFERENCE, EMPTY, INLINE, OURS, PEERS, SERVERLESS, STAGED, TEMPORAL_PEERS, UNBUNDLED
from .sampling import shares

WIDTH = 50


def _in_turns(names, rounds, measure):
    """Measure each in every round, starting with another each time, so that a change of load hits all alike."""
    samples = {name: [] for name in names}
    for turn in range(rounds):
        for name in names[turn % len(names) :] + names[: turn % len(names)]:
            samples[name].append(measure(name))
    return samples


def _medians(samples, figure):
    return {name: median(map(figure, taken)) for name, taken in samples.items()}


def one_at_a_time(arena, names, rounds):
    ready = {name: arena[name] for name in names}
    samples = _in_turns(names, rounds, lambda name: ready[name].ask("timed", 1))
    return _medians(samples, lambda s: s["seconds"] * 1000), _medians(samples, lambda s: s["cpu"] * 1000)


def latency(arena, quick):
    wall, cpu = one_at_a_time(arena, [*OURS, EMPTY, *PEERS], 2 if quick else 28)
    return {"latency": wall, "cpu": cpu}


def load(arena, quick):
    ready, width = {name: arena[name] for name in (*OURS, UNBUNDLED, *PEERS)}, 5 if quick else WIDTH

    def timed(name):
        before = arena.server_cpu()
        return ready[name].ask("timed", width) | {"server": (arena.server_cpu() - before) / width}

    samples = _in_turns(list(ready), 1 if quick else 3, timed)
    return {
        "throughput": _medians(samples, lambda s: width / s["seconds"]),
        "load_cpu": _medians(samples, lambda s: s["cpu"] * 1000),
        "server_cpu": _medians(samples, lambda s: s["server"] * 1000),
        "memory": {name: max(s["rss"] for s in taken) / 1e6 for name, taken in samples.items()},
    }


def stored_by(arena, name, turns):
    """Run one task with 4 KB outputs on empty stores, and give the bytes that it leaves in each place."""
    state = Path(arena.new_state())
    contestant = arena.start(name, str(state))
    own = contestant.ask("history", turns, 4096)
    contestant.kill()
    if name in SERVERLESS:
        return {"history": 0, "sql": own}
    if name not in OURS:
        return {"history": own, "files": stores.file_bytes(state)}
    return {
        "history": own,
        "sql": stores.sql_bytes(state / "ditto.sqlite"),
        "files": stores.file_bytes(state) - sum(path.stat().st_size for path in state.glob("ditto.sqlite*")),
        "redis": stores.redis_bytes(arena.stack.redis_url, f"{state}:"),
    }


def stored(arena, quick):
    """Nothing is timed here, so two run at once, the longest first."""
    runs = [] if quick else [(STAGED, 500), (INLINE, 500)]
    runs += [(name, 50) for name in (*OURS, *PEERS, BY_REFERENCE)]
    figures = {}
    with ThreadPoolExecutor(2) as pool:
        for (name, turns), places in zip(
            runs, pool.map(lambda run: stored_by(arena, *run), runs), strict=True
        ):
            total = sum(places.values())
            for place, size in (places | {"stores": total - places["history"], "all": total}).items():
                figures.setdefault(f"{place}_{turns}", {})[name] = size / 1000
    return figures


def profile(arena, quick):
    """Python's threads share their CPU time as py-spy's samples do. The rest is Temporal's core, in Rust."""
    worker, file, tasks = arena[INLINE], arena.home / "profile.txt", 10 if quick else 100
    options = ["--format=raw", "--full-filenames", "--nonblocking", "--rate=200", f"--output={file}"]
    command = [arena.ours.with_name("py-spy"), "record", f"--pid={worker.process.pid}", *options]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as spy:
        try:
            spy.stdout.readline()  # It has attached.
            before = worker.ask("cpu")
            for _ in range(tasks):
                worker.ask("task")
            after = worker.ask("cpu")
        finally:
            spy.send_signal(signal.SIGINT)
            spy.communicate()
    total, python = ((end - start) * 1000 / tasks for start, end in zip(before, after, strict=True))
    parts = {name: share * python for name, share in shares(file.read_text()).items()}
    return {"profile": parts | {"Temporal's core": total - python, "In all": total}}


def cli(arena, quick):
    dittoctl, task = arena.ours.with_name("dittoctl"), arena[INLINE].ask("task")
    commands = {
        "import": [arena.ours, "-c", "import temporalio.client"],
        "help": [dittoctl, "--help"],
        "result": [dittoctl, "result", task, "--json"],
    }

    def run(argv, **more):
        env = arena.clean | {"DITTO_HOME": str(arena.home)} | more
        return subprocess.run(argv, env=env, cwd=arena.home, check=True, capture_output=True, text=True)

    def timed(name):
        start = time.perf_counter()
        run(commands[name])
        return (time.perf_counter() - start) * 1000

    figures = _medians(_in_turns(list(commands), 3 if quick else 15, timed), float)
    figures["help_imports"] = run(commands["help"], PYTHONPROFILEIMPORTTIME="1").stderr.count(" temporalio")
    return {name: {"cli": figure} for name, figure in figures.items()}


def kill_and_resume(arena, name):
    """Kill a worker after its third effect and before the tool returns, and start another at once."""
    task, state = uuid.uuid4().hex, arena.new_state()
    first = arena.start(name, state, crash="plain")
    first.tell("task", 5, 64, task)
    arena.wait_for(task, lambda effects: "2" in effects)
    first.kill()
    killed = time.time()
    second = arena.start(name, state, crash="plain")
    second.tell("resume", task)
    return task, killed, second


def repeated(effects):
    return sum(len(times) - 1 for times in effects.values())


def kill(arena, quick):
    """Return a function that gives the figures, since untuned peers wait a minute for a timeout."""
    names = [name for name in (*OURS, *PEERS) if not (quick and name in TEMPORAL_PEERS)]
    victims = {name: kill_and_resume(arena, name) for name in names}

    def figures():
        seconds, repeats = {}, {}
        for name, (task, killed, second) in victims.items():
            if (answer := second.reply()) != "done":
                raise RuntimeError(f"After the kill, {name} ended with {answer!r}.")
            effects = arena.wait_for(task, bool)
            seconds[name] = effects["3"][0] - killed
            repeats[name] = repeated(effects)
        return {"recovery": seconds, "repeats": repeats}

    return figures
