"""The labels that say whose a container is, and when it may be removed."""

import contextlib
import os
import socket
import time
from collections.abc import Mapping
from pathlib import Path

import psutil

LABEL = "ditto.sandbox"


def labels(lifetime: float) -> dict[str, str]:
    return {
        LABEL: "1",
        f"{LABEL}.host": _host(),
        f"{LABEL}.pid": str(os.getpid()),
        f"{LABEL}.deadline": str(int(time.time() + lifetime) + 1),
    }


def abandoned(found: Mapping[str, str]) -> bool:
    """Whether the deadline has passed or the owner is known to be dead. In doubt, it is not."""
    try:
        if time.time() > int(found[f"{LABEL}.deadline"]):
            return True
        if found[f"{LABEL}.host"] != _host():
            return False
        return psutil.Process(int(found[f"{LABEL}.pid"])).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True
    except (KeyError, ValueError, psutil.AccessDenied):
        return False


def _host() -> str:
    """Name the scope of our process ID. Workers in containers can share a daemon, and even a host name."""
    parts = [socket.gethostname(), str(os.getuid())]
    with contextlib.suppress(OSError):
        parts += [
            Path("/proc/sys/kernel/random/boot_id").read_text().strip(),
            os.readlink("/proc/self/ns/pid"),
        ]
    return " ".join(parts)
