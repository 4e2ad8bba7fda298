"""Takes one job through one cell, from the host's side. The same for every engine."""

import contextlib
import secrets
import tarfile
import tempfile
import threading
import time
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor
from pathlib import Path
from typing import IO, Any

from ditto_runtime import DittoError
from ditto_runtime._internal import disk_full

from .._engine._sandbox_settings import MB, SandboxSettings
from ._archives import CollectLimitExceeded, pack, unpack
from ._job import GRACE_SECONDS, Job
from ._protocols import Cell, Engine
from ._result import Limit, SandboxRun
from ._supervisor import SUPERVISOR
from ._transcript import Transcript

KILLED = 137
_TICK_SECONDS = 0.05
_HEADER_ROOM = 32 * MB  # Tar's own bytes, beside the files' content.


class Exchange:
    def __init__(
        self,
        engine: Engine,
        isolation: dict[str, Any],
        job: Job,
        settings: SandboxSettings,
        cancelled: threading.Event,
    ) -> None:
        self._engine, self._isolation, self._job, self._settings = engine, isolation, job, settings
        self._cancelled = cancelled
        self._mark = secrets.token_hex(16)
        self._changed = threading.Event()
        self._ready = threading.Event()
        self._over = threading.Event()
        self._began: float | None = None
        self._ended: float | None = None

    def run(self) -> SandboxRun:
        """Block until the job is over and its cell is gone."""
        job, settings = self._job, self._settings
        with tempfile.TemporaryFile() as inbound, tempfile.TemporaryFile() as outbound:
            pack(job, inbound, min(settings.scratch_mb, settings.memory_mb))
            transcript = Transcript(
                self._mark, outbound, settings.output_bytes, settings.collect_bytes + _HEADER_ROOM
            )
            cell = self._engine.start(
                self._isolation["image_id"], SUPERVISOR, job.seconds + 2 * GRACE_SECONDS
            )
            with ThreadPoolExecutor(2, "ditto-sandbox") as pool:
                try:
                    pool.submit(self._send_input, cell, inbound, transcript)
                    stopped = self._watch(cell, transcript, pool.submit(self._read_output, cell, transcript))
                finally:
                    self._over.set()
                    self._ready.set()
                    cell.destroy()
            return self._result(transcript, stopped, outbound)

    def _send_input(self, cell: Cell, inbound: IO[bytes], transcript: Transcript) -> None:
        self._ready.wait()
        with contextlib.suppress(OSError):  # The cell has ended, and `_watch` finds out why.
            cell.send(f"{self._mark} {inbound.tell()}\n".encode())
            inbound.seek(0)
            while not self._over.is_set() and (piece := inbound.read(MB)):
                cell.send(piece)
            while not self._over.wait(4 * _TICK_SECONDS):
                if transcript.phase == "started":
                    cell.send(b"\n")

    def _read_output(self, cell: Cell, transcript: Transcript) -> None:
        for stream, data in cell.output():
            phase = transcript.phase
            transcript.feed(stream, data)
            if transcript.phase != phase or transcript.output_full:
                self._changed.set()

    def _watch(self, cell: Cell, transcript: Transcript, reader: Future[None]) -> Limit | None:
        reader.add_done_callback(lambda _: self._changed.set())
        deadline = time.monotonic() + GRACE_SECONDS
        while True:
            self._changed.wait(_TICK_SECONDS)
            self._changed.clear()
            done, now = reader.done(), time.monotonic()
            phase = transcript.phase
            if self._cancelled.is_set():
                raise CancelledError
            if phase == "ready" and not self._ready.is_set():
                cell.confine()
                self._ready.set()
            if phase in ("started", "finished") and self._began is None:
                self._began, deadline = now, now + self._job.seconds
            if phase == "finished" and self._ended is None:
                self._ended, deadline = now, now + GRACE_SECONDS
            if transcript.output_full or transcript.archives_full:
                return "output"
            if done:
                reader.result()
                return transcript.limit if phase == "finished" else cell.breach(ended=True)
            if phase == "started" and (limit := cell.breach(ended=False)):
                return limit
            if now > deadline:
                return "timeout"

    def _result(self, transcript: Transcript, stopped: Limit | None, outbound: IO[bytes]) -> SandboxRun:
        stdout, stderr = transcript.streams()
        if transcript.phase == "refused" or (stopped != "memory" and self._began is None):
            raise self._startup_error(transcript.refusal or stderr.decode(errors="replace")[-500:].strip())
        if transcript.status is None and stopped is None:
            raise DittoError(
                "SANDBOX_FAILED",
                "Something outside ended the sandbox before the command. Run it again.",
                retryable=True,
            )
        files: dict[str, Path] = {}
        over_collect_limit = transcript.archives_full
        if self._job.into and outbound.tell() and stopped not in ("output", "timeout"):
            outbound.seek(0)
            try:
                files = unpack(outbound, self._job.into, self._settings.collect_bytes)
            except CollectLimitExceeded:
                stopped, over_collect_limit = "output", True
            except (OSError, ValueError, tarfile.TarError) as error:
                raise disk_full(error) or DittoError(
                    "SANDBOX_FAILED",
                    f"Cannot bring files back into {self._job.into}: {error}. Check the folder.",
                ) from error
        now = time.monotonic()
        exit_code = (transcript.status or KILLED) if stopped else transcript.status or 0
        message = (
            self._explain(stopped, over_collect_limit)
            if stopped
            else f"The command exited with code {exit_code}."
        )
        seconds = (self._ended or now) - (self._began or now)
        return SandboxRun(exit_code, stdout, stderr, stopped, message, files, self._isolation, seconds)

    def _explain(self, limit: Limit, over_collect_limit: bool) -> str:
        given = self._settings
        cause, setting = {
            "timeout": (f"ran for more than {self._job.seconds:g} seconds", "seconds"),
            "memory": (f"used more than {given.memory_mb} MB of memory", "memory_mb"),
            "processes": (f"needed more than {given.processes} processes and threads", "processes"),
            "output": (f"printed more than {given.output_bytes:,} bytes", "output_bytes"),
            "disk": (f"filled its {given.scratch_mb} MB of scratch space", "scratch_mb"),
        }[limit]
        if over_collect_limit:
            cause = f"left more than {given.collect_bytes:,} bytes of files to collect"
            setting = "collect_bytes"
        return f"The command was stopped: it {cause}. If it needs that much, raise sandbox.{setting}."

    def _startup_error(self, output: str) -> DittoError:
        image = self._isolation["image"]
        place = f"The image {image}" if image else "This host"
        if output == "lacks command":
            fix = "choose an image that has it with sandbox.image" if image else "install it under /usr"
            return DittoError(
                "SANDBOX_COMMAND_MISSING",
                f"{place} has no program {self._job.command[0]!r} for the sandbox. Correct the command, or {fix}.",
            )
        if output == "lacks tar":
            return DittoError(
                "SANDBOX_IMAGE_UNUSABLE", f"{place} has no tar. The sandbox needs sh and tar; add it."
            )
        reason = output.removeprefix("failed: ") or "it gave no answer"
        return DittoError("SANDBOX_FAILED", f"The sandbox did not start: {reason}. Run `dittoctl doctor`.")
