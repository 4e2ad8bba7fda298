"""Snapshots of users' files and folders. No later stage reads the originals."""

import asyncio
import os
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Literal

from ditto_activities._engine.stores._private import PrivateFiles
from ditto_runtime import Artifacts, DittoError, ToolContext, tool
from ditto_runtime._internal import disk_full, is_url
from ditto_workflows.analysis import Request, Snapshots, Source
from ditto_workflows.analysis._internal import READER, SOURCES, Snapshot

from ._work import HOUR, fetch
from .code.repository._changes import changes_since
from .code.repository._snapshot import omissions, snapshot_folder
from .data.postgres._access import permit
from .data.tables._formats import first_bytes, format_of
from .data.tables._limits import check_size
from .data.tables._snapshot import snapshot_sqlite

_TAR_MAGIC = slice(257, 263)


async def store_source(
    path: str | os.PathLike[str],
    artifacts: Artifacts,
    *,
    include_ignored: Sequence[str] = (),
    since: str | None = None,
) -> Source:
    """Put a file's or a folder's present content in the artifact store, where any worker can read it.

    A folder's path ends in a slash. A SQLite database is copied consistently, with what is in its WAL.
    Ditto Runtime's own stores and settings raise SOURCE_DENIED, and are left out of a folder.
    `include_ignored` are globs of files to take although git ignores them. `since` is a git ref, and limits a
    review to what has changed since then.

    A `postgresql://` URL is not copied, and its password is not stored. A worker in this process that shares
    `artifacts` may then query that database. Any other worker needs it in `source_databases`.
    """
    if is_url(os.fspath(path)):
        return Source(path=permit(os.fspath(path), artifacts))
    changes = None
    found = Path(os.path.abspath(path))
    try:
        with tempfile.TemporaryDirectory() as scratch:
            private = await asyncio.to_thread(PrivateFiles.of, artifacts)
            content, left_out = await asyncio.to_thread(
                snapshot_path, found, Path(scratch, "snapshot"), private, include_ignored
            )
            if since is not None:
                changed = await asyncio.to_thread(changes_since, found, since, content)
                changes = (await artifacts.put(changed.model_dump_json())).sha256
            stored = await artifacts.put_file(content)
    except OSError as error:
        raise disk_full(error) or DittoError(
            "SOURCE_UNREADABLE", f"{path} cannot be read: {error.strerror or error}."
        ) from None
    name = found.name.encode(errors="replace").decode()
    return Source(
        path=f"{name}/" if found.is_dir() else name,
        sha256=stored.sha256,
        left_out=left_out,
        include_ignored=tuple(include_ignored),
        changes=changes,
    )


@tool(SOURCES, effect="read", controller_only=True, timeout=HOUR)
async def sources(request: Request, context: ToolContext) -> Snapshots:
    taken = [await _snapshot(each, context) for each in request.sources]
    return Snapshots(
        request=request.model_copy(update={"sources": tuple(source for source, _ in taken)}),
        sources=tuple(snapshot for _, snapshot in taken),
    )


async def _snapshot(source: Source, context: ToolContext) -> tuple[Source, Snapshot]:
    """Give the source, now with what was left out of it, and its snapshot."""
    if is_url(source.path):
        url = await context.artifacts.put(source.path)
        return source, Snapshot(name=source.path, kind="database", sha256=url.sha256, reader=READER)
    if source.sha256 and await _is_stored(source.sha256, context.artifacts):
        stored, kind = source, await _kind(source.sha256, context)
    else:
        stored = await _store_from_workspace(source, context)
        kind = "folder" if stored.path.endswith("/") else "file"
    assert stored.sha256 is not None
    snapshot = Snapshot(
        name=stored.name,
        kind=kind,
        sha256=stored.sha256,
        reader=READER,
        include_ignored=source.include_ignored,
    )
    return source.model_copy(update={"left_out": stored.left_out}), snapshot


async def _store_from_workspace(source: Source, context: ToolContext) -> Source:
    named = Path(os.path.abspath(context.cwd / source.path.replace("\0", "")))
    if not named.resolve().is_relative_to(context.cwd):
        raise DittoError(
            "SOURCE_DENIED", f"{source.path} leads outside the worker's workspace, DITTO_WORKSPACE."
        )
    if not named.exists():
        raise DittoError(
            "SOURCE_MISSING", f"{source.path} is not in the worker's workspace, nor in its store."
        )
    stored = await store_source(named, context.artifacts, include_ignored=source.include_ignored)
    if source.sha256 not in (None, stored.sha256):
        raise DittoError(
            "SOURCE_CHANGED",
            f"{source.path} has changed: its SHA-256 is now {stored.sha256}, not {source.sha256}.",
        )
    return stored


async def _is_stored(sha256: str, artifacts: Artifacts) -> bool:
    try:
        await artifacts.check(sha256)
    except DittoError as error:
        if error.code not in ("ARTIFACT_NOT_FOUND", "ARTIFACT_CORRUPT"):
            raise
        return False
    return True


async def _kind(sha256: str, context: ToolContext) -> Literal["file", "folder"]:
    """Tell by content, since a path names a folder with or without a final slash."""
    path = await fetch(context, sha256)
    start = first_bytes(path)
    path.unlink()
    return "folder" if start[_TAR_MAGIC] == b"ustar\0" else "file"


def snapshot_path(
    path: Path, target: Path, private: PrivateFiles | None, include_ignored: Sequence[str] = ()
) -> tuple[Path, tuple[str, ...]]:
    """Give a file that holds the source's content, and what it lacks."""
    if private is not None:
        private.refuse(path)
    if path.is_dir():
        return target, omissions(snapshot_folder(path, target, private, include_ignored))
    if not path.is_file():
        raise DittoError(
            "SOURCE_MISSING", f"{path} {'is not a regular file' if path.exists() else 'does not exist'}."
        )
    check_size(path.name, path.stat().st_size)
    if format_of(path) == "sqlite":
        snapshot_sqlite(path.resolve(), target)
        return target, ()
    return path, ()
