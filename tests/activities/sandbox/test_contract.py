"""One contract, against every engine. Podman takes part if CONTAINER_HOST names a service with the test image."""

import asyncio
import json
import os
import secrets
import socket
import subprocess
import sys

import docker
import psutil
import pytest

from ditto_activities._engine._sandbox_settings import SandboxSettings
from ditto_activities._sandbox._runner import Sandbox
from ditto_runtime import DittoError
from tests.sandbox_image import build_sandbox_image, docker_client
from tests.support import until


def containers_of(engine, pid):
    if engine == "bubblewrap":
        return []
    api = docker_client().api if engine == "docker" else docker.APIClient(os.environ["CONTAINER_HOST"])
    return api.containers(all=True, filters={"label": f"ditto.sandbox.pid={pid}"})


def marked(mark):
    return [p for p in psutil.process_iter(["cmdline"]) if mark in (p.info["cmdline"] or [])]


@pytest.fixture(params=["docker", "bubblewrap", *(["podman"] if "CONTAINER_HOST" in os.environ else [])])
def engine(request):
    if request.param == "bubblewrap" and sys.platform != "linux":
        pytest.skip("bubblewrap needs Linux")
    return request.param


@pytest.fixture
def mark():
    return secrets.token_hex(8)


@pytest.fixture
def make(engine, mark):
    image = None if engine == "bubblewrap" else build_sandbox_image()
    yield lambda **limits: Sandbox(SandboxSettings(engine=engine, image=image, **limits))
    assert not marked(mark)
    assert not [child for child in psutil.Process().children() if child.name() == "bwrap"]
    assert not containers_of(engine, os.getpid())


@pytest.fixture
def python(make, mark):
    return lambda code, **limits: make(**limits).run(["python", "-c", code, mark])


async def test_streams_status_and_text_pass_unchanged(make, engine):
    text = 'it\'s $(id) `id` "世界"\n*'
    script = 'cat; printf %s "$1" "$NOTE" >&2; exit 3'
    data = bytes(range(256)) * 4096
    run = await make().run(["sh", "-c", script, "sh", text], stdin=data, env={"NOTE": text})
    assert (run.exit_code, run.stopped, run.stderr.decode()) == (3, None, text * 2)
    assert run.stdout == data
    isolation = json.loads(json.dumps(run.isolation))
    assert (isolation["engine"], isolation["limits"]["memory_mb"]) == (engine, 2048)
    assert bool(isolation["image_id"]) == (engine != "bubblewrap")


async def test_files_are_copied_in_and_only_regular_files_come_back(make, tmp_path):
    source, out = tmp_path / "source", tmp_path / "out"
    for number in range(5000):
        path = source / f"d{number % 50}" / f"{number}.txt"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text("old")
    (source / "go.sh").write_text(
        "#!/bin/sh\nls d*/* | wc -l; echo new >d0/0.txt; mkdir -p a/b; echo 1 >'a/b/报 告.xml'; echo 2 >top.xml\n"
        "ln top.xml twin.xml; ln -s /etc/passwd link.xml; mkfifo pipe.xml\n"
    )
    (source / "go.sh").chmod(0o755)
    run = await make().run(["./go.sh"], files=source, collect=["**/*.xml", "d0/0.txt", "absent"], into=out)
    assert (run.stdout, run.stderr) == (b"5000\n", b"")
    expected = {"a/b/报 告.xml": "1\n", "top.xml": "2\n", "twin.xml": "2\n", "d0/0.txt": "new\n"}
    assert {name: path.read_text() for name, path in run.files.items()} == expected
    assert (source / "d0/0.txt").read_text() == "old"


async def test_pytest_and_node_test_work(make, tmp_path):
    (tmp_path / "test_a.py").write_text("def test_good(): assert 1\ndef test_bad(): assert 0\n")
    (tmp_path / "a.test.js").write_text("require('node:test')('adds', () => {});\n")
    first, second = await asyncio.gather(
        make().run(["pytest", "--junitxml=r.xml"], files=tmp_path, collect=["r.xml"], into=tmp_path / "out"),
        make().run(["node", "--test", "--test-reporter=tap"], files=tmp_path),
    )
    assert first.exit_code == 1 and b"1 failed, 1 passed" in first.stdout
    assert 'name="test_bad"' in first.files["r.xml"].read_text()
    assert second.exit_code == 0 and b"# pass 1" in second.stdout


SLEEPERS = """
import os, time
try:
    for _ in range(200):
        if os.fork() == 0:
            break
except OSError:
    pass
time.sleep(100)
"""
HOG = "import time; held = [b'x' * 2**20 for _ in range(400)]; time.sleep(100)"


