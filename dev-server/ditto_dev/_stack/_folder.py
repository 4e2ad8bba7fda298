"""The files through which holders and the supervisor coordinate.

Who is alive is told by `flock`, which the kernel releases however a process ends:

- `holders.lock` is shared by the holders. The supervisor takes it alone to shut down, so newcomers wait.
- `supervisor.lock` is held by the supervisor for its whole life.
- `gate.lock` is held for an instant around each test of a lock, so that one test never sees another.
"""

import contextlib
import fcntl
import json
import os
import time
from collections.abc import Iterator
from pathlib import Path
from typing import TypedDict

import psutil


class ServerState(TypedDict):
    status: str  # starting, ready, paused or failed
    ports: list[int]
    pid: int | None
    born: float | None


class State(TypedDict):
    supervisor: int
    password: str
    servers: dict[str, ServerState]


def _private(path: str, flags: int) -> int:
    return os.open(path, flags, 0o600)


def try_lock(descriptor: int, kind: int) -> bool:
    try:
        fcntl.flock(descriptor, kind | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


def born(pid: int) -> float | None:
    """Return when a live process started, which tells it from a later one with the same pid."""
    try:
        process = psutil.Process(pid)
        return None if process.status() == psutil.STATUS_ZOMBIE else process.create_time()
    except psutil.Error:
        return None


class Folder:
    def __init__(self, path: Path) -> None:
        self.path = path

    @contextlib.contextmanager
    def opened(self, lock: str) -> Iterator[int]:
        descriptor = _private(str(self.path / f"{lock}.lock"), os.O_RDWR | os.O_CREAT)
        try:
            yield descriptor
        finally:
            os.close(descriptor)

    @contextlib.contextmanager
    def locked(self, lock: str, kind: int = fcntl.LOCK_EX) -> Iterator[None]:
        with self.opened(lock) as descriptor:
            fcntl.flock(descriptor, kind)
            try:
                yield
            finally:
                fcntl.flock(descriptor, fcntl.LOCK_UN)  # Closing is not enough if we have forked since.

    def is_free(self, lock: str, kind: int = fcntl.LOCK_EX) -> bool:
        """Tell whether the lock could be taken now. Call it inside the gate."""
        with self.opened(lock) as descriptor:
            free = try_lock(descriptor, kind)
            fcntl.flock(descriptor, fcntl.LOCK_UN)
            return free

    def write(self, name: str, content: bytes) -> None:
        """Replace a file at once, readable by its owner alone."""
        draft = self.path / f"{name}.tmp"
        with open(draft, "wb", opener=_private) as file:
            file.write(content)
        draft.replace(self.path / name)

    def state(self, name: str = "state.json") -> State | None:
        try:
            state: State = json.loads((self.path / name).read_bytes())
        except (FileNotFoundError, ValueError):  # A power cut can leave it empty.
            return None
        return state

    def log_tail(self, name: str) -> str:
        log = self.path / f"{name}.log"
        text = log.read_bytes()[-2000:].decode(errors="replace") if log.exists() else ""
        lines = ["".join(filter(str.isprintable, line)) for line in text.splitlines()[-8:]]
        return "\n".join([f"The end of {log}:", *lines])


def end_orphans(state: State | None) -> None:
    """Kill the servers that outlived the supervisor that wrote `state`."""
    for server in state["servers"].values() if state else ():
        pid, started = server["pid"], server["born"]
        if pid and started and born(pid) == started:
            with contextlib.suppress(psutil.Error):
                psutil.Process(pid).kill()
            for _ in range(1000):
                if born(pid) != started:
                    break
                time.sleep(0.01)
