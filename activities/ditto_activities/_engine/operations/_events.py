"""Reads a task's events: finished steps from Memory, pieces from Redis, and asks and the end from Temporal."""

import asyncio
import logging
import time
from collections.abc import AsyncGenerator, AsyncIterator, Sequence
from contextlib import AsyncExitStack, suppress
from typing import Any

from temporalio.client import WorkflowFailureError

from ditto_runtime import DittoError, EndEvent, Event, TaskHandle, TaskStopped

from .._parts import read_text
from .._settings import Settings
from ..events._journal import Journal, Saved
from ..events._position import Position
from ..events._streams import START, Note, Streams, stream_key
from ..stores._bundle import Stores
from ..stores._claims import has_begun
from ._client_stores import GIVE_STORES, refuse_other_stores, stored_id, stores_of

_FIRST_WAIT_SECONDS, _LONGEST_WAIT_SECONDS = 0.02, 2.0
_WITHOUT_REDIS_SECONDS = 0.5
_QUERY_SECONDS = 2

_log = logging.getLogger("ditto.events")


def settings_of(stores: object) -> Settings:
    return (isinstance(stores, Stores) and stores._artifacts.settings) or Settings.load()


def require_redis(settings: Settings) -> None:
    if settings.redis_url is None:
        raise DittoError(
            "INVALID_SETTINGS",
            f"Events come through the workers' Redis. Set DITTO_REDIS_URL here too, or {GIVE_STORES}",
        )


async def read_events(
    handle: TaskHandle[Any], cursor: str | None, follow: bool
) -> AsyncGenerator[Event, None]:
    """See `TaskHandle.events`."""
    settings = settings_of(handle._stores)
    require_redis(settings)
    async with stores_of(handle) as stores, AsyncExitStack() as held:
        streams = Streams(settings.redis_url)
        held.push_async_callback(streams.close)
        task = await stored_id(handle, stores)
        key = stream_key(settings, stores.id, handle._tenant, task)
        reader = _Reader(handle, task, stores, streams, key, cursor)
        async for event in reader.so_far():
            yield event
        if follow:
            ending = asyncio.create_task(_ending(handle))
            held.push_async_callback(_stop, ending)
            async for event in reader.until(ending):
                yield event


class _Reader:
    def __init__(
        self,
        handle: TaskHandle[Any],
        task: str,
        stores: Stores,
        streams: Streams,
        key: str,
        cursor: str | None,
    ) -> None:
        self._handle, self._task, self._stores, self._streams, self._key = handle, task, stores, streams, key
        self._position = Position(handle._tenant, task, cursor)
        self._journal = Journal(stores.memory, handle._tenant, task)
        self._artifacts = stores.artifacts(handle._tenant)
        self._after = START
        self._has_redis = True
        self._has_begun = False

    async def so_far(self) -> AsyncIterator[Event]:
        await self._check_stores()
        notes = await self._notes(None)
        journal = await self._journal.read(())
        for event in self._position.resume(journal):
            yield event
        async for event in self._catch_up(
            [each for each in journal if each.name not in self._position.known], notes
        ):
            yield event

    async def until(self, ending: asyncio.Task[EndEvent]) -> AsyncIterator[Event]:
        wait = _LONGEST_WAIT_SECONDS
        while not ending.done():
            if not self._position.expects_ask(time.time()):
                wait = _LONGEST_WAIT_SECONDS
            reading = asyncio.create_task(self._notes(wait))
            try:
                await asyncio.wait([reading, ending], return_when=asyncio.FIRST_COMPLETED)
            finally:
                await _stop(reading)
            if reading.cancelled():
                break
            notes = reading.result()
            if notes and all(note.text for note in notes):
                for event in self._position.notes(notes):
                    yield event
            else:  # Silence too, since the note of a finished step may have been lost.
                await self._check_stores()
                async for event in self._catch_up(await self._journal.read(self._position.known), notes):
                    yield event
            wait = _FIRST_WAIT_SECONDS if notes else min(wait * 2, _LONGEST_WAIT_SECONDS)
        await self._check_stores()
        async for event in self._entries(await self._journal.read(self._position.known, whole=True)):
            yield event
        for event in self._position.end(ending.result()):
            yield event

    async def _catch_up(self, new: Sequence[Saved], notes: list[Note]) -> AsyncIterator[Event]:
        async for event in self._entries(new):
            yield event
        for event in self._position.notes(notes):
            yield event
        if self._position.expects_ask(time.time()):
            with suppress(DittoError):  # No worker answers, so none could take an approval either.
                # History is free to read. Only the query knows of a withdrawal that no worker has seen yet.
                if any(map(self._position.is_new, await self._handle.approvals())):
                    progress = await self._handle.progress(_QUERY_SECONDS)
                    for event in self._position.asks(progress.approvals):
                        yield event

    async def _entries(self, new: Sequence[Saved]) -> AsyncIterator[Event]:
        for saved in new:
            reasoning = await read_text(saved.entry.reasoning, self._artifacts)
            text = await read_text(saved.entry.text, self._artifacts)
            for event in self._position.entry(saved, reasoning, text):
                yield event

    async def _notes(self, wait: float | None) -> list[Note]:
        try:
            self._after, notes = await self._streams.read(self._key, self._after, wait)
        except DittoError as error:
            if self._has_redis:
                _log.warning("Events come as whole steps only, for now. %s", error.message)
            self._has_redis = False
            await asyncio.sleep(min(wait or 0, _WITHOUT_REDIS_SECONDS))
            return []
        self._has_redis = True
        return notes

    async def _check_stores(self) -> None:
        self._has_begun = self._has_begun or await has_begun(self._stores, self._handle._tenant, self._task)
        if not self._has_begun:
            await refuse_other_stores(self._handle, self._stores)


async def _ending(handle: TaskHandle[Any]) -> EndEvent:
    """No activity runs when a task is terminated, say, so only Temporal knows the end."""
    plain = TaskHandle[Any](handle._client, handle._tenant, handle.id)
    try:
        return EndEvent(status="completed", result=await plain.result())
    except TaskStopped as stopped:
        return EndEvent(status="stopped", message=stopped.message)
    except DittoError as error:
        if not isinstance(error.__cause__, WorkflowFailureError):
            raise
        status = "cancelled" if error.code == "CANCELLED" else "failed"
        return EndEvent.model_validate({"status": status, "code": error.code, "message": error.message})


async def _stop(task: asyncio.Task[Any]) -> None:
    task.cancel()
    await asyncio.gather(task, return_exceptions=True)