@pytest.mark.parametrize(
    ("code", "limits", "stopped", "says"),
    [
        ("while True: pass", {"seconds": 1}, "timeout", "more than 1 seconds"),
        (HOG, {"memory_mb": 100}, "memory", "100 MB of memory"),
        (SLEEPERS, {"processes": 32}, "processes", "32 processes"),
        ("while True: print('x' * 999)", {"output_bytes": 50_000}, "output", "50,000 bytes"),
        (
            "import os\nwhile True: os.write(2, b'x' * 999)",
            {"output_bytes": 50_000},
            "output",
            "50,000 bytes",
        ),
        ("open('big', 'wb').write(b'x' * 2**24)", {"scratch_mb": 4}, "disk", "4 MB of scratch"),
    ],
    ids=["loop", "memory", "processes", "stdout", "stderr", "disk"],
)
async def test_a_broken_limit_stops_the_run(python, code, limits, stopped, says):
    run = await python(code, **limits)
    assert run.stopped == stopped and run.exit_code != 0
    assert says in run.message and f"sandbox.{next(iter(limits))}" in run.message
    assert len(run.stdout) + len(run.stderr) <= 50_000


async def test_files_count_as_memory(make):
    script = "head -c 200000000 /dev/zero >big; sleep 100"
    assert (await make(memory_mb=64).run(["sh", "-c", script])).stopped == "memory"


async def test_too_much_to_collect(make, tmp_path):
    run = await make(collect_bytes=1000).run(["truncate", "-s", "10G", "big"], collect=["big"], into=tmp_path)
    assert (run.stopped, run.files) == ("output", {})
    assert "collect_bytes" in run.message


async def test_a_host_file_cannot_be_read(make, tmp_path):
    secret = tmp_path / "secret"
    secret.write_text("private")
    (tmp_path / "source").mkdir()
    (tmp_path / "source/link").symlink_to(secret)
    run = await make().run(["cat", str(secret), "link", __file__], files=tmp_path / "source")
    assert (run.exit_code, run.stdout, run.stderr.count(b"No such file")) == (1, b"", 3)


async def test_a_host_listener_cannot_be_reached(python):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        run = await python(f"import socket; socket.create_connection({listener.getsockname()}, 5)")
        assert b"ConnectionRefusedError" in run.stderr
        listener.setblocking(False)
        with pytest.raises(BlockingIOError):
            listener.accept()


async def test_no_environment_privilege_or_writable_root(make, engine, monkeypatch):
    monkeypatch.setenv("DITTO_TEST_SECRET", "private")
    script = "env; echo core=$(ulimit -Hc); cat /proc/self/status; touch /x /usr/bin/x /etc/x"
    run = await make().run(["sh", "-c", f"{script}; touch /var/tmp/x 2>/dev/null"])
    assert b"DITTO_TEST_SECRET" not in run.stdout
    for line in (b"HOME=/tmp", b"core=0", b"Uid:\t65534", b"NoNewPrivs:\t1"):
        assert line in run.stdout
    # Bubblewrap can leave the newest capabilities in the bounding set, which grants none under NoNewPrivs.
    for kind in ("Inh", "Prm", "Eff", "Amb", *["Bnd"] * (engine != "bubblewrap")):
        assert f"Cap{kind}:\t{0:016}".encode() in run.stdout
    assert run.stderr.count(b"Read-only file system") == 3 and run.exit_code == 1


async def test_a_background_process_ends_with_the_command(python):
    run = await python("import os, time\nif os.fork() == 0: os.setsid(); time.sleep(1000)", seconds=60)
    assert (run.exit_code, run.stopped) == (0, None)


async def test_a_missing_command_is_named(make):
    with pytest.raises(DittoError, match="no program 'no-such-program'") as raised:
        await make().run(["no-such-program"])
    assert raised.value.code == "SANDBOX_COMMAND_MISSING"


@pytest.mark.skipif(sys.platform != "linux", reason="looks for the sandbox's processes on the host")
async def test_cancellation_leaves_nothing(python, mark):
    task = asyncio.create_task(python("import time; time.sleep(1000)"))
    await until(lambda: marked(mark), 60)
    task.cancel()
    with pytest.raises(asyncio.CancelledError):
        await task


OWNER = """
import asyncio, os
from ditto_activities._sandbox._runner import Sandbox
from ditto_activities._engine._sandbox_settings import SandboxSettings
sandbox = Sandbox(SandboxSettings.model_validate_json(os.environ["SETTINGS"]))
asyncio.run(sandbox.run(["python", "-c", "import time; time.sleep(1000)", os.environ["MARK"]]))
"""


@pytest.mark.skipif(sys.platform != "linux", reason="looks for the sandbox's processes on the host")
async def test_a_killed_owner_leaves_nothing(make, mark, engine):
    env = os.environ | {"SETTINGS": make().settings.model_dump_json(), "MARK": mark}
    with subprocess.Popen([sys.executable, "-c", OWNER], env=env) as owner:
        try:
            await until(lambda: marked(mark), 60)
            await make().reap()
            assert marked(mark), "a live worker's run was reaped"
            assert engine == "bubblewrap" or containers_of(engine, owner.pid)
        finally:
            owner.kill()
    await until(lambda: not marked(mark) and not containers_of(engine, owner.pid), 60)
