"""Chooses each store's backend by its URL. Errors never echo a URL, which may hold a password."""

import re
from pathlib import Path
from urllib.parse import unquote

from ditto_runtime import DittoError

from .._extras import load_extra
from ._artifacts import ArtifactStore, Blobs
from ._database import Database
from ._folder import Folder
from ._migrations import migrate
from ._sqlite import Sqlite


async def open_database(url: str) -> Database:
    """Open `sqlite:///relative/path`, `sqlite:////absolute/path` or `postgresql://...`, and migrate it."""
    database: Database
    if path := sqlite_path(url):
        database = Sqlite(path)
    elif url.startswith(("postgresql://", "postgres://")):
        database = load_extra("._postgres", __package__, extra="postgres", needed_by="This store").Postgres(
            url
        )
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
        blobs = load_extra("._s3", __package__, extra="s3", needed_by="This store").Bucket(url)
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
