"""The files that hold every tenant's data or the worker's settings, and so are never a source."""

import os
import re
import stat
import tempfile
from collections.abc import Iterable
from functools import cached_property
from pathlib import Path
from typing import Self

from ditto_runtime import Artifacts, DittoError

from .._scratch import SCRATCH_PREFIX
from .._settings import Settings, environment
from ._artifacts import MARKER, TenantArtifacts
from ._urls import folder_path, sqlite_path

SETTINGS, STORES = "Ditto Runtime's settings", "Ditto Runtime's stores"

_SETTINGS_NAME = re.compile(r"ditto\.ya?ml|\.env(rc|[.~_-].*)?", re.IGNORECASE | re.DOTALL)
_SETTINGS_VARIABLES = ("TEMPORAL_CONFIG_FILE", "TEMPORAL_TLS_CLIENT_KEY_PATH")
_IN_HOME = ("artifacts", "job-service", "output", "stack")
_SIDE_FILES = ("-wal", "-shm", "-journal")

_Identity = Path | tuple[int, int]


class PrivateFiles:
    """Knows them by device and inode as well as by path, so that no link or other spelling hides one.

    It opens none of them: closing a SQLite file would drop this process's locks on it. Make one for each source.
    """

    def __init__(self, settings: Settings, tenant: str | None = None) -> None:
        home, artifacts = settings.home, folder_path(settings.artifacts_url or "")
        self._workspace = settings.workspace
        self._own_output = None if tenant is None else _real(home / "output") / tenant
        # These may hold a user's files too, so only our entries in them are private.
        self._containers = _identities([home, artifacts] if artifacts else [home])
        self._stores = [home / name for name in _IN_HOME]
        self._stores += [artifacts / "tenants", artifacts / MARKER] if artifacts else []
        for database in filter(None, (home / "ditto.sqlite", sqlite_path(settings.database_url or ""))):
            self._stores += [database, *_side_files(database)]
        scratch = Path(tempfile.gettempdir()).glob(f"{SCRATCH_PREFIX}*")
        variables = environment()
        named = [Path(variables[name]) for name in _SETTINGS_VARIABLES if variables.get(name)]
        configuring = [*_settings_files({Path.cwd(), settings.workspace, home}), *named, Path("/proc")]
        self._known = dict.fromkeys(_identities([*self._stores, *scratch]), STORES)
        self._known |= dict.fromkeys(_identities(configuring), SETTINGS)

    @classmethod
    def of(cls, artifacts: Artifacts) -> Self:
        """Go by the settings that opened this artifact store, which need not be the environment's."""
        if isinstance(artifacts, TenantArtifacts):
            return cls(artifacts.settings or Settings.load(), artifacts.tenant)
        return cls(Settings.load())

    def refuse(self, path: Path) -> None:
        """Raise SOURCE_DENIED if a file or folder is private, or lies in a private folder."""
        real = _real(path)
        reason = self._reason(real)
        if real != self._workspace and self._containers & _identities([real]):
            reason = STORES
        # SQLite would replay a WAL beside the file, whoever's it is.
        for side in _side_files(real):
            reason = reason or self._reason(_real(side))
        if reason:
            raise DittoError("SOURCE_DENIED", f"{path} is part of {reason}, which are never a source.")

    def reason_to_leave(self, entry: os.DirEntry[str]) -> str | None:
        """Say why an entry of a folder that `refuse` has let pass is private. A link is judged by its target."""
        status = entry.stat(follow_symlinks=False)
        if _SETTINGS_NAME.fullmatch(entry.name) and not stat.S_ISDIR(status.st_mode):
            return SETTINGS
        inode = (status.st_dev, status.st_ino)
        if inode in self._containers or self._is_linked_into_stores(status):
            return STORES
        return self._known.get(inode) or self._known.get(Path(entry.path))

    def _reason(self, real: Path) -> str | None:
        status = _status(real)
        # Another project's `.env` is none of ours. The code modes leave it out, with a note.
        if real.name.lower() in ("ditto.yaml", "ditto.yml"):
            return SETTINGS
        if status and self._is_linked_into_stores(status):
            return STORES
        is_own = self._own_output is not None and real.is_relative_to(self._own_output)
        found = _identities([real] if is_own else [real, *real.parents])
        return min((self._known[each] for each in found if each in self._known), default=None)

    def _is_linked_into_stores(self, status: os.stat_result) -> bool:
        has_other_names = stat.S_ISREG(status.st_mode) and status.st_nlink > 1
        return has_other_names and (status.st_dev, status.st_ino) in self._linked

    @cached_property
    def _linked(self) -> set[tuple[int, int]]:
        """The files in private folders that have a second name. Only a hard link is worth this walk."""
        linked = set()
        for root in self._stores:
            for folder, below, names in os.walk(_real(root)):
                below[:] = [name for name in below if Path(folder, name) != self._own_output]
                for status in filter(None, (_status(Path(folder, name)) for name in names)):
                    if status.st_nlink > 1:
                        linked.add((status.st_dev, status.st_ino))
        return linked


def _settings_files(folders: Iterable[Path]) -> list[Path]:
    found = [path for folder in folders for pattern in (".env*", "ditto.y*") for path in folder.glob(pattern)]
    return [path for path in found if _SETTINGS_NAME.fullmatch(path.name) and os.path.isfile(path)]


def _side_files(database: Path) -> list[Path]:
    return [Path(f"{_real(database)}{suffix}") for suffix in _SIDE_FILES]


def _identities(paths: Iterable[Path]) -> set[_Identity]:
    found: set[_Identity] = set()
    for path in paths:
        found.add(_real(path))
        if status := _status(path):
            found.add((status.st_dev, status.st_ino))
    return found


def _real(path: Path) -> Path:
    return Path(os.path.realpath(path))


def _status(path: Path) -> os.stat_result | None:
    try:
        return path.stat()
    except OSError:
        return None
