"""Reports a store's outage within about ten seconds, and still gives slow work its time."""

import asyncio
import errno
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from contextlib import asynccontextmanager, contextmanager, suppress

from ditto_runtime import DittoError

QUIET_SECONDS = 4.0
"""How long a request may take before the server is probed, and the time between probes."""
PROBE_SECONDS = 5.0

_MISCONFIGURED = {
    errno.EACCES,
    errno.EEXIST,
    errno.EISDIR,
    errno.ELOOP,
    errno.ENAMETOOLONG,
    errno.ENOTDIR,
    errno.ENOTSUP,
    errno.EPERM,
    errno.EROFS,
}


class Outage(DittoError):
    """A fault that took time to show, and that the next request would meet too."""

    def __init__(self, code: str, message: str) -> None:
        super().__init__(code, message, retryable=True)


class Slots:
    """Limits how many callers use a store at once. Those in the queue share an outage that another has met."""

    def __init__(self, count: int) -> None:
        self._free = asyncio.Semaphore(count)
        self._outage: Outage | None = None

    @asynccontextmanager
    async def take(self, *, despite_outage: bool = False) -> AsyncIterator[None]:
        before = self._outage
        async with self._free:
            if self._outage is not None and self._outage is not before and not despite_outage:
                raise Outage(self._outage.code, self._outage.message)
            try:
                yield
            except Outage as outage:
                self._outage = outage
                raise


def may_pass(error: OSError) -> bool:
    """Tell a full disk or a failing mount from a wrong path or permission."""
    return error.errno not in _MISCONFIGURED


@contextmanager
def watchdog(is_alive: Callable[[], Awaitable[bool]], give_up: Callable[[], object]) -> Iterator[None]:
    """While the block is slow, probe the server. Call `give_up` if a probe fails or gets no answer."""
    watching: list[asyncio.Task[None]] = []

    async def watch() -> None:
        with suppress(TimeoutError):
            while await asyncio.wait_for(is_alive(), PROBE_SECONDS):
                await asyncio.sleep(QUIET_SECONDS)
        give_up()

    timer = asyncio.get_running_loop().call_later(
        QUIET_SECONDS, lambda: watching.append(asyncio.create_task(watch()))
    )
    try:
        yield
    finally:
        timer.cancel()
        for task in watching:
            task.cancel()
