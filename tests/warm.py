"""Runs `dittoctl` in a process that is forked from one which has already imported the third-party libraries.

Importing those is much of a short command's time. All of our own modules still load as they do for a user. Run
`[*warm_dittoctl(), "list"]` as any other program. It passes no signal on, and has no terminal: tests of those, and of
start-up itself, use `tests.cli.driver.DITTOCTL`.

This file is also the fork server and its client, so at its top it imports little.
"""

import functools
import marshal
import os
import socket
import sys

_PROGRAM = os.path.join(os.path.dirname(sys.executable), "dittoctl")
_LIBRARIES = (
    *("click", "dotenv", "httpcore", "httpx", "jinja2", "jsonschema", "psutil", "pydantic.main"),
    *(
        "pydantic.fields",
        "pydantic.type_adapter",
        "pydantic._internal._generate_schema",
        "redis.asyncio",
        "regex",
    ),
    *("rich.console", "rich.live", "rich.table", "temporalio.client", "temporalio.contrib.pydantic"),
    *("temporalio.envconfig", "temporalio.worker.workflow_sandbox", "yaml"),
)


@functools.cache
def warm_dittoctl():
    """Give the start of the command line. The server ends with this process."""
    import atexit
    import subprocess
    import tempfile

    folder = tempfile.TemporaryDirectory(prefix="ditto-", dir="/tmp")  # Socket paths must be short.
    address = f"{folder.name}/socket"
    with socket.create_server(address, family=socket.AF_UNIX) as listener:
        server = subprocess.Popen(
            [sys.executable, "-P", __file__, "serve", str(listener.fileno())],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,  # Python decides at its start how to treat the stream, and commands get a pipe.
            pass_fds=[listener.fileno()],
        )
    atexit.register(folder.cleanup)
    atexit.register(server.communicate)
    return sys.executable, "-IS", __file__, "run", address


def _run(address, *arguments):
    with socket.socket(socket.AF_UNIX) as channel:
        channel.connect(address)
        socket.send_fds(channel, [b"."], [0, 1, 2])
        channel.sendall(marshal.dumps((os.getcwd(), dict(os.environ), arguments)))
        with channel.makefile("rb") as answer:
            sys.exit(marshal.load(answer))


def _serve(descriptor):
    import gc
    import importlib
    import runpy
    import select
    import signal

    for name in _LIBRARIES:
        importlib.import_module(name)
    gc.freeze()
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    with socket.socket(fileno=int(descriptor)) as listener:
        while True:
            if 0 in select.select([0, listener], [], [])[0]:
                return
            channel, _ = listener.accept()
            if os.fork() == 0:
                break
            channel.close()
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    if pid := os.fork():
        _report(pid, channel)
    _become_command(channel)
    runpy.run_path(_PROGRAM, run_name="__main__")


def _report(pid, channel):
    """Tell the client the command's status, and kill the command if the client goes first."""
    import contextlib
    import select
    import signal
    import threading

    def end_with_client():
        hang_up = select.poll()
        hang_up.register(channel, select.POLLHUP)
        hang_up.poll()
        with contextlib.suppress(ProcessLookupError):  # The client also goes on hearing the status.
            os.kill(pid, signal.SIGKILL)

    threading.Thread(target=end_with_client, daemon=True).start()
    try:
        channel.sendall(marshal.dumps(os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])))
    finally:
        os._exit(0)


def _become_command(channel):
    with channel, channel.makefile("rb") as order:
        for number, descriptor in enumerate(socket.recv_fds(channel, 1, 3)[1]):
            os.dup2(descriptor, number)
            os.close(descriptor)
        folder, environment, arguments = marshal.load(order)
    os.chdir(folder)
    sys.argv = [_PROGRAM, *arguments]
    if _read_at_start(environment) != _read_at_start(os.environ):
        os.execve(_PROGRAM, sys.argv, environment)
    os.environ.clear()
    os.environ.update(environment)


def _read_at_start(environment):
    """The variables that only a new interpreter obeys."""
    prefixes = ("PYTHON", "LANG", "LC_", "TZ", "TMPDIR")
    return {name: value for name, value in environment.items() if name.startswith(prefixes)}


if __name__ == "__main__":
    {"run": _run, "serve": _serve}[sys.argv[1]](*sys.argv[2:])
