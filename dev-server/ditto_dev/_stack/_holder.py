"""A command's hold on the embedded stack."""

import asyncio
import contextlib
import fcntl
import hashlib
import os
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal, Self

from ditto_activities._internal import find_program
from ditto_runtime import DittoError
from ditto_runtime._internal import disk_full

from ._folder import Folder, State, born, end_orphans, try_lock
from ._servers import LOOPBACK, RECIPES

ServerName = Literal["temporal", "redis"]

_PROGRAMS = {"temporal": "temporal", "redis": "redis-server"}
_START_SECONDS = 120
_STOP_SECONDS = 30
_POLL_SECONDS = 0.01
_MAX_SUPERVISORS = 3

# Forks, so that the supervisor is no holder's child, and loads it under a bare package, since importing
# ours would bring in Temporal's SDK.
_BOOT = """\
import os, sys
if os.fork(): os._exit(0)
sys.modules["ditto_stack"] = package = type(sys)("ditto_stack")
package.__path__ = [sys.argv[1]]
from ditto_stack._supervisor import supervise
supervise(sys.argv[2])
"""


@dataclass(frozen=True)
class StackInfo:
    """Where a stack listens. `pids` has `supervisor` and whichever of `temporal` and `redis` are running."""

    temporal_address: str
    ui_url: str
    redis_url: str | None = field(repr=False)  # Holds the password.
    pids: dict[str, int]


def _describe(state: State) -> StackInfo:
    servers = state["servers"]
    port, ui_port, *_ = servers["temporal"]["ports"]
    redis = servers["redis"]["ports"]
    return StackInfo(
        temporal_address=f"{LOOPBACK}:{port}",
        ui_url=f"http://{LOOPBACK}:{ui_port}",
        redis_url=f"redis://:{state['password']}@{LOOPBACK}:{redis[0]}/0" if redis else None,
        pids={"supervisor": state["supervisor"]} | {n: s["pid"] for n, s in servers.items() if s["pid"]},
    )


def _folder(home: Path) -> Folder:
    return Folder(Path(home).expanduser().absolute() / "stack")


def _queue_lock(task_queue: str) -> str:
    return f"queue-{hashlib.sha256(os.fsencode(task_queue)).hexdigest()[:32]}"


