"""Looks at a task only when it has changed. Temporal Cloud bills each query, but no wait for history."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Any, NoReturn, TypeVar

from temporalio.api.enums.v1 import EventType
from temporalio.api.history.v1 import HistoryEvent

from ._errors import DittoError
from ._handle import TaskHandle
from ._runs import Handle

T = TypeVar("T")

_QUIET_SECONDS, _BURST_SECONDS = 0.2, 0.6
"""Changes that follow each other closely get one look, once they pause or have gone on for this long."""
_AGAIN_SECONDS, _LONGEST_AGAIN_SECONDS = 0.5, 60
_NO_NEWS = (
    EventType.EVENT_TYPE_WORKFLOW_TASK_SCHEDULED,
    EventType.EVENT_TYPE_WORKFLOW_TASK_STARTED,
    EventType.EVENT_TYPE_CHILD_WORKFLOW_EXECUTION_STARTED,
)
_UPDATES = (
    EventType.EVENT_TYPE_WORKFLOW_EXECUTION_UPDATE_ACCEPTED,
    EventType.EVENT_TYPE_WORKFLOW_EXECUTION_UPDATE_COMPLETED,
)


async def watch(handle: TaskHandle[Any], look: Callable[[], Awaitable[T | None]]) -> T:
    """Call `look` once a worker has begun the task, and after each change, until it gives something other than None.

    The task need not exist yet, and is followed from run to run. A `look` that raises `DittoError` is tried again.
    """
    changed = asyncio.Event()
    pause: float | None = None
    reading = asyncio.create_task(_read_runs(handle, changed))
    try:
        while True:
            with suppress(TimeoutError):
                async with asyncio.timeout(pause):
                    await changed.wait()
            await _settle(changed)
            try:
                if (found := await look()) is not None:
                    return found
                pause = None
            except DittoError as error:
                # A query that reaches no worker is free, but one that a worker fails is billed.
                if pause is None or error.code == "TEMPORAL_ERROR":
                    pause = _AGAIN_SECONDS
                else:
                    pause = min(pause * 2, _LONGEST_AGAIN_SECONDS)
    finally:
        reading.cancel()


async def _settle(changed: asyncio.Event) -> None:
    with suppress(TimeoutError):
        async with asyncio.timeout(_BURST_SECONDS):
            while changed.is_set():
                changed.clear()
                await asyncio.sleep(_QUIET_SECONDS)
    changed.clear()


async def _read_runs(handle: TaskHandle[Any], changed: asyncio.Event) -> NoReturn:
    ended = None
    while True:
        with suppress(DittoError):  # The task has not started, or Temporal is down.
            async with handle._latest() as latest:
                while (run_id := (await latest.describe()).run_id) != ended:
                    await _read(handle._client.get_workflow_handle(latest.id, run_id=run_id), changed)
                    ended = run_id
        await asyncio.sleep(_AGAIN_SECONDS)


async def _read(run: Handle, changed: asyncio.Event) -> None:
    """Read to the run's end. What arrives for a workflow changes it only when a workflow task completes."""
    has_news = False
    async for event in run.fetch_history_events(wait_new_event=True):
        if event.event_type == EventType.EVENT_TYPE_WORKFLOW_TASK_COMPLETED:
            if has_news:
                changed.set()
            has_news = False
        elif _is_a_workers(event):
            changed.set()
        elif event.event_type not in _NO_NEWS:
            has_news = True


def _is_a_workers(event: HistoryEvent) -> bool:
    """Tell whether a workflow task wrote the event, as it does for each command and each update that it accepts."""
    attributes = getattr(event, event.WhichOneof("attributes") or "", None)
    return hasattr(attributes, "workflow_task_completed_event_id") or event.event_type in _UPDATES
