"""Copies delivered files out of the artifact store, write-once."""

import asyncio
import hashlib
import os
import tempfile
from collections.abc import Mapping
from pathlib import Path

from ditto_runtime import Artifacts, DittoError


async def export_files(
    files: Mapping[str, str], artifacts: Artifacts, folder: str | os.PathLike[str]
) -> None:
    """Write each relative path of `files` under `folder`, from its SHA-256, and read it back.

    A file that is there with the same bytes is left alone. One with other bytes raises `OUTPUT_CONFLICT` before
    anything is written.
    """
    root = Path(folder).resolve()
    try:
        targets = {_target(root, name): sha256 for name, sha256 in files.items()}
        missing = {path: sha256 for path, sha256 in targets.items() if not await _holds(path, sha256)}
        for path, sha256 in missing.items():
            path.parent.mkdir(parents=True, exist_ok=True)
            with tempfile.TemporaryDirectory(dir=path.parent, prefix=".ditto-") as scratch:
                await artifacts.get_file(sha256, Path(scratch, "partial"))
                if not await _holds(path, sha256):
                    Path(scratch, "partial").rename(path)
            await _holds(path, sha256)
    except OSError as error:
        raise DittoError(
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


async def _holds(path: Path, sha256: str) -> bool:
    """Say whether the file is there. Anything else under its name raises."""
    if not os.path.lexists(path):
        return False
    if path.is_symlink() or not path.is_file() or await asyncio.to_thread(_sha256, path) != sha256:
        raise DittoError(
            "OUTPUT_CONFLICT", f"{path} exists with other content. Move it away, or choose another folder."
        )
    return True


def _sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
