"""Starts the fork server, and asks it for workers."""

import atexit
import socket
import subprocess
import sys
import threading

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


def _start() -> tuple[subprocess.Popen[bytes], socket.socket]:
    ours, theirs = socket.socketpair()
    code = f"import sys; sys.path[:] = {list(map(str, sys.path))!r}\n"
    code += f"from {__package__}._fork_server import serve; serve()"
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
