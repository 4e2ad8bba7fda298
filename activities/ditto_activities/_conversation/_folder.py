"""Reads a conversation's records from Memory, and exports its views and files to a folder."""

import os
import tempfile
from collections.abc import AsyncIterator
from pathlib import Path
from typing import Any

from ditto_runtime import Artifacts, DittoError, MemoryFilter, MemoryQuery, MemoryStore
from ditto_workflows.conversation import State, View
from ditto_workflows.conversation._graphs import memory_key
from ditto_workflows.conversation._protocol import Record

from .._export import export_files
from .._markup import inline


async def read_opening(memory: MemoryStore, tenant: str, id: str) -> dict[str, Any] | None:
    """Give the `application` and `input` that a conversation was opened with, if it has been."""
    records = await memory.get(tenant, keys=[memory_key(id, "opening")])
    return records[0].content if records and isinstance(records[0].content, dict) else None


async def read_archives(memory: MemoryStore, tenant: str, id: str) -> AsyncIterator[Record]:
    query = MemoryQuery(filter=MemoryFilter(key_prefix=memory_key(id, "archive/")), order_by="key")
    while True:
        page = await memory.query(tenant, query)
        for record in page.items:
            yield Record.model_validate(record.content)
        if page.next_cursor is None:
            return
        query = query.model_copy(update={"cursor": page.next_cursor})


async def export_conversation(
    state: State, memory: MemoryStore, artifacts: Artifacts, tenant: str, folder: Path
) -> None:
    """Write every archived revision's files and `inbox/` views once, and replace `results/<id>.json`."""
    files: dict[str, str] = {}
    async for record in read_archives(memory, tenant, state.id):
        files |= {each.file: each.sha256 for each in record.files}
        if view := record.view:
            for suffix, text in (("json", view.model_dump_json(indent=2) + "\n"), ("md", _markdown(view))):
                files[f"inbox/{state.id}-r{view.revision}.{suffix}"] = (await artifacts.put(text)).sha256
    await export_files(files, artifacts, folder)
    try:
        (results := folder / "results").mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=results, prefix=".ditto-") as scratch:
            Path(scratch, "partial").write_text(state.model_dump_json(indent=2) + "\n", "utf-8")
            os.replace(Path(scratch, "partial"), results / f"{state.id}.json")
    except OSError as error:
        raise DittoError(
            "OUTPUT_UNWRITABLE", f"Cannot write to {folder}: {error.strerror or error}."
        ) from None


def _markdown(view: View) -> str:
    lines = [f"- {inline(line[2:])}" if line[:2] == "- " else inline(line) for line in view.text.splitlines()]
    lines += [f"- {inline(choice.id)}: {inline(choice.label)}" for choice in view.choices]
    return "\n\n".join([f"# {inline(view.session_id)}, revision {view.revision}: {view.kind}", *lines]) + "\n"
