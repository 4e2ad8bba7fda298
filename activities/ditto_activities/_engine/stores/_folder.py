"""Artifacts in a folder that only this user can read."""

import asyncio
import os
import tempfile
from collections.abc import AsyncIterator, Callable, Iterable, Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import TypeVar

from ._artifacts import CHUNK_BYTES, MARKER, unavailable
from ._outages import may_pass

T = TypeVar("T")


class Folder:
    """Each operation is one call on a thread, which tidies up even if its caller is cancelled."""

    def __init__(self, root: Path) -> None:
        self._root = root
        self._was_there = False

    async def write(self, name: str, data: bytes | Iterator[bytes]) -> None:
        await self._run(lambda: _write(self._root / name, data))

    async def create(self, name: str, data: bytes) -> None:
        await self._run(lambda: _publish(self._root / name, [data], _link_if_absent))

    async def read(self, name: str, sink: Callable[[bytes], object]) -> bool:
        return await self._run(lambda: _feed(self._root / name, sink))

    async def modified(self, name: str) -> float | None:
        status = await self._run(lambda: _status(self._root / name))
        return None if status is None else status.st_mtime

    async def list(self, folder: str) -> AsyncIterator[tuple[str, int, float]]:
        for shard in await self._run(lambda: _children(self._root / folder)):
            for entry in await self._run(partial(_describe, shard)):
                yield entry

    async def delete(self, name: str) -> None:
        await self._run(lambda: (self._root / name).unlink(missing_ok=True))

    async def _run(self, work: Callable[[], T]) -> T:
        try:
            return await asyncio.to_thread(self._if_mounted, work)
        except OSError as error:
            raise unavailable(
                f"The artifact folder {self._root} cannot be used: {error.strerror}. "
                "Check its path, its permissions and the free space.",
                retryable=may_pass(error),
            ) from None

    def _if_mounted(self, work: Callable[[], T]) -> T:
        """Without its volume the folder would seem to lack every artifact, and would hide new ones later."""
        was_there = self._was_there
        if (self._root / MARKER).exists():
            self._was_there = True
        elif was_there:
            raise unavailable(
                f"The artifact folder {self._root} has lost its {MARKER} file. Mount or restore the folder."
            )
        return work()


def _write(path: Path, data: bytes | Iterator[bytes]) -> None:
    if not isinstance(data, bytes):
        _publish(path, data, os.replace)
    elif not _renew(path, data):
        _publish(path, [data], os.replace)


def _publish(path: Path, chunks: Iterable[bytes], place: Callable[[str, Path], None]) -> None:
    _make_folder(path.parent)
    descriptor, temporary = tempfile.mkstemp(dir=path.parent, prefix=".", suffix=".partial")
    try:
        with open(descriptor, "wb") as file:
            file.writelines(chunks)
            file.flush()
            os.fsync(descriptor)
        place(temporary, path)
    finally:
        Path(temporary).unlink(missing_ok=True)
    _sync_folder(path.parent)


def _renew(path: Path, data: bytes) -> bool:
    """Touch a file that already has these bytes, which is far quicker than writing it again."""
    try:
        if len(data) > CHUNK_BYTES or path.stat().st_size != len(data) or path.read_bytes() != data:
            return False
        os.utime(path)
    except OSError:
        return False
    _sync_folder(path.parent)  # Its writer may not have come that far.
    return True


def _link_if_absent(source: str, path: Path) -> None:
    with suppress(FileExistsError):
        os.link(source, path)


def _make_folder(folder: Path) -> None:
    if not folder.is_dir():
        _make_folder(folder.parent)
        folder.mkdir(mode=0o700, exist_ok=True)
        _sync_folder(folder.parent)


def _sync_folder(folder: Path) -> None:
    """A new name survives a power cut only once its folder has been flushed."""
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def _feed(path: Path, sink: Callable[[bytes], object]) -> bool:
    try:
        file = path.open("rb")
    except FileNotFoundError:
        return False
    with file:
        while chunk := file.read(CHUNK_BYTES):
            sink(chunk)
    return True


def _status(path: Path) -> os.stat_result | None:
    try:
        return path.stat()
    except FileNotFoundError:
        return None


def _children(folder: Path) -> list[Path]:
    return list(folder.iterdir()) if folder.is_dir() else []


def _describe(shard: Path) -> list[tuple[str, int, float]]:
    return [
        (path.name, found.st_size, found.st_mtime) for path in _children(shard) if (found := _status(path))
    ]
