"""Chooses each store's backend by its URL. Errors never echo a URL, which may hold a password."""

import re
from importlib.util import find_spec
from pathlib import Path
from urllib.parse import unquote

from ditto_runtime import DittoError

from ._artifacts import ArtifactStore, Blobs
from ._database import Database
from ._folder import Folder
from ._migrations import migrate


async def open_database(url: str) -> Database:
    """Open `sqlite:///relative/path`, `sqlite:////absolute/path` or `postgresql://...`, and migrate it."""
    database: Database
    if path := sqlite_path(url):
        from ._sqlite import Sqlite

        database = Sqlite(path)
    elif url.startswith(("postgresql://", "postgres://")):
        _need("psycopg", extra="postgres")
        from ._postgres import Postgres

        database = Postgres(url)
    else:
        raise DittoError(
            "INVALID_INPUT",
            "The database URL must be sqlite:///PATH, naming a file, or postgresql://USER@HOST/NAME.",
        )
    try:
        await database.connect()
        database.store_id = await migrate(database)
    except BaseException:
        await database.close()
        raise
    return database


async def open_artifacts(url: str) -> ArtifactStore:
    """Open `file:///folder`, a plain path or `s3://bucket/prefix`."""
    blobs: Blobs
    if url.startswith("s3://"):
        _need("obstore", extra="s3")
        from ._s3 import Bucket

        blobs = Bucket(url)
    elif path := folder_path(url):
        blobs = Folder(path)
    else:
        raise DittoError(
            "INVALID_INPUT",
            "The artifacts URL must be a folder's path, file:///FOLDER or s3://BUCKET/PREFIX.",
        )
    return await ArtifactStore.open(blobs)


def sqlite_path(url: str) -> Path | None:
    path = url.removeprefix("sqlite:///")
    return None if path in (url, "", ":memory:") else Path(path).expanduser().absolute()


def folder_path(url: str) -> Path | None:
    if url.startswith("file:///"):
        return Path(unquote(url.removeprefix("file://")))
    if url and not re.match(r"[A-Za-z][A-Za-z0-9+.-]*:/", url):
        return Path(url).expanduser().absolute()
    return None


def _need(module: str, *, extra: str) -> None:
    if find_spec(module) is None:
        raise DittoError(
            "MISSING_DEPENDENCY",
            f"This store needs the `{extra}` extra. Install it with: pip install 'ditto-runtime[{extra}]'",
        )
