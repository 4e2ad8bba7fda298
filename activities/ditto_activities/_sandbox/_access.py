"""The worker's sandbox, as a user's tool reaches it."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from tempfile import mkdtemp

from ditto_runtime import ToolContext

from .._engine._services import Services
from .._engine._settings import Settings
from ._result import SandboxRun
from ._runner import Sandbox


def new_sandbox(settings: Settings) -> Sandbox:
    """Give this to `Services.shared`."""
    return Sandbox(settings.sandbox)


async def run_in_sandbox(
    context: ToolContext,
    command: Sequence[str],
    *,
    files: Path | None = None,
    stdin: bytes | Path | None = None,
    env: Mapping[str, str] | None = None,
    collect: Sequence[str] = (),
    image: str | None = None,
    seconds: float | None = None,
) -> SandboxRun:
    """Run `command` in isolation, in a copy of the folder `files`. Declare the calling tool `sandboxed=True`.

    `collect` names files, folders or globs to bring back, which last until the tool returns. `image` and `seconds`
    replace the worker's settings. A broken limit is reported in the result; any other fault is a `DittoError`.
    """
    sandbox = Services.of(context).shared(new_sandbox)
    into = Path(mkdtemp(dir=context.temp_dir)) if collect else None
    return await sandbox.run(
        command, files=files, stdin=stdin, env=env, collect=collect, into=into, image=image, seconds=seconds
    )
