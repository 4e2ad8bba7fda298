"""Reads a conversation's records from Memory, and exports its views and files to a folder."""

from collections.abc import AsyncIterator
from pathlib import Path
from typing import Any, Literal

from ditto_activities._engine.stores._memos import all_records
from ditto_activities._publishing._export import update_folder
from ditto_activities._publishing._manifest import Manifest, manifest, pretty
from ditto_runtime import Artifacts, MemoryFilter, MemoryQuery, MemoryStore
from ditto_workflows import File
from ditto_workflows.conversation import State
from ditto_workflows.conversation._internal import Record, record_key

from ._page import RENDERER, render_view


async def read_opening(memory: MemoryStore, tenant: str, id: str) -> dict[str, Any] | None:
    """Give the `application` and `input` that a conversation was opened with, if it has been."""
    records = await memory.get(tenant, keys=[record_key(id, "opening")])
    return records[0].content if records and isinstance(records[0].content, dict) else None


async def read_archives(
    memory: MemoryStore, tenant: str, id: str, order_by: Literal["key", "-key"] = "key"
) -> AsyncIterator[Record]:
    query = MemoryQuery(filter=MemoryFilter(key_prefix=record_key(id, "archive/")), order_by=order_by)
    async for record in all_records(memory, tenant, query):
        yield Record.model_validate(record.content)


async def export_conversation(
    state: State, memory: MemoryStore, artifacts: Artifacts, tenant: str, folder: Path
) -> None:
    """Write every archived revision's files and `inbox/` views once, and replace the state and its manifest.

    Conversations may share a folder, and each grows, so each has a manifest of its own in `results/`.
    """
    id = state.id
    listed_at = f"results/{id}.manifest.json"
    has_old_pages = _has_other_renderer(folder / listed_at)
    once: list[File] = []
    replacing: list[File] = []
    async for record in read_archives(memory, tenant, id):
        once += record.files
        if view := record.view:
            stem = f"inbox/{id}-r{view.revision}"
            once.append(await File.put(artifacts, f"{stem}.json", pretty(view.model_dump(mode="json"))))
            page = await File.put(artifacts, f"{stem}.md", render_view(view))
            (replacing if has_old_pages else once).append(page)
    replacing.append(await File.put(artifacts, f"results/{id}.json", pretty(state.model_dump(mode="json"))))
    listing = manifest("conversation", RENDERER, id, dict.fromkeys([*once, *replacing]))
    await update_folder(once, [*replacing, await File.put(artifacts, listed_at, listing)], artifacts, folder)


def _has_other_renderer(listing: Path) -> bool:
    """A conversation can outlive a release, and then its earlier pages are laid out again."""
    try:
        return Manifest.model_validate_json(listing.read_bytes()).renderer != RENDERER
    except (OSError, ValueError):
        return False
