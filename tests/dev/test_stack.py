"""The embedded stack, with real servers, real commands and kill -9."""

import asyncio
import json
import os
import shutil
import signal
import socket
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from urllib.parse import urlsplit

import httpx
import psutil
import pytest
import redis
from temporalio import workflow
from temporalio.client import Client
from temporalio.worker import UnsandboxedWorkflowRunner, Worker

from ditto_activities._engine._programs import find_program
from ditto_dev._stack import Stack
from ditto_dev._stack._folder import born
from ditto_dev._stack._supervisor import LOG_BYTES
from ditto_runtime import DittoError

COMMAND = """
import json, sys
from ditto_dev._stack import Stack
with Stack(sys.argv[1]) as stack, stack.serving("ditto"):
    print(json.dumps(stack.pids), flush=True)
    sys.stdin.read()
"""


@workflow.defn
class Nap:
    @workflow.run
    async def run(self) -> str:
        await workflow.sleep(0.05)
        return "rested"


@pytest.fixture
def home(tmp_path):
    return tmp_path / "我的 home ?#%20 'é'"


@pytest.fixture
def command(home):
    """Start another process that holds the stack until its stdin closes."""
    processes = []

    def start():
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        process = subprocess.Popen([sys.executable, "-c", COMMAND, home], start_new_session=True, **pipes)
        processes.append(process)
        return process, json.loads(process.stdout.readline() or pytest.fail(process.stderr.read().decode()))

    yield start
    for process in processes:
        with process:
            process.kill()


@pytest.fixture
def wrap(tmp_path, monkeypatch):
    """Put a script ahead of a program on PATH. `$REAL` is the program."""
    folder = tmp_path / "bin"
    folder.mkdir()

    def install(name, body):
        monkeypatch.setenv("REAL", str(find_program(name)))
        monkeypatch.setenv("PATH", f"{folder}{os.pathsep}{os.environ['PATH']}")
        script = folder / name
        script.write_text(f"#!/bin/sh\n{body}\n")
        script.chmod(0o755)
        return script

    return install


def until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(0.02)


def alive(pids):
    return {name for name, pid in pids.items() if born(pid)}


def answers(url):
    try:
        with redis.Redis.from_url(url, retry=None) as client:
            return client.ping()
    except redis.ConnectionError:
        return False


def worker(client):
    return Worker(client, task_queue="q", workflows=[Nap], workflow_runner=UnsandboxedWorkflowRunner())


def test_serves_on_loopback_with_a_private_password_and_leaves_nothing(home):
    assert Stack.running(home) is None
    assert not home.exists()
    with Stack(home) as stack:
        pids, url = stack.pids, urlsplit(stack.redis_url)
        assert stack.started
        assert alive(pids) == {"supervisor", "temporal", "redis"}
        assert answers(stack.redis_url)
        assert not answers(f"redis://127.0.0.1:{url.port}")
        namespaces = f"{stack.ui_url}/api/v1/namespaces"
        until(lambda: '"default"' in httpx.get(namespaces, trust_env=False, timeout=60).text)
        processes = [psutil.Process(pid) for pid in pids.values()]
        listening = {c.laddr.ip for p in processes for c in p.net_connections() if c.status == "LISTEN"}
        assert listening == {"127.0.0.1"}
        assert not any(url.password in " ".join(p.cmdline()) for p in processes)
        secret = [f for f in (home / "stack").iterdir() if url.password.encode() in f.read_bytes()]
        assert {f.stat().st_mode & 0o777 for f in secret} == {0o600}
        info = Stack.running(home)
        assert (info.temporal_address, info.redis_url) == (stack.temporal_address, stack.redis_url)
        assert url.password not in repr(info)
    assert alive(pids) <= {"supervisor"}
    until(lambda: not alive(pids))
    assert Stack.running(home) is None


