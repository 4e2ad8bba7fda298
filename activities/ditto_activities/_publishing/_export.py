"""Copies delivered files out of the artifact store, write-once."""

import asyncio
import os
import tempfile
from collections.abc import Iterable
from pathlib import Path

from ditto_runtime import Artifacts, DittoError
from ditto_runtime._internal import disk_full
from ditto_workflows import File

from ._integrity import file_sha256


async def export_files(files: Iterable[File], artifacts: Artifacts, folder: str | os.PathLike[str]) -> None:
    """Write a result's `files` under `folder`, and read them back.

    A file that is there with the same bytes is left alone. One with other bytes raises `OUTPUT_CONFLICT` before
    anything is written.
    """
    await update_folder(files, (), artifacts, folder)


async def update_folder(
    once: Iterable[File], replacing: Iterable[File], artifacts: Artifacts, folder: str | os.PathLike[str]
) -> None:
    """Export `once`, and then put each of `replacing` in the place of whatever has its name."""
    root = Path(folder).resolve()
    try:
        targets: dict[Path, str] = {}
        for file in once:
            if targets.setdefault(_target(root, file.file), file.sha256) != file.sha256:
                raise DittoError(
                    "OUTPUT_CONFLICT", f"Two different files are named {file.file}. Give each its own name."
                )
        missing = {
            path: sha256 for path, sha256 in targets.items() if not await _already_written(path, sha256)
        }
        replaced = {_target(root, file.file): file.sha256 for file in replacing}
        for path, sha256 in (missing | replaced).items():
            path.parent.mkdir(parents=True, exist_ok=True)
            with tempfile.TemporaryDirectory(dir=path.parent, prefix=".ditto-") as scratch:
                await artifacts.get_file(sha256, Path(scratch, "partial"))
                if path in replaced or not await _already_written(path, sha256):
                    Path(scratch, "partial").replace(path)
            if path not in replaced:
                await _already_written(path, sha256)
    except OSError as error:
        raise disk_full(error) or DittoError(
            "OUTPUT_UNWRITABLE", f"Cannot write to {folder}: {error.strerror or error}."
        ) from None


def _target(root: Path, name: str) -> Path:
    if (
        "\0" in name
        or not (root / name).parent.resolve().is_relative_to(root)
        or Path(name).name in ("", "..")
    ):
        raise DittoError("OUTPUT_CONFLICT", f"The file {name!r} would be written outside {root}.")
    return root / name


async def _already_written(path: Path, sha256: str) -> bool:
    """Say whether the file is there. Anything else under its name raises."""
    if not os.path.lexists(path):
        return False
    if path.is_symlink() or not path.is_file() or await asyncio.to_thread(file_sha256, path) != sha256:
        raise DittoError(
            "OUTPUT_CONFLICT", f"{path} exists with other content. Move it away, or choose another folder."
        )
    return True
