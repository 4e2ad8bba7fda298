"""The engine's own records in Memory: what a step has already been told, for a re-run to find."""

import logging
from collections.abc import AsyncIterator, Mapping, Sequence
from typing import Literal

from pydantic import JsonValue

from ditto_runtime import DittoError, MemoryDraft, MemoryFilter, MemoryQuery, MemoryRecord, MemoryStore
from ditto_runtime._internal import Step

from ._memory import SqlMemory

_PAGE = 2000
_MOST_IN_ONE_STATEMENT = 500

_log = logging.getLogger("ditto.memory")


def engine_tenant(tenant: str) -> str:
    """Name the part of Memory that a tenant's own queries do not see. No tenant's name has a dot."""
    return f"{tenant}.engine"


async def all_records(memory: MemoryStore, tenant: str, query: MemoryQuery) -> AsyncIterator[MemoryRecord]:
    """Give the records of every page of a query."""
    while True:
        page = await memory.query(tenant, query)
        for record in page.items:
            yield record
        if page.next_cursor is None:
            return
        query = query.model_copy(update={"cursor": page.next_cursor})


def records_of(
    memory: MemoryStore,
    tenant: str,
    task: str,
    prefix: str = "",
    order: Literal["created", "-created"] = "created",
) -> AsyncIterator[MemoryRecord]:
    """Give a task's records whose names have a prefix, many to a statement."""
    query = MemoryQuery(filter=MemoryFilter(key_prefix=f"ditto/{task}/{prefix}"), order_by=order, limit=_PAGE)
    return all_records(memory, engine_tenant(tenant), query)


class Memos:
    """One task's records. The first writer of a name wins."""

    def __init__(self, memory: MemoryStore, step: Step) -> None:
        self._memory = memory
        self._owner, self._task = step.tenant, step.task
        self._tenant = engine_tenant(step.tenant)
        self._prefix = f"ditto/{step.task}/"

    async def get(self, name: str) -> MemoryRecord | None:
        return next(iter(await self._memory.get(self._tenant, keys=[self._prefix + name])), None)

    async def get_each(self, *names: str) -> list[MemoryRecord | None]:
        keys = [self._prefix + name for name in names]
        found = {record.key: record for record in await self._memory.get(self._tenant, keys=keys)}
        return [found.get(key) for key in keys]

    def newest(self, prefix: str) -> AsyncIterator[MemoryRecord]:
        """Give the records whose names have a prefix, newest first."""
        return records_of(self._memory, self._owner, self._task, prefix, "-created")

    def drafts(self, contents: Mapping[str, JsonValue]) -> list[MemoryDraft]:
        return [MemoryDraft(key=self._prefix + name, content=content) for name, content in contents.items()]

    async def put(
        self,
        name: str,
        content: JsonValue,
        *,
        metadata: dict[str, JsonValue] | None = None,
        beside: Mapping[str, JsonValue] | None = None,
        note: MemoryDraft | None = None,
        events: Sequence[MemoryDraft] = (),
    ) -> MemoryRecord:
        """Return the record that stands under `name` afterwards, which may be another attempt's.

        The records in `beside` and `events` are committed with it, or not at all. `note` is for the tenant's own
        Memory: it shares the commit where it can, and a failure to write it is only logged.
        """
        first = MemoryDraft(key=self._prefix + name, content=content, metadata=metadata or {})
        drafts = [first, *self.drafts(beside or {}), *events]
        is_small_batch = (beside or note or events) and len(drafts) <= _MOST_IN_ONE_STATEMENT
        if is_small_batch and isinstance(self._memory, SqlMemory):
            owned = [(self._tenant, draft) for draft in drafts] + ([(self._owner, note)] if note else [])
            if written := await self._memory.write_new(owned):
                return written
        if note is not None:
            try:
                await self._memory.write(self._owner, [note])
            except DittoError as error:
                _log.warning("%s was not recorded in Memory: %s", note.key, error.message)
        try:
            return (await self._memory.write(self._tenant, drafts))[0]
        except DittoError as error:
            earlier = await self.get(name) if error.code == "INVALID_INPUT" else None
            if earlier is None:
                raise
            return earlier
