"""Types the manual's shell blocks into one bash, as a reader would."""

import asyncio
import os
import re
import shlex
import signal
import sys
from contextlib import asynccontextmanager, suppress
from pathlib import Path

from tests.cli.driver import Running
from tests.docs.pages import block, fences, find, shell_steps
from tests.support import ROOT, until
from tests.warm import warm_dittoctl

FILE_NAME = re.compile(r"# (\w+\.py)(, continued)?\n")
"""A Python block that starts with this is a file for the reader to save, or to add to."""

NOT_RUN = {
    r"(uv run |UPDATE_SNAPSHOTS=1 )?pytest( |$)(?!.*test_replay)": "It is the test suite itself.",
    r"python -m tests\.upgrades\.": "It rewrites the test suite's fixtures.",
    r"(uv run )?python (-m )?benchmarks[./]": "It takes minutes or hours.",
    r"pip install |dittoctl .* --setup-network": "It downloads packages from an index.",
    r"docker compose up": "It pulls images.",
    r"tctl ": "It needs Temporal's retired CLI, which the tests do not install.",
}
"""How the commands start that no test runs, and why. `Terminal` leaves them out of a block."""

_PREAMBLE = """
exec 2>&1
dittoctl() {
    [ "$1" = worker ] || { WARM "$@"; return; }
    local started=$(grep -sc Ready ~/worker.log)
    WARM "$@" >/dev/null 2>>~/worker.log &
    until [ "$(grep -sc Ready ~/worker.log)" -gt "${started:-0}" ] 2>/dev/null; do
        kill -0 $! || { cat ~/worker.log; return 1; }
        sleep 0.2
    done
}
"""
"""A worker goes on in the background once it is ready, as in a second terminal, and logs to `worker.log`."""


def runnable(code):
    """Give a block without the commands of `NOT_RUN`."""
    commands = re.findall(r"(?:\\\n|.)*\n", code)
    return "".join(each for each in commands if not any(re.match(start, each) for start in NOT_RUN))


def _pattern(shows):
    """Match these lines in order. Each may be part of a longer one, and `…` stands for any text in it."""
    lines = [
        ".*".join(" +".join(map(re.escape, part.split())) for part in line.split("…"))
        for line in shows.splitlines()
        if line.strip()
    ]
    return re.compile(r"(?s:.*?)".join(rf"(?<!\w){line}(?!\w)" for line in lines))


class Terminal:
    def __init__(self, running):
        self._running, self._typed, self._start = running, 0, 0

    @property
    def output(self):
        """What has been printed since the latest block was typed."""
        return self._running.stdout[self._start :]

    async def type(self, code, *shows):
        """Run commands, which must all succeed, and expect the lines of each of `shows`."""
        self._typed, self._start = self._typed + 1, len(self._running.stdout)
        end = f"<end of block {self._typed}>"
        self._running.process.stdin.write(f"{{\n{code}\n}} </dev/null\necho '{end}'\n".encode())
        await self._until(lambda: end in self.output, code)
        for lines in shows:
            expected = _pattern(lines)
            if code.rstrip().endswith("&"):
                await self._until(lambda expected=expected: expected.search(self.output), code)
            assert expected.search(self.output), f"{code}\nshould show\n{lines}\nbut showed\n{self.output}"
        return self.output.replace(f"{end}\n", "")

    async def enter(self, page, marker, shows="", swap=None):
        """Type the page's block that holds `marker`, and expect both the output that the page shows and `shows`.

        `swap` gives the test's own text for what a reader would replace too, such as a server's address.
        """
        code = block(page, marker, "sh")
        code, printed = runnable(code), shell_steps(find(page))[code]
        for old, new in (swap or {}).items():
            assert old in code + printed, f"{page} no longer has {old}"
            code, printed = code.replace(old, new), printed.replace(old, new)
        return await self.type(code, printed, shows)

    async def follow(self, name, is_settled=lambda: True):
        """Go through a page: save its files, type its shell blocks, and expect the `text` block after each.

        After a block that ends in `&`, it waits for `is_settled`, in place of the time that a reader takes to read on.
        """
        printed = shell_steps(find(name))
        for language, code in fences(find(name)):
            if language == "sh":
                await self.type(code, printed[code])
                if code.rstrip().endswith("&"):
                    await until(is_settled)
            elif language == "python":
                file, is_continued = FILE_NAME.match(code).groups()
                await self.type(f"cat {'>>' if is_continued else '>'} {file} <<'END'\n{code}END")

    async def _until(self, condition, code):
        with suppress(TimeoutError):
            await until(lambda: condition() or self._running.code is not None, 280)
        assert condition(), f"{code}\nshowed\n{self.output}"


@asynccontextmanager
async def terminal(folder, **env):
    """Open a shell in `folder`, which is its home and has the checkout's `.venv` and `examples`."""
    (folder / ".venv").symlink_to(sys.prefix)
    (folder / "examples").symlink_to(ROOT / "examples")
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    process = await asyncio.create_subprocess_exec(
        *("bash", "-e", "-o", "pipefail"),
        cwd=folder,
        env=os.environ | {"HOME": str(folder), "PATH": path, "UV_NO_SYNC": "1"} | env,
        stdin=asyncio.subprocess.PIPE,
        stdout=asyncio.subprocess.PIPE,
        stderr=asyncio.subprocess.PIPE,
        start_new_session=True,
    )
    running = Running(process)
    try:
        opened = Terminal(running)
        await opened.type(_PREAMBLE.replace("WARM", shlex.join(warm_dittoctl())))
        yield opened
    finally:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.stdin.close()
        await running.end()


def own_stores(settings, stack, folder):
    """Give settings with a new home, and the variables that point a terminal at it, for pages whose IDs are fixed."""
    own = {"home": folder / "home", "redis_url": stack.redis_url, "context_prefix": folder.name}
    return settings.model_copy(update=own), {
        f"DITTO_{name.upper()}": str(value) for name, value in own.items()
    }
