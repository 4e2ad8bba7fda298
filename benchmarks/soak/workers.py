"""`dittoctl worker` processes, each behind a link to Temporal of its own."""

import asyncio
import os
import signal
import sys
from pathlib import Path

ROOT = Path(__file__).parents[2]
_DITTOCTL = Path(sys.executable).with_name("dittoctl")
_START_ATTEMPTS = 100


class SoakWorker:
    """One without `tools` stands for a build from before the tools were added."""

    def __init__(self, folder, link, *, tools):
        self.link, self.lock = link, asyncio.Lock()
        self._arguments = ["--log-format", "text", "--log-level", "warning"]
        if tools:
            self._arguments += ["--load", f"{__package__}.target"]
        self._folders = {name: folder / name for name in ("DITTO_HOME", "DITTO_WORKSPACE", "TMPDIR")}
        for path in self._folders.values():
            path.mkdir(parents=True)
        self._process = None

    @property
    def pid(self):
        return self._process.pid

    @property
    def running(self):
        return self._process is not None and self._process.returncode is None

    async def start(self):
        """A worker refuses to start while Temporal or a store is down, so try again as an orchestrator would."""
        env = {name: str(path) for name, path in self._folders.items()}
        env |= {"TEMPORAL_ADDRESS": self.link.address, "PYTHONPATH": str(ROOT)}
        for _ in range(_START_ATTEMPTS):
            self._process = await asyncio.create_subprocess_exec(
                *(_DITTOCTL, "worker", "--json", *self._arguments),
                env=os.environ | env,
                stdout=asyncio.subprocess.PIPE,
            )
            answer = await self._process.stdout.readline()
            if b'"running"' in answer:
                return
            await self._process.wait()
            await asyncio.sleep(2)
        raise RuntimeError(f"A worker did not start: {answer}")

    async def end(self, number=signal.SIGKILL):
        """Send a signal, and give the exit status."""
        self.signal(number)
        return await self._process.wait() if self._process else None

    def signal(self, number):
        if self.running:
            self._process.send_signal(number)
