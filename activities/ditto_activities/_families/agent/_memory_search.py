"""The tool with which a model searches the tenant's Memory."""

from typing import Annotated

from pydantic import Field, JsonValue

from ditto_activities._engine._services import Services
from ditto_activities._engine.stores._memory import SqlMemory
from ditto_runtime import (
    DisplayHint,
    MemoryFilter,
    MemoryRecord,
    MemorySearch,
    MemoryStore,
    ToolContext,
    tool,
)

# Under this prefix the bundled workflows also keep their stages, which are not for a model.
_BUNDLED = "ditto/"
_CALLS = MemoryFilter(metadata={"kind": "trajectory"})
_HITS_ASKED_FOR = (200, 10_000)


@tool(
    effect="read",
    concurrency_safe=True,
    records_trajectory=False,
    retention="requery",
    display_hint=DisplayHint(kind="json"),
)
async def memory_search(
    query: Annotated[str, Field(min_length=1, max_length=1000)],
    ctx: ToolContext,
    limit: Annotated[int, Field(ge=1, le=50)] = 10,
) -> list[JsonValue]:
    """Find saved notes and earlier tool calls, from this task or others, that contain a word or an exact phrase."""
    memory = Services.of(ctx).stores.memory
    if isinstance(memory, SqlMemory):
        notes = await memory.newest(ctx.tenant, query, MemoryFilter(), limit + 1, outside=_BUNDLED)
        calls = await memory.newest(ctx.tenant, query, _CALLS, limit + 1)
        is_whole = True
    else:
        notes, is_whole = await _notes_of(memory, ctx.tenant, query, limit + 1)
        hits = await memory.search(ctx.tenant, MemorySearch(query=query, limit=limit + 1, filter=_CALLS))
        calls = [hit.memory for hit in hits]
    found = list({record.id: record.content for record in (*notes, *calls)}.values())
    if len(found) > limit or not is_whole:
        return [*found[:limit], "[This list is cut: there are more matches. Search for something narrower.]"]
    return found


async def _notes_of(
    memory: MemoryStore, tenant: str, query: str, count: int
) -> tuple[list[MemoryRecord], bool]:
    """Search a user's own store, which cannot be asked to skip a prefix. Say too whether every hit was seen."""
    for asked in _HITS_ASKED_FOR:
        hits = await memory.search(tenant, MemorySearch(query=query, limit=asked))
        notes = [hit.memory for hit in hits if not (hit.memory.key or "").startswith(_BUNDLED)]
        if len(hits) < asked or len(notes) >= count:
            break
    return notes, len(hits) < asked
