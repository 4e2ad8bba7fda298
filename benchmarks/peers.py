"""The product's overhead beside its peers', on one job with a scripted model. See docs/benchmarks.md.

Prints Markdown tables, and exits 1 if a target is missed or a measure fails.
"""

import argparse
import asyncio
import os
import platform
import signal
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from contextlib import asynccontextmanager
from functools import partial
from pathlib import Path

from overhead import measures, tables
from overhead.arena import Arena
from platformdirs import user_cache_path

from ditto_dev._stack import Stack

ROOT = Path(__file__).resolve().parents[1]
MEASURES = ("kill", "stored", "latency", "cli", "load", "profile")


def install(folder, *requirements):
    """Make an environment that has only what a contestant's users would install, and give its Python."""
    python = folder / "bin/python"
    subprocess.run(["uv", "venv", "-q", "--allow-existing", "-p", sys.executable, folder], check=True)
    command = ["uv", "pip", "install", "-q", "--exact", "--compile-bytecode", "-p", python, *requirements]
    subprocess.run(command, check=True, cwd=folder)
    return python


def measure(arena, names, quick):
    """Give the figures, and the measures that failed. One failure does not cost the other figures."""
    figures, failed = defaultdict(dict), []
    steps = [(name, partial(getattr(measures, name), arena, quick)) for name in names]
    while steps:
        (name, step), start = steps.pop(0), time.monotonic()
        try:
            rows = step()
        except (RuntimeError, OSError, subprocess.SubprocessError) as error:
            print(f"{name} failed: {error} {getattr(error, 'stderr', '')}", file=sys.stderr)
            failed.append(name)
            continue
        print(f"{name}: {time.monotonic() - start:.0f} s", file=sys.stderr)
        if callable(rows):
            steps.append((name, rows))
            continue
        for row, values in rows.items():
            figures[row] |= values
    return dict(figures), failed


def parse_options(description, names, *, quick, usual=None):
    parser = argparse.ArgumentParser(description=description)
    default = ROOT.parent / "shared/peer-bench"
    parser.add_argument("--peers", type=Path, default=default, help="the peers, the job and the mock model")
    parser.add_argument("--env", type=Path, default=user_cache_path("ditto-peers"), help="where to install")
    parser.add_argument("--only", nargs="+", choices=names, default=usual or names)
    parser.add_argument("--quick", action="store_true", help=quick)
    options = parser.parse_args()
    options.peers, options.env = options.peers.resolve(), options.env.resolve()
    if not (options.peers / "mock_server.py").is_file():
        parser.error(f"{options.peers} does not hold the peers. Name their folder with --peers.")
    return options


@asynccontextmanager
async def arena_for(peers, ours, theirs):
    for stop in (signal.SIGTERM, signal.SIGINT):
        signal.signal(stop, lambda number, _: sys.exit(128 + number))
    machine = f"{platform.system()} {platform.machine()}, {os.cpu_count()} cores"
    print(f"{machine}, load {os.getloadavg()[0]:.1f}, Python {platform.python_version()}, scripted model.\n")
    with tempfile.TemporaryDirectory() as home:
        async with Stack(Path(home)) as stack:
            with Arena(stack, Path(home), peers, ours, theirs) as arena:
                yield arena


async def main():
    quick = "few rounds, 5 tasks at once, no 500 turns, and no kill of an untuned Temporal peer"
    options = parse_options(__doc__, MEASURES, quick=quick, usual=MEASURES[:-1])
    theirs = install(options.env / "peers", "-r", options.peers / "requirements.txt")
    ours = install(options.env / "product", "-c", ROOT / "constraints.txt", "-e", ROOT, "py-spy")
    async with arena_for(options.peers, ours, theirs) as arena:
        figures, failed = measure(arena, [name for name in MEASURES if name in options.only], options.quick)
    text, met = tables.report(figures)
    print(text)
    if failed:
        print(f"\nNot measured: {', '.join(failed)}.")
    return 0 if met and not failed else 1


if __name__ == "__main__":
    sys.exit(asyncio.run(main()))
