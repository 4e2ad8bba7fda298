"""The asynchronous face of the sandbox: chooses an engine and keeps blocking work off the event loop."""

import asyncio
import contextlib
import logging
import threading
from collections.abc import Callable, Mapping, Sequence
from importlib import import_module
from pathlib import Path
from typing import Any

from ditto_runtime import DittoError

from .._engine._sandbox_settings import SandboxSettings
from .._engine._threads import in_own_thread
from ._bubblewrap import Bubblewrap
from ._exchange import Exchange
from ._job import Job
from ._protocols import Engine
from ._result import SandboxRun
from ._setup import Setup, require_allowed

_log = logging.getLogger(__name__)


class Sandbox:
    """Runs commands in isolation, any number at once. Nothing connects until first use."""

    def __init__(self, settings: SandboxSettings | None = None) -> None:
        self.settings = settings or SandboxSettings()
        self._chosen: Engine | None = None
        self._choosing = threading.Lock()
        self._reaped = False
        self._fallback: Engine | None = None

    async def run(
        self,
        command: Sequence[str],
        *,
        files: Path | None = None,
        stdin: bytes | Path | None = None,
        env: Mapping[str, str] | None = None,
        collect: Sequence[str] = (),
        into: Path | None = None,
        image: str | None = None,
        seconds: float | None = None,
    ) -> SandboxRun:
        """Run `command` in /work, which starts as a copy of the content of `files`.

        `collect` names files, folders or globs under /work; their regular files are written under `into`.
        `image` and `seconds` replace the settings for this run. However the call ends, cancellation included,
        nothing of the run is left. A broken limit is reported in the result; any other fault is a DittoError.
        """
        seconds = self.settings.seconds if seconds is None else seconds
        job = Job(command, files, stdin, env or {}, collect, into, seconds)
        image = image or self.settings.image
        cancelled = threading.Event()
        try:
            engine = await in_own_thread(self._engine)
            if not self._reaped:
                self._reaped = True
                with contextlib.suppress(DittoError):  # What a dead worker left must not fail this run.
                    await in_own_thread(engine.reap)
            engine, isolation = await in_own_thread(lambda: self._prepare(image, cancelled))
            isolation["limits"] = self._limits() | {"seconds": seconds}
            running = in_own_thread(Exchange(engine, isolation, job, self.settings, cancelled).run)
            try:
                return await asyncio.shield(running)
            except asyncio.CancelledError:
                cancelled.set()
                with contextlib.suppress(Exception):
                    await asyncio.shield(running)
                raise
        finally:
            cancelled.set()

    async def set_up(self, setup: Setup, image: str | None = None) -> str:
        """Name the image that the set-up command makes of `image`. It is built unless the engine has it."""
        require_allowed(setup, self.settings)
        cancelled = threading.Event()
        try:
            return await in_own_thread(
                lambda: self._engine().set_up(setup, image or self.settings.image, cancelled)
            )
        finally:
            cancelled.set()

    async def describe(self) -> dict[str, Any]:
        """Return `ready`, `message`, `engine`, `image`, `image_id` and `limits`. Builds nothing."""
        try:
            found = await in_own_thread(lambda: self._engine().describe(self.settings.image))
        except DittoError as error:
            found = {"ready": False, "message": error.message}
        return {"engine": None, "image": None, "image_id": None, **found, "limits": self._limits()}

    async def reap(self) -> int:
        """Remove our containers whose owner is dead or whose deadline has passed, and return how many."""
        if self.settings.engine == "bubblewrap":
            return 0
        # Not through `_engine`: a worker that never runs code must not fetch bubblewrap just to tidy up.
        try:
            engine = self._chosen or await in_own_thread(self._docker)
        except DittoError:
            return 0
        return await in_own_thread(engine.reap)

    def _prepare(self, image: str | None, cancelled: threading.Event) -> tuple[Engine, dict[str, Any]]:
        """With `auto`, a Docker that cannot build the default image is as good as none. A named image never yields."""
        if image or self._fallback is None:
            try:
                return self._engine(), self._engine().prepare(image, cancelled)
            except DittoError as error:
                if error.code != "SANDBOX_BUILD_FAILED" or self.settings.engine != "auto":
                    raise
                try:
                    self._fallback = Bubblewrap(self.settings)
                except DittoError as other:
                    raise DittoError(error.code, f"{error.message} {other.message}") from None
                _log.warning("Code runs in bubblewrap, not in Docker. %s", error.message)
        reason = {"reason": "Docker could not build the default image."}
        return self._fallback, self._fallback.prepare(None, cancelled) | reason

    def _limits(self) -> dict[str, Any]:
        return self.settings.model_dump(exclude={"engine", "image", "base_image", "setup"})

    def _docker(self) -> Engine:
        # Loaded on first use, since the Docker SDK is slow to import.
        engine: Engine = import_module("._docker", __package__).Docker(self.settings)
        return engine

    def _engine(self) -> Engine:
        with self._choosing:
            if self._chosen is None:
                self._chosen = self._choose()
            return self._chosen

    def _choose(self) -> Engine:
        engines: dict[str, Callable[[], Engine]] = {
            "podman" if self.settings.engine == "podman" else "docker": self._docker,
            "bubblewrap": lambda: Bubblewrap(self.settings),
        }
        reasons = []
        for name, connect in engines.items():
            if self.settings.engine in ("auto", name):
                try:
                    return connect()
                except DittoError as error:
                    reasons.append(error.message)
        raise DittoError(
            "SANDBOX_UNAVAILABLE",
            f"No sandbox is available, and code never runs on the host. {' '.join(reasons)}",
        )
