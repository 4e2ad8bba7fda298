"""The tool with which a model searches the tenant's Memory."""

from typing import Annotated

from pydantic import Field, JsonValue

from ditto_activities._engine._services import Services
from ditto_runtime import DisplayHint, MemoryFilter, MemorySearch, ToolContext, tool

_RECORDS_READ = 200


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
    anything = await memory.search(ctx.tenant, MemorySearch(query=query, limit=_RECORDS_READ))
    # Under ditto/ the bundled workflows also keep their stages, which are not for a model.
    notes = [hit for hit in anything if not (hit.memory.key or "").startswith("ditto/")]
    calls = MemorySearch(query=query, limit=limit, filter=MemoryFilter(metadata={"kind": "trajectory"}))
    found = {hit.memory.id: hit.memory.content for hit in (*notes, *await memory.search(ctx.tenant, calls))}
    return list(found.values())[:limit]
