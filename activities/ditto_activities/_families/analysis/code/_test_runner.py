"""One run of a project's tests in the sandbox."""

import asyncio
import re
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import Any, Self

from pydantic import JsonValue

from ditto_activities._engine._services import Services
from ditto_activities._engine.stores._artifacts import _blob_name, _tenant_folder
from ditto_activities._publishing._integrity import file_sha256
from ditto_activities._sandbox._access import new_sandbox, run_in_sandbox
from ditto_activities._sandbox._setup import Setup, with_generated_files
from ditto_runtime import Artifact, ToolContext, Value
from ditto_workflows import File
from ditto_workflows.analysis import Material
from ditto_workflows.analysis._internal import FULL_LOG, CodeOptions

from .._work import fetch
from .repository._command import TestCommand, prepare_test_command
from .repository._missing import missing_dependencies, missing_modules
from .repository._protection import Protection
from .repository._tap import ANSI_COLOUR
from .repository._test_run import TestCase, TestRun
from .repository._verdict import read_test_run

MAX_CASES = 200
_TAIL = 3000
_WATCHED_BYTES = 1024**2
_IF_MISSING = (
    "\nIf the sandbox lacks a dependency, add --setup-command or --image. If the snapshot lacks a file that git "
    "ignores, add --include-ignored."
)


class SandboxTestRun(Value):
    """`stdout` and `stderr` are the ends of the streams, and `log` has all of both.

    `error` says which limit stopped the run. `altered` are protected files that changed while it ran.
    """

    command: str
    run: TestRun
    stdout: str
    stderr: str
    error: str | None
    altered: tuple[str, ...]
    isolation: dict[str, JsonValue]
    log: Artifact

    @property
    def failed(self) -> list[TestCase]:
        return [case for case in self.run.cases if case.status in ("failed", "error")]

    @property
    def failures(self) -> int:
        return len(self.failed)

    @property
    def failure_text(self) -> str:
        """If every test was skipped, the reasons for that count too."""
        cases = self.failed if self.failed or self.passes else self.run.cases
        return "\n".join(case.message for case in cases) if self.run.cases else self.tail

    @property
    def passes(self) -> int:
        return self.run.counts()["passed"]

    @property
    def tail(self) -> str:
        return "\n".join(filter(None, (self.stdout.strip(), self.stderr.strip())))[-_TAIL:]

    def as_result(self) -> dict[str, Any]:
        """Describe the run for a result, failures first."""
        order = ("error", "failed", "skipped", "passed")
        cases = sorted(self.run.cases, key=lambda case: order.index(case.status))
        listed = [
            {"name": case.name, "passed": case.status == "passed", "status": case.status}
            | ({"message": case.message} if case.message else {})
            for case in cases[:MAX_CASES]
        ]
        summary = {
            "tests": len(cases),
            "passed": self.passes,
            "failed": self.failures,
            "skipped": self.run.counts()["skipped"],
            "cases": listed,
        }
        if len(cases) > MAX_CASES:
            summary["cases_omitted"] = len(cases) - MAX_CASES
        streams = {"stdout": self.stdout, "stderr": self.stderr}
        return {"exit_code": self.run.exit_code, "error": self.error, "summary": summary, **streams}

    def as_file(self, name: str) -> File:
        return File(file=name, sha256=self.log.sha256, bytes=self.log.size)

    def log_location(self, context: ToolContext, *, hint: bool = True) -> str:
        """Give the last paragraph of an error, which tells the user where the log is."""
        settings = Services.of(context).settings
        name = _blob_name(_tenant_folder(context.tenant), self.log.sha256)
        place = (
            f"{name} in DITTO_ARTIFACTS_URL" if settings.artifacts_url else settings.home / "artifacts" / name
        )
        lacks = hint and re.search(
            r"No module named|Cannot find (module|package)|No such file|fixture '\w+' not found",
            self.failure_text,
        )
        return f"{FULL_LOG}{place}{_IF_MISSING if lacks else ''}"


@dataclass(frozen=True)
class Suite:
    """How the tests of the project in `folder` are run."""

    folder: Path
    command: TestCommand
    protection: Protection
    image: str | None
    context: ToolContext

    @classmethod
    async def open(
        cls,
        folder: Path,
        material: Material,
        options: CodeOptions,
        context: ToolContext,
        first: SandboxTestRun | None = None,
        instruction: str | None = None,
    ) -> Self:
        """Call it before any edit, so that none has a say in how it is judged. `first` is the baseline's run."""
        command = await asyncio.to_thread(
            prepare_test_command, first.command if first else options.test_command, folder
        )
        lacking = (
            missing_dependencies(missing_modules(first.failure_text), folder, instruction) if first else ()
        )
        protection = await asyncio.to_thread(Protection, folder, options.protect, command.command, lacking)
        image, project = options.image, material.stored["project"]
        if options.setup_command:
            tar = await fetch(context, project)
            setup = Setup(options.setup_command, options.setup_network, tar, project.sha256, context.tenant)
            image = await Services.of(context).shared(new_sandbox).set_up(setup, image)
            command = command.model_copy(update={"argv": with_generated_files(command.argv)})
        return cls(folder, command, protection, image, context)

    async def run(self) -> SandboxTestRun:
        folder, command, context = self.folder, self.command, self.context
        watched = {
            path: sha256
            for path, sha256 in self.protection.hashes.items()
            if "node_modules" not in path.split("/") and (folder / path).stat().st_size <= _WATCHED_BYTES
        }
        collect = [*command.collect, *sorted(set(map(_pattern, watched)))]
        done = await run_in_sandbox(
            context, command.argv, files=folder, env=command.env, collect=collect, image=self.image
        )

        def read() -> tuple[TestRun, tuple[str, ...]]:
            reports = {name: done.files[name].read_bytes() for name in command.collect if name in done.files}
            run = read_test_run(None if done.stopped else done.exit_code, done.stdout, done.stderr, reports)
            altered = (
                path
                for path, sha256 in watched.items()
                if path not in done.files or file_sha256(done.files[path]) != sha256
            )
            return run, () if done.stopped else tuple(altered)

        run, altered = await asyncio.to_thread(read)
        log = [f"$ {command.command}\n".encode(), done.stdout]
        if done.stderr:
            log += [b"\n--- standard error ---\n", done.stderr]
        return SandboxTestRun(
            command=command.command,
            run=run,
            stdout=_tail_text(done.stdout),
            stderr=_tail_text(done.stderr),
            error=done.message if done.stopped else None,
            altered=altered,
            isolation=done.isolation,
            log=await context.artifacts.put(b"".join([*log, f"\n{done.message}\n".encode()])),
        )


def _pattern(path: str) -> str:
    """Give a glob that covers the file and its like, since each glob costs the sandbox a process."""
    plain = PurePosixPath(re.sub(r"[*\[\\]", "?", path))
    return str(plain.with_name(f"*{plain.suffix}") if plain.suffix and plain.name[0] != "." else plain)


def _tail_text(stream: bytes) -> str:
    return ANSI_COLOUR.sub("", stream[-4 * _TAIL :].decode(errors="replace")).replace("\0", "")[-_TAIL:]
