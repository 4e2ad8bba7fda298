"""Finding programs, and really installing one from a channel that the test builds."""

import io
import json
import os
import socket
import subprocess
import sys
import tarfile
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from ditto_activities._engine import _programs
from ditto_activities._engine._programs import find_program, locate_program
from ditto_runtime import DittoError

SCRIPT = b"#!/bin/sh\necho installed\n"
STALLED_INSTALL = """
import sys, time
from ditto_activities._engine import _programs

async def install_and_stall(*arguments, install=_programs._install):
    await install(*arguments)
    print("unpacked", flush=True)
    time.sleep(300)

_programs._CHANNEL, _programs._install = sys.argv[1], install_and_stall
_programs.find_program("rg")
"""


@pytest.fixture(autouse=True)
def user(tmp_path, monkeypatch):
    """A user with an empty home and nothing on PATH."""
    home = tmp_path / "hé 家"
    home.mkdir()
    monkeypatch.setenv("HOME", str(home))
    monkeypatch.setenv("PATH", str(tmp_path / "bin"))
    monkeypatch.delenv("XDG_CACHE_HOME", raising=False)
    return home


@pytest.fixture
def channel(tmp_path, monkeypatch):
    folder = tmp_path / "channel/noarch"
    folder.mkdir(parents=True)
    record = {"name": "ripgrep", "version": "1", "build": "0", "build_number": 0, "subdir": "noarch"}
    paths = {"paths_version": 1, "paths": [{"_path": "bin/rg", "path_type": "hardlink"}]}
    files = {"info/index.json": json.dumps(record).encode(), "info/paths.json": json.dumps(paths).encode()}
    with tarfile.open(folder / "ripgrep-1-0.tar.bz2", "w:bz2") as package:
        for name, content in (files | {"bin/rg": SCRIPT}).items():
            member = tarfile.TarInfo(name)
            member.size, member.mode, member.mtime = len(content), 0o755, int(time.time())
            package.addfile(member, io.BytesIO(content))
    (folder / "repodata.json").write_text(json.dumps({"packages": {"ripgrep-1-0.tar.bz2": record}}))
    monkeypatch.setattr(_programs, "_CHANNEL", folder.parent.as_uri())
    return folder.parent.as_uri()


def test_path_comes_first_and_asking_writes_nothing(tmp_path, user):
    assert locate_program("rg") is None
    program = tmp_path / "bin/rg"
    program.parent.mkdir()
    program.touch(0o755)
    assert locate_program("rg") == find_program("rg", pytest.fail) == program
    assert not os.listdir(user)


def test_an_unknown_program_is_refused():
    with pytest.raises(DittoError, match="Choose from temporal"):
        find_program("../vim")


async def test_installs_once_inside_an_event_loop(channel, user):
    notices = []
    program = find_program("rg", notices.append)
    assert program.is_relative_to(user)
    assert subprocess.check_output([program]) == b"installed\n"
    assert locate_program("rg") == find_program("rg", notices.append) == program
    assert len(notices) == 1
    assert "rg is not on PATH" in notices[0]


def test_those_waiting_on_a_killed_install_make_one_whole_install(channel, user, monkeypatch):
    installs, install = [], _programs._install
    monkeypatch.setattr(_programs, "_install", lambda *args: installs.append(args) or install(*args))
    argv = [sys.executable, "-c", STALLED_INSTALL, channel]
    with subprocess.Popen(argv, stdout=subprocess.PIPE) as process, ThreadPoolExecutor(4) as pool:
        try:
            assert process.stdout.readline() == b"unpacked\n"
            next(user.glob("**/programs/rg/bin/rg")).write_bytes(SCRIPT[:5])
            assert locate_program("rg") is None
            waiting = [pool.submit(find_program, "rg") for _ in range(4)]
        finally:
            process.kill()
        assert {future.result().read_bytes() for future in waiting} == {SCRIPT}
    assert len(installs) == 1


def test_offline_is_a_clear_error(monkeypatch):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        monkeypatch.setattr(_programs, "_CHANNEL", f"http://127.0.0.1:{closed.getsockname()[1]}/channel")
        monkeypatch.setenv("NO_PROXY", "127.0.0.1")
        with pytest.raises(DittoError, match=r"Check the network.*install ripgrep yourself") as caught:
            find_program("rg")
    assert caught.value.code == "PROGRAM_UNAVAILABLE"
    assert locate_program("rg") is None