class Stack:
    """Joins the servers that run for `home`, or starts them. Enter it with `with` or `async with`.

    They stay up until the last holder leaves, however it ends, and one that dies is restarted on the same
    port. Temporal's state is kept in `home`. `notice` is told if a program has to be installed first.
    """

    def __init__(
        self, home: Path, *, redis: bool = True, notice: Callable[[str], object] | None = None
    ) -> None:
        self.home = home
        self.started = False
        """Whether this holder started the stack, rather than joining it."""
        self._folder = _folder(home)
        self._names = ["temporal", "redis"] if redis else ["temporal"]
        self._notice = notice
        self._hold = contextlib.ExitStack()
        self._info: StackInfo | None = None

    @staticmethod
    def running(home: Path) -> StackInfo | None:
        """Describe the stack if it is up. This starts nothing, and does not keep it up."""
        folder = _folder(home)
        with contextlib.suppress(OSError):
            if folder.state():
                with folder.locked("gate"):
                    state = None if folder.is_free("supervisor") else folder.state()
                if state and state["servers"]["temporal"]["status"] == "ready":
                    return _describe(state)
        return None

    @property
    def temporal_address(self) -> str:
        return self._joined().temporal_address

    @property
    def ui_url(self) -> str:
        """Temporal's web UI, which reaches the server about a second after a start."""
        return self._joined().ui_url

    @property
    def redis_url(self) -> str | None:
        """The URL with its password, or None if this holder asked for no Redis."""
        return self._joined().redis_url if "redis" in self._names else None

    @property
    def pids(self) -> dict[str, int]:
        """The processes as they are now, since a restart changes them. See `StackInfo`."""
        joined, state = self._joined(), self._folder.state()
        return (_describe(state) if state else joined).pids

    def __enter__(self) -> Self:
        try:
            for _ in self._join(self._prepare()):
                time.sleep(_POLL_SECONDS)
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        for _step in self._leave():
            time.sleep(_POLL_SECONDS)

    async def __aenter__(self) -> Self:
        try:
            for _ in self._join(await asyncio.to_thread(self._prepare)):
                await asyncio.sleep(_POLL_SECONDS)
        except BaseException:
            await self.__aexit__()
            raise
        return self

    async def __aexit__(self, *_: object) -> None:
        for _step in self._leave():
            await asyncio.sleep(_POLL_SECONDS)

    @contextlib.contextmanager
    def serving(self, task_queue: str) -> Iterator[None]:
        """Tell other holders that this process runs a worker on the queue, until it leaves or dies."""
        with self._folder.locked(_queue_lock(task_queue), fcntl.LOCK_SH):
            yield

    def is_served(self, task_queue: str) -> bool:
        """Tell whether any holder, this one included, is inside `serving` for the queue."""
        with self._folder.locked("gate"):
            return not self._folder.is_free(_queue_lock(task_queue))

    def pause(self, name: ServerName) -> None:
        """For tests of outages: kill a server and keep it down, for every holder, until `resume`."""
        self._switch(name, "paused")

    def resume(self, name: ServerName) -> None:
        """Start a paused server on the same port, and wait until it is ready. Redis comes back empty."""
        self._switch(name, "ready")

    def _switch(self, name: str, status: str) -> None:
        self._joined()
        if name not in self._names:
            raise DittoError("INVALID_INPUT", f"No server {name!r}. Choose from {', '.join(self._names)}.")
        marker = self._folder.path / f"{name}.paused"
        if status == "paused":
            marker.touch()
        else:
            marker.unlink(missing_ok=True)
        deadline = time.monotonic() + _START_SECONDS
        while not (state := self._folder.state()) or state["servers"][name]["status"] != status:
            if time.monotonic() > deadline:
                raise self._failure(name, f"was not {status} within {_START_SECONDS} s")
            time.sleep(_POLL_SECONDS)

    def _joined(self) -> StackInfo:
        if self._info is None:
            raise RuntimeError("Enter the Stack first, with `with` or `async with`.")
        return self._info

    def _prepare(self) -> dict[str, Path]:
        with self._explaining_files():
            self._folder.path.mkdir(mode=0o700, parents=True, exist_ok=True)
        return {name: find_program(_PROGRAMS[name], self._notice) for name in self._names}

    def _join(self, programs: dict[str, Path]) -> Iterator[None]:
        """Hold the stack and see it ready, yielding wherever the caller should wait a moment."""
        folder, supervisors = self._folder, 0
        deadline = time.monotonic() + _START_SECONDS
        with self._explaining_files():
            holders = self._hold.enter_context(folder.opened("holders"))
            self._hold.callback(fcntl.flock, holders, fcntl.LOCK_UN)
            while True:
                state = None
                with folder.locked("gate"):
                    if try_lock(holders, fcntl.LOCK_SH):
                        supervisors += self._request(programs)
                        state = folder.state()
                self.started = supervisors > 0
                late = self._awaited(state)
                if state and not late:
                    self._info = _describe(state)
                    return
                if supervisors > _MAX_SUPERVISORS:
                    raise self._failure("supervisor", "did not start")
                if time.monotonic() > deadline:
                    raise self._failure(late[0], f"was not ready within {_START_SECONDS} s")
                yield

    def _awaited(self, state: State | None) -> list[str]:
        if state is None:
            return ["supervisor"]
        late = []
        for name in self._names:
            server = state["servers"][name]
            if server["status"] == "failed":
                raise self._failure(name, "did not start")
            alive = server["status"] == "ready" and server["pid"] and born(server["pid"])
            if not alive and server["status"] != "paused":
                late.append(name)
        return late

    def _request(self, programs: dict[str, Path]) -> bool:
        """Ask for the servers, and return whether that took a new supervisor. Call it inside the gate."""
        path = self._folder.path
        with self._folder.opened("supervisor") as lock:
            vacant = try_lock(lock, fcntl.LOCK_EX)
            if vacant:
                with contextlib.suppress(FileNotFoundError):
                    (path / "state.json").replace(path / "crashed.json")
                for name in RECIPES:
                    (path / f"{name}.paused").unlink(missing_ok=True)
                    (path / f"{name}.wanted").unlink(missing_ok=True)
            for name, program in programs.items():
                if not (path / f"{name}.wanted").exists():
                    self._folder.write(f"{name}.wanted", os.fsencode(program))
            if vacant:
                with (path / "supervisor.log").open("wb") as log:
                    subprocess.run(
                        [sys.executable, "-P", "-c", _BOOT, Path(__file__).parent, path],
                        stdin=subprocess.DEVNULL,
                        stdout=log,
                        stderr=log,
                        pass_fds=[lock],
                        start_new_session=True,
                    )
        return vacant

    def _leave(self) -> Iterator[None]:
        """Let go and, if nobody else holds the stack, yield until its servers have gone."""
        folder, self._info = self._folder, None
        self._hold.close()
        deadline = time.monotonic() + _STOP_SECONDS
        with contextlib.suppress(OSError):  # The home may be gone or read-only.
            while time.monotonic() < deadline:
                with folder.locked("gate"):
                    if not folder.is_free("holders") and folder.is_free("holders", fcntl.LOCK_SH):
                        return
                    if folder.is_free("supervisor"):
                        end_orphans(folder.state())
                        return
                yield

    def _failure(self, name: str, what: str) -> DittoError:
        return DittoError(
            "STACK_FAILED",
            f"The embedded stack's {name} {what}. Mend what its log reports, or set TEMPORAL_ADDRESS and "
            f"DITTO_REDIS_URL to use servers of your own. {self._folder.log_tail(name)}",
        )

    @contextlib.contextmanager
    def _explaining_files(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise disk_full(error) or DittoError(
                "HOME_UNUSABLE",
                f"Cannot keep the embedded stack's state in {self._folder.path}: {error.strerror or error}. "
                "Set DITTO_HOME to a folder that you can write to.",
            ) from error