def test_ten_holders_at_once_share_one_stack(home):
    stacks = [Stack(home) for _ in range(10)]
    with ThreadPoolExecutor(10) as pool:
        list(pool.map(Stack.__enter__, stacks))
        pids = stacks[0].pids
        try:
            assert sum(stack.started for stack in stacks) == 1
            assert len({(stack.temporal_address, stack.redis_url) for stack in stacks}) == 1
        finally:
            list(pool.map(Stack.__exit__, stacks))
    assert alive(pids) <= {"supervisor"}


def test_joining_while_it_shuts_down(home):
    with ThreadPoolExecutor(1) as pool:
        leaving = Stack(home).__enter__()
        for delay in (0, 0.01, 0.02, 0.03, 0.05):
            left = pool.submit(leaving.__exit__)
            time.sleep(delay)  # Any moment must do; these fall before, in and after the shutdown.
            leaving = Stack(home).__enter__()
            left.result()
            assert answers(leaving.redis_url)
            assert alive(leaving.pids) == {"supervisor", "temporal", "redis"}
        leaving.__exit__()


def test_outlives_its_starter_and_its_ctrl_c_and_pipes(home, command):
    starter, pids = command()
    with Stack(home) as stack:
        assert not stack.started
        os.killpg(starter.pid, signal.SIGINT)
        starter.communicate(timeout=60)  # Returns only if no server has kept the pipes open.
        assert stack.pids == pids
        assert answers(stack.redis_url)
    assert alive(pids) <= {"supervisor"}


def test_killing_the_last_holder_ends_the_servers(home, command):
    process, pids = command()
    process.kill()
    until(lambda: not alive(pids))
    assert Stack.running(home) is None


def test_a_served_queue_is_forgotten_when_its_worker_is_killed(home, command):
    with Stack(home) as stack:
        assert not stack.is_served("ditto")
        process, _ = command()
        assert stack.is_served("ditto")
        assert not stack.is_served("../other/队列")
        process.kill()
        process.wait()
        assert not stack.is_served("ditto")
        with stack.serving("../other/队列"):
            assert stack.is_served("../other/队列")
        assert not stack.is_served("../other/队列")


async def test_a_workflow_survives_kill_9_of_everything(home):
    async with Stack(home, redis=False) as stack:
        client = await Client.connect(stack.temporal_address)
        await client.start_workflow(Nap.run, id="nap", task_queue="q")
        for pid in reversed(stack.pids.values()):
            os.kill(pid, signal.SIGKILL)
    async with Stack(home, redis=False) as stack:
        assert stack.started
        client = await Client.connect(stack.temporal_address)
        async with worker(client):
            assert await client.get_workflow_handle("nap").result() == "rested"


async def test_dead_and_paused_servers_come_back_on_the_same_port(home):
    async with Stack(home) as stack:
        client = await Client.connect(stack.temporal_address)
        handle = await client.start_workflow(Nap.run, id="nap", task_queue="q")
        before = stack.pids
        for name in ("temporal", "redis"):
            os.kill(before[name], signal.SIGKILL)
        until(lambda: alive(before) == {"supervisor"} and answers(stack.redis_url))
        stack.pause("redis")
        assert not answers(stack.redis_url)
        stack.resume("redis")
        assert answers(stack.redis_url)
        stack.pause("temporal")
        assert "temporal" not in stack.pids
        stack.resume("temporal")
        async with worker(client):
            assert await handle.result() == "rested"


def test_after_the_supervisor_is_killed_the_next_holder_restores_the_same_addresses(home):
    with Stack(home) as first:
        pids = first.pids
        os.kill(pids["supervisor"], signal.SIGKILL)
        until(lambda: not alive(pids) if sys.platform == "linux" else "supervisor" not in alive(pids))
        until(lambda: Stack.running(home) is None)
        with Stack(home) as second:
            assert second.started
            assert not alive(pids)
            assert second.temporal_address == first.temporal_address
        assert answers(first.redis_url)


