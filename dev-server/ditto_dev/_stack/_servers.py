"""How each server is launched, and how it says that it is ready."""

import json
import os
import socket
from abc import ABC, abstractmethod

from ._folder import Folder

LOOPBACK = "127.0.0.1"

_UNLIMITED = 100_000
_DYNAMIC_CONFIG = {
    "frontend.enableServerVersionCheck": False,
    "system.enableActivityEagerExecution": True,
    # By default each hop between workflow and activity waits for a 20 Hz poll.
    "history.transferProcessorMaxPollRPS": 1000,
    "history.timerProcessorMaxPollRPS": 1000,
    "history.visibilityProcessorMaxPollRPS": 1000,
    # By default no timer or timeout fires sooner than a second after it is set.
    "history.timerProcessorMaxTimeShift": "20ms",
    # Finished tasks are dropped only at a checkpoint. By default a short command never reaches one, and each
    # start would work through the tasks of all the commands before it.
    "history.transferProcessorUpdateAckInterval": "250ms",
    "history.timerProcessorUpdateAckInterval": "250ms",
    "history.visibilityProcessorUpdateAckInterval": "250ms",
    # With one partition, a waiting task never sits where no worker polls.
    "matching.numTaskqueueReadPartitions": 1,
    "matching.numTaskqueueWritePartitions": 1,
    "frontend.rps": _UNLIMITED,
    "frontend.namespaceRPS": _UNLIMITED,
    "frontend.namespaceRPS.visibility": _UNLIMITED,
    "frontend.persistenceMaxQPS": _UNLIMITED,
    "history.rps": _UNLIMITED,
    "history.persistenceMaxQPS": _UNLIMITED,
    "matching.rps": _UNLIMITED,
    "matching.persistenceMaxQPS": _UNLIMITED,
}


def environment() -> dict[str, str]:
    """Return our environment without Temporal's client settings, which are meant for another server."""
    kept = {name: value for name, value in os.environ.items() if not name.startswith("TEMPORAL_")}
    # Redis refuses to start under a locale that is not installed.
    return kept | {"TEMPORAL_VERSION_CHECK_DISABLED": "1", "LC_ALL": "C"}


class Recipe(ABC):
    """Servers run inside the folder and name files relative to it, so its path needs no quoting."""

    port_count: int
    banner: bytes
    startup_file: str
    """Only the start needs it, so it is removed once the server is ready."""

    def __init__(self, folder: Folder, password: str) -> None:
        self.folder = folder
        self.password = password

    @abstractmethod
    def prepare(self, ports: list[int]) -> list[str]:
        """Get the server's files ready and return its arguments."""

    def is_healthy(self, ports: list[int]) -> bool:
        """Say whether a server that listens also serves."""
        return True


class Temporal(Recipe):
    port_count = 4
    banner = b"Metrics: "
    startup_file = "temporal.unfinished"

    def prepare(self, ports: list[int]) -> list[str]:
        # The server creates its tables only in a new file, so one whose first start was cut short is
        # unusable. No client has seen it, so it holds nothing.
        unfinished = self.folder.path / self.startup_file
        if unfinished.exists() or not (self.folder.path / "temporal.db").exists():
            unfinished.touch()
            for suffix in ("", "-wal", "-shm", "-journal"):
                (self.folder.path / f"temporal.db{suffix}").unlink(missing_ok=True)
        flags = ("--port", "--ui-port", "--http-port", "--metrics-port")
        return [
            *("server", "start-dev", "--db-filename=temporal.db", "--log-level=error"),
            *(f"--ip={LOOPBACK}", f"--ui-ip={LOOPBACK}"),
            *(f"{flag}={port}" for flag, port in zip(flags, ports, strict=True)),
            *("--sqlite-pragma=journal_mode=WAL", "--sqlite-pragma=synchronous=FULL"),
            *(f"--dynamic-config-value={key}={json.dumps(value)}" for key, value in _DYNAMIC_CONFIG.items()),
        ]

    def is_healthy(self, ports: list[int]) -> bool:
        # The call that a client makes as it connects, which is refused for a moment after the ports open.
        try:
            with socket.create_connection((LOOPBACK, ports[2]), timeout=1) as api:
                api.sendall(b"GET /api/v1/system-info HTTP/1.0\r\nHost: localhost\r\n\r\n")
                return api.recv(12).endswith(b" 200")
        except OSError:
            return False


class Redis(Recipe):
    port_count = 1
    banner = b"Ready to accept connections"
    startup_file = "redis.conf"

    def prepare(self, ports: list[int]) -> list[str]:
        # Nothing is saved, since Context is rebuilt from Memory.
        settings = f'bind {LOOPBACK}\nport {ports[0]}\nrequirepass {self.password}\nsave ""\nappendonly no\n'
        self.folder.write(self.startup_file, settings.encode())
        return [f"./{self.startup_file}"]


RECIPES: dict[str, type[Recipe]] = {"temporal": Temporal, "redis": Redis}
