"""Runs a tool's code so that nothing it does can hang or end the worker."""

import asyncio
import logging
import traceback
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import TypeVar

from ditto_runtime import DittoError, ToolError

from .._redaction import describe

T = TypeVar("T")

_SECONDS_TO_UNWIND = 5

_log = logging.getLogger("ditto.tools")
_abandoned: set[asyncio.Task[object]] = set()


class ToolCrash(ToolError):
    """An exception that the tool did not mean to raise."""


def says_nothing_changed(error: BaseException) -> bool:
    return (
        isinstance(error, ToolError)
        and not isinstance(error, ToolCrash)
        and error.kind not in ("Timeout", "Cancelled", "Io")
    )


def crash(error: BaseException) -> ToolCrash:
    said = describe(
        error
    )  # Not `exc_info`, which would put the exception's own text and its secrets in the log.
    _log.info("A tool raised %s\n%s", said, "".join(traceback.format_tb(error.__traceback__)))
    return ToolCrash(said)


async def bounded(work: Callable[[], Awaitable[T]], seconds: float, *, grace: float = 0) -> T:
    """Await `work`, raising only `ToolError`, `DittoError` or our own cancellation.

    When cancelled, it gives `work` another `grace` seconds, and returns its result if that was enough.
    """

    async def guarded() -> T:
        try:
            return await work()
        except (ToolError, DittoError, asyncio.CancelledError):
            raise
        except BaseException as error:
            raise crash(error) from None

    task = asyncio.create_task(guarded())
    try:
        await asyncio.wait([task], timeout=seconds)
    except asyncio.CancelledError:
        with suppress(asyncio.CancelledError):  # A second cancellation ends the grace.
            await asyncio.wait([task], timeout=grace)
        if not task.done():
            await _stop(task)
            raise
    if not task.done():
        await _stop(task)
        raise ToolError.timeout(seconds)
    if task.cancelled():
        raise ToolError("The tool cancelled itself.", kind="Cancelled")
    return task.result()


async def _stop(task: asyncio.Task[object]) -> None:
    """Cancel a task, and leave it behind if it will not end."""
    _abandoned.add(task)
    task.add_done_callback(_forget)
    task.cancel()
    await asyncio.wait([task], timeout=_SECONDS_TO_UNWIND)


def _forget(task: asyncio.Task[object]) -> None:
    _abandoned.discard(task)
    if not task.cancelled():
        task.exception()
