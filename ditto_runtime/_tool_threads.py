"""Calls a user's function, async or not, without blocking the worker."""

import asyncio
import contextvars
import inspect
import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any

THREADS: contextvars.ContextVar[list[Future[Any]]] = contextvars.ContextVar("ditto_threads")
"""A caller that sets this learns of each thread that `invoke` starts for it, and so of work that it cannot stop."""


async def invoke(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    if inspect.iscoroutinefunction(function):
        return await function(*args, **kwargs)
    result = await _in_own_thread(lambda: function(*args, **kwargs))
    # A plain decorator around an async function gives back its coroutine.
    return await result if inspect.isawaitable(result) else result


async def _in_own_thread(work: Callable[[], Any]) -> Any:
    """Run blocking code where, should it hang, it starves no pool and does not keep the process alive."""
    outcome: Future[Any] = Future()
    outcome.set_running_or_notify_cancel()
    THREADS.get([]).append(outcome)

    def run() -> None:
        try:
            outcome.set_result(work())
        except BaseException as error:  # A future cannot carry StopIteration, and SystemExit must stay here.
            plain = isinstance(error, Exception) and not isinstance(error, StopIteration)
            outcome.set_exception(error if plain else RuntimeError(repr(error)))

    threading.Thread(target=contextvars.copy_context().run, args=(run,), daemon=True).start()
    return await asyncio.wrap_future(outcome)
