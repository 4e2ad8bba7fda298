"""What the tools share: blocking work that hears of cancellation, and local copies of stored bytes."""

import asyncio
import threading
from collections.abc import Callable
from pathlib import Path
from tempfile import mkdtemp
from typing import TypeVar

from ditto_runtime import Artifact, ToolContext

from .._integrity import intact

T = TypeVar("T")

HOUR = 3600


async def in_thread(work: Callable[[Callable[[], bool]], T]) -> T:
    """Run `work` off the event loop. It is given a function that says whether it has been cancelled."""
    cancelled = threading.Event()
    try:
        return await asyncio.to_thread(work, cancelled.is_set)
    finally:
        cancelled.set()


async def fetch(context: ToolContext, artifact: Artifact | str) -> Path:
    """Copy stored bytes into the call's temporary folder."""
    path = Path(mkdtemp(dir=context.temp_dir), "content")
    with intact("material"):
        await context.artifacts.get_file(artifact, path)
    return path
