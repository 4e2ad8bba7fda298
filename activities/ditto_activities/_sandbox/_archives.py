"""The tar archives that carry files into the sandbox and back."""

import io
import os
import shutil
import stat
import tarfile
from collections.abc import Iterator
from pathlib import Path, PurePosixPath
from typing import IO

from ditto_runtime import DittoError
from ditto_runtime._internal import disk_full

from .._engine._sandbox_settings import MB
from ._job import Job
from ._supervisor import JOB_FOLDER, PROBE

_PAGE = 4096


class CollectLimitExceeded(Exception):
    """The files to collect are over their limit."""


def pack(job: Job, target: IO[bytes], room_mb: int) -> None:
    """Write the job's script, input and files. Links stay links, so nothing outside the folder is read."""
    used = 0

    def add(name: str, size: int, source: IO[bytes], mode: int = 0o600, mtime: float = 0) -> None:
        nonlocal used
        used += -(-size // _PAGE) * _PAGE
        if used >= room_mb * MB:
            raise DittoError(
                "SANDBOX_INPUT_TOO_LARGE",
                f"The files and input do not fit in the sandbox's {room_mb} MB. "
                "Leave some out, or raise sandbox.scratch_mb and sandbox.memory_mb.",
            )
        member = _member(name, mode, mtime)
        member.size = size
        archive.addfile(member, source)

    try:
        with tarfile.open(fileobj=target, mode="w", format=tarfile.GNU_FORMAT) as archive:
            for name, content in (("job", job.script()), ("stdin", job.stdin or b"")):
                with content.open("rb") if isinstance(content, Path) else io.BytesIO(content) as source:
                    size = source.seek(0, os.SEEK_END)
                    source.seek(0)
                    add(f"{JOB_FOLDER}/{name}", size, source)
            for name, entry in _walk(job.files, "work") if job.files else ():
                facts = entry.stat(follow_symlinks=False)
                if stat.S_ISREG(facts.st_mode):
                    with open(entry, "rb") as file:
                        add(name, facts.st_size, file, facts.st_mode, facts.st_mtime)
                    continue
                member = _member(name, facts.st_mode, facts.st_mtime)
                if stat.S_ISDIR(facts.st_mode):
                    member.type = tarfile.DIRTYPE
                elif stat.S_ISLNK(facts.st_mode):
                    member.type, member.linkname = tarfile.SYMTYPE, os.readlink(entry)
                else:
                    raise OSError(f"{entry.path} is not a file, a folder or a link")
                archive.addfile(member)
    except OSError as error:
        raise disk_full(error) or DittoError(
            "INVALID_INPUT", f"Cannot copy into the sandbox: {error}. Check the path."
        ) from error


def unpack(source: IO[bytes], into: Path, limit: int) -> dict[str, Path]:
    """Write the regular files of untrusted, concatenated archives under `into`, and nowhere else."""
    files: dict[str, Path] = {}
    root = into.resolve()
    with tarfile.open(fileobj=source, mode="r:", ignore_zeros=True) as archive:
        for member in archive:
            name = PurePosixPath(member.name)
            # Tar writes a file that it has seen under another name as a hard link.
            twin = files.get(str(PurePosixPath(member.linkname))) if member.islnk() else None
            if not (member.isreg() or twin) or str(name) in files or str(name) in (".", PROBE):
                continue
            path = root / name
            if name.is_absolute() or ".." in name.parts or path.resolve() != path:
                continue
            limit -= twin.stat().st_size if twin else max(member.size, 0)
            if limit < 0:
                raise CollectLimitExceeded
            content = twin.open("rb") if twin else archive.extractfile(member)
            assert content is not None
            path.parent.mkdir(parents=True, exist_ok=True)
            with content, path.open("wb") as file:
                shutil.copyfileobj(content, file)
            path.chmod(0o755 if member.mode & 0o100 else 0o644)
            files[str(name)] = into / name
    return files


def _member(name: str, mode: int, mtime: float) -> tarfile.TarInfo:
    member = tarfile.TarInfo(name)
    member.mode, member.mtime = mode & 0o777, int(mtime)
    return member


def _walk(folder: Path | str, prefix: str) -> Iterator[tuple[str, os.DirEntry[str]]]:
    with os.scandir(folder) as entries:
        listed = list(entries)
    for entry in listed:
        yield f"{prefix}/{entry.name}", entry
        if entry.is_dir(follow_symlinks=False):
            yield from _walk(entry.path, f"{prefix}/{entry.name}")
