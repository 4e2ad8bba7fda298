"""The fork server, which imports everything once so that a worker starts in a fraction of a second.

For each socket that it is sent, it forks a keeper, which forks the worker. The keeper reports the worker's exit,
and kills it when the socket closes, so no worker outlives its owner, even a frozen one.
"""

import atexit
import gc
import importlib
import json
import os
import signal
import socket
import subprocess
import sys
import threading
import traceback
from contextlib import suppress
from typing import NoReturn

_PRELOADED = (
    "ditto_activities._engine.context._contexts",
    "ditto_activities._engine.models",
    "httpcore",
    "jsonschema",
)

_lock = threading.Lock()
_server: tuple[subprocess.Popen[bytes], socket.socket] | None = None


def fork() -> socket.socket:
    """Return a socket to a new worker, which writes its output to this process's stderr."""
    global _server
    with _lock:
        if _server is None or _server[0].poll() is not None:
            _server = _start()
        ours, theirs = socket.socketpair()
        with theirs:
            socket.send_fds(_server[1], [b"."], [theirs.fileno(), 2])
    return ours


def tell(channel: socket.socket, **event: object) -> None:
    with suppress(OSError):  # The owner has gone, and the keeper is about to end the worker.
        channel.sendall(json.dumps(event).encode() + b"\n")


def _start() -> tuple[subprocess.Popen[bytes], socket.socket]:
    ours, theirs = socket.socketpair()
    code = f"import sys; sys.path[:] = {list(map(str, sys.path))!r}; from {__name__} import serve; serve()"
    with theirs:
        process = subprocess.Popen(
            [sys.executable, "-c", code],
            stdin=theirs.fileno(),
            stdout=subprocess.DEVNULL,
            start_new_session=True,
        )
    atexit.register(process.wait)
    atexit.register(process.kill)
    atexit.register(ours.close)
    return process, ours


def serve() -> None:
    """Fork until the owner has gone. Nothing here may start a thread or Temporal's runtime."""
    from ditto_activities._families import FAMILIES
    from ditto_runtime._components import Components

    from . import _worker  # noqa: F401

    for name in _PRELOADED:
        importlib.import_module(name)
    Components().add(FAMILIES)
    gc.freeze()
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    requests = socket.socket(fileno=os.dup(0))
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    while descriptors := socket.recv_fds(requests, 1, 2)[1]:
        if os.fork() == 0:
            requests.close()
            _keep(*descriptors)
        for descriptor in descriptors:
            os.close(descriptor)


def _keep(descriptor: int, output: int) -> NoReturn:
    from ._worker import work

    code = 1
    try:
        signal.signal(signal.SIGCHLD, signal.SIG_DFL)
        os.dup2(output, 1)
        os.dup2(output, 2)
        os.close(output)
        channel = socket.socket(fileno=descriptor)
        channel.set_inheritable(False)
        with channel.makefile("rb") as reader:
            order = reader.readline()
        if order and (pid := os.fork()):
            tell(channel, pid=pid)
            threading.Thread(target=_end_with_owner, args=(channel, pid), daemon=True).start()
            tell(channel, exit=os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]))
        elif order:
            code = work(channel, json.loads(order))
    except BaseException:
        traceback.print_exc()
    finally:
        sys.stdout.flush()
        os._exit(code)


def _end_with_owner(channel: socket.socket, pid: int) -> None:
    with suppress(OSError):
        channel.recv(1)
    with suppress(ProcessLookupError):  # The owner also lets go on hearing that the worker has ended.
        os.kill(pid, signal.SIGKILL)
