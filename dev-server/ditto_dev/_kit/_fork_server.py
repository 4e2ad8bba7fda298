"""The fork server, which imports everything once so that a worker starts in a fraction of a second.

For each socket that it is sent, it forks a keeper, which forks the worker. The keeper reports the worker's exit,
and kills it when the socket closes, so no worker outlives its owner, even a frozen one.
"""

import gc
import importlib
import json
import os
import signal
import socket
import sys
import threading
import traceback
from contextlib import suppress
from typing import NoReturn

from ditto_activities._internal import FAMILIES
from ditto_runtime._internal import Components

from ._worker import tell, work


def serve() -> None:
    """Fork until the owner has gone. Nothing here may start a thread or Temporal's runtime."""
    importlib.import_module("httpcore")  # httpx would leave that to each worker's first request.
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
