"""Which paths belong to a project, and which of them a model may name."""

import os
from pathlib import Path

from ditto_runtime import DittoError

_VERSION_CONTROL = {".git", ".hg", ".svn", ".jj"}
_CACHES = {
    "__pycache__",
    ".pytest_cache",
    ".mypy_cache",
    ".ruff_cache",
    ".hypothesis",
    ".tox",
    ".nox",
    ".ipynb_checkpoints",
    ".ds_store",
}


def barred(name: str) -> str | None:
    """Return why an entry of this name is never part of a snapshot, or None."""
    name = name.casefold()
    if name in _VERSION_CONTROL:
        return "version control"
    if name == ".env" or name.startswith(".env."):
        return "environment file"
    return "cache" if name in _CACHES else None


def locate(folder: Path, path: str) -> tuple[str, Path]:
    """Return a model's path in its plain form, and the file, which need not exist. Raises PATH_DENIED."""

    def denied(why: str) -> DittoError:
        return DittoError("PATH_DENIED", f"The path {path[:200]!r} {why}.")

    parts = [part for part in path.split("/") if part not in ("", ".")]
    if path.startswith("/") or ".." in parts or not parts:
        raise denied("must name a file inside the project, relative to its root and without '..'")
    if any(char < " " or char == "\\" or "\ud800" <= char <= "\udfff" for char in path):
        raise denied("has a backslash or a control character. Separate folders with '/'")
    if len(path.encode()) > 768 or any(len(part.encode()) > 255 for part in parts):
        raise denied("is too long: the limit is 768 bytes, and 255 for each name in it")
    file = folder
    for part in parts:
        file /= part
        if reason := barred(part):
            raise denied(f"is off limits ({part}: {reason})")
        if os.path.islink(file):
            raise denied(f"goes through the link {part!r} -> {os.readlink(file)!r}. Name the real file")
    return "/".join(parts), file


def list_files(folder: Path) -> list[str]:
    """Return the sorted paths of the regular files, without following links."""
    found, pending = [], [""]
    while pending:
        prefix = pending.pop()
        with os.scandir(folder / prefix) as entries:
            for entry in entries:
                if barred(entry.name):
                    continue
                if entry.is_dir(follow_symlinks=False):
                    pending.append(f"{prefix}{entry.name}/")
                elif entry.is_file(follow_symlinks=False):
                    found.append(prefix + entry.name)
    return sorted(found)
