"""Keeps a workflow within Temporal's limits on one workflow task's size, and on what may be pending."""

from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager

from temporalio import workflow

LOCAL_RESULT_BYTES = 32_000
"""The most that a local activity may return. Its result travels with the workflow task."""
_UNSENT_BYTES = 3_000_000  # Of 4 MB. Encryption and each command's own fields need the rest.
_COMMAND_BYTES = 1000
_PENDING = 1500  # Of 2,000.


class Pacer:
    """One workflow's count of the bytes that may still be waiting for the end of the current workflow task.

    It never asks where a workflow task ends, which replay does not keep among local activities. Bytes count as sent
    once something that was started after them has finished.
    """

    def __init__(self) -> None:
        self._total = self._sent = self._pending = 0
        self._flushing = False
        self._local_length, self._local_since = 0, 0.0

    @contextmanager
    def running_local(self) -> Iterator[float]:
        """Give the time at which Temporal began this workflow task, and so last said that the run is wanted.

        `workflow.time()` moves on with each local activity. Replay may give another value, so it shapes no command.
        """
        if self.local_since is None:
            self._local_since = workflow.time()
        self._local_length = workflow.info().get_current_history_length()
        try:
            yield self._local_since
        finally:  # A long one ends in a later workflow task, which began at a time that is not known.
            self._local_length = workflow.info().get_current_history_length()

    @property
    def local_since(self) -> float | None:
        """That time, if a local activity has run in this workflow task."""
        is_same_task = workflow.info().get_current_history_length() == self._local_length
        return self._local_since if is_same_task else None

    def admits_local(self) -> bool:
        """Reserve room for a local activity's result, if there is any."""
        if not self._fits(LOCAL_RESULT_BYTES):
            return False
        self._total += LOCAL_RESULT_BYTES
        return True

    @asynccontextmanager
    async def sending(self, size: int, revision: int) -> AsyncIterator[None]:
        """Start an activity or a child inside this block, given the size of its input, and await it there."""
        size += _COMMAND_BYTES
        while revision >= 2 and not (self._fits(size) and self._pending < _PENDING):
            if self._fits(size):
                await workflow.wait_condition(lambda: self._pending < _PENDING)
            else:
                await self._flush()
        self._total += size
        self._pending += 1
        mark = self._total
        try:
            yield
        finally:
            self._pending -= 1
        self._sent = max(self._sent, mark)

    def _fits(self, size: int) -> bool:
        return self._total - self._sent + size <= _UNSENT_BYTES

    async def _flush(self) -> None:
        """End the workflow task with a timer. One timer serves all who wait."""
        if self._flushing:
            await workflow.wait_condition(lambda: not self._flushing)
            return
        self._flushing, mark = True, self._total
        try:
            await workflow.sleep(0.001, summary="pace a wide fan-out")
            self._sent = max(self._sent, mark)
        finally:
            self._flushing = False
