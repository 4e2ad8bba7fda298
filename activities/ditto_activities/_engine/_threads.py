"""Blocking work that can last minutes, and so would starve the event loop's small shared pool."""

import asyncio
import contextvars
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

T = TypeVar("T")


def in_own_thread(work: Callable[[], T]) -> asyncio.Future[T]:
    pool = ThreadPoolExecutor(1, "ditto-work")
    try:
        return asyncio.wrap_future(pool.submit(contextvars.copy_context().run, work))
    finally:
        pool.shutdown(wait=False)


async def cancellable(work: Callable[[Callable[[], bool]], T]) -> T:
    """Run `work` in a thread of its own. It is given a function that says whether it has been cancelled."""
    cancelled = threading.Event()
    try:
        return await in_own_thread(lambda: work(cancelled.is_set))
    finally:
        cancelled.set()