def test_ends_recorded_orphans_but_spares_a_reused_pid_and_avoids_a_taken_port(home):
    sleep = ["sleep", "300"]
    with subprocess.Popen(sleep) as orphan, subprocess.Popen(sleep) as other, socket.socket() as taken:
        try:
            taken.bind(("127.0.0.1", 0))
            taken.listen()
            port = taken.getsockname()[1]
            servers = {
                "temporal": {"ports": [port] * 4, "pid": orphan.pid, "born": born(orphan.pid)},
                "redis": {"ports": [port], "pid": other.pid, "born": born(other.pid) - 60},
            }
            for server in servers.values():
                server["status"] = "ready"
            (home / "stack").mkdir(parents=True)
            state = {"supervisor": other.pid, "password": "old", "servers": servers}
            (home / "stack/state.json").write_text(json.dumps(state))
            assert Stack.running(home) is None
            with Stack(home) as stack:
                assert stack.temporal_address != f"127.0.0.1:{port}"
                assert urlsplit(stack.redis_url).port != port
                assert answers(stack.redis_url)
            assert (orphan.poll(), other.poll()) == (-signal.SIGKILL, None)
        finally:
            orphan.kill()
            other.kill()


def test_a_stack_whose_home_was_deleted_leaves_its_successor_alone(home, command):
    process, pids = command()
    until(lambda: shutil.rmtree(home, ignore_errors=True) or not home.exists())
    with Stack(home) as stack:
        assert stack.started
        process.communicate(timeout=60)
        until(lambda: not alive(pids))
        assert Stack.running(home).temporal_address == stack.temporal_address


def test_redis_starts_when_a_holder_first_asks_for_it(home):
    with Stack(home, redis=False) as first:
        assert first.redis_url is None
        assert "redis" not in first.pids
        with Stack(home) as second:
            assert not second.started
            assert answers(second.redis_url)


def test_a_failed_start_shows_the_end_of_a_bounded_log(home, wrap):
    script = wrap("temporal", f"yes chatter | head -c {LOG_BYTES}; echo; echo 'no luck today' >&2; exit 3")
    with pytest.raises(DittoError, match=r"no luck today\n.*status 3") as caught, Stack(home):
        pass
    assert caught.value.code == "STACK_FAILED"
    sizes = [log.stat().st_size for log in (home / "stack").glob("temporal.log*")]
    assert len(sizes) == 2
    assert max(sizes) <= LOG_BYTES
    script.unlink()
    with Stack(home) as stack:
        assert stack.started


def test_a_database_whose_first_start_was_cut_short_is_made_again(home, wrap):
    wrap("temporal", '[ -e cut ] && exec "$REAL" "$@"; touch cut temporal.db; kill -9 $$')
    with Stack(home, redis=False) as stack:
        assert "temporal" in alive(stack.pids)
    assert (home / "stack/cut").exists()


def test_a_damaged_database_is_reported_and_kept(home):
    database = home / "stack/temporal.db"
    database.parent.mkdir(parents=True)
    database.write_text("damaged" * 1000)
    with pytest.raises(DittoError, match="not a database"), Stack(home, redis=False):
        pass
    assert database.read_text() == "damaged" * 1000


def test_a_server_behind_a_wrapper_script_starts_and_stops(home, wrap):
    wrap("redis-server", '"$REAL" "$@"; exit')
    with Stack(home) as stack:
        url = stack.redis_url
        assert answers(url)
    until(lambda: not answers(url))


async def test_cancelling_the_start_leaves_nothing(home, wrap):
    wrap("temporal", "echo $$ > pid.tmp; mv pid.tmp pid; exec sleep 300")
    entering = asyncio.create_task(Stack(home, redis=False).__aenter__())
    await asyncio.to_thread(until, (home / "stack/pid").exists)
    entering.cancel()
    with pytest.raises(asyncio.CancelledError):
        await entering
    assert not born(int((home / "stack/pid").read_text()))


def test_a_home_that_cannot_be_written_is_a_clear_error(home):
    home.mkdir(mode=0o500)
    if os.access(home, os.W_OK):  # Permissions do not bind root.
        Path(home, "stack").touch()
    with pytest.raises(DittoError, match="Set DITTO_HOME") as caught, Stack(home):
        pass
    assert caught.value.code == "HOME_UNUSABLE"
    assert Stack.running(home) is None
