"""Runs a tool's code so that nothing it does can hang or end the worker."""

import asyncio
import logging
import traceback
from collections.abc import Awaitable, Callable
from concurrent.futures import Future
from contextlib import suppress
from typing import Any, TypeVar

from ditto_runtime import DittoError, ToolError
from ditto_runtime._internal import THREADS

from .._background import Background
from .._redaction import describe

T = TypeVar("T")

_SECONDS_TO_UNWIND = 5
_SECONDS_TO_CATCH_UP = 30

_log = logging.getLogger("ditto.tools")
_abandoned = Background()


class ToolCrash(ToolError):
    """An exception that the tool did not mean to raise."""


class StillRunning(ToolError):
    """A function that is not async has passed its timeout. Its thread cannot be stopped, so no retry may start."""


def says_nothing_changed(error: BaseException) -> bool:
    return (
        isinstance(error, ToolError)
        and not isinstance(error, ToolCrash)
        and error.kind not in ("Timeout", "Cancelled", "Io")
    )


def crash(error: BaseException) -> ToolCrash:
    # Not `exc_info`, which would put the exception's own text and its secrets in the log.
    said = describe(error)
    _log.info("A tool raised %s\n%s", said, "".join(traceback.format_tb(error.__traceback__)))
    return ToolCrash(said)


async def bounded(
    work: Callable[[], Awaitable[T]],
    seconds: float,
    *,
    grace: float = 0,
    before_retry: bool = False,
    overrun: Callable[[asyncio.Task[T]], object] | None = None,
) -> T:
    """Await `work`, raising only `ToolError`, `DittoError` or our own cancellation.

    When cancelled, it gives `work` another `grace` seconds, and returns its result if that was enough. Work that
    is in a thread cannot be stopped. It is handed to `overrun`, but `before_retry` it first gets the time that a
    retry would have taken.
    """
    threads: list[Future[Any]] = []

    async def guarded() -> T:
        THREADS.set(threads)
        try:
            return await work()
        except (ToolError, DittoError, asyncio.CancelledError):
            raise
        except BaseException as error:
            raise crash(error) from None

    def is_in_thread() -> bool:
        return not all(thread.done() for thread in threads)

    async def leave() -> bool:
        """Stop the work, or leave it behind if it will not end. Say whether it is in a thread."""
        _abandoned.keep(task)
        if is_in_thread():
            if overrun is not None:
                overrun(task)
            return True
        task.cancel()
        await asyncio.wait([task], timeout=_SECONDS_TO_UNWIND)
        return False

    task = asyncio.create_task(guarded())
    try:
        await asyncio.wait([task], timeout=seconds)
        if before_retry and is_in_thread():
            await asyncio.wait([task], timeout=max(seconds, _SECONDS_TO_CATCH_UP))
    except asyncio.CancelledError:
        with suppress(asyncio.CancelledError):  # A second cancellation ends the grace.
            await asyncio.wait([task], timeout=grace)
        if not task.done():
            await leave()
            raise
    if not task.done():
        raise (StillRunning if await leave() else ToolError).timeout(seconds)
    if task.cancelled():
        raise ToolError("The tool cancelled itself.", kind="Cancelled")
    return task.result()
