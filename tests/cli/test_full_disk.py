"""A disk that takes no more is never blamed on the user's input."""

import resource
import sqlite3
from contextlib import closing, contextmanager

import pytest

from ditto_activities import store_source
from ditto_cli._errors import explain
from ditto_cli._output import Output
from ditto_runtime import DittoError

LIMIT = 64 << 20


@contextmanager
def no_space():
    """Python ignores SIGXFSZ, so a write past the limit raises EFBIG."""
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (LIMIT, before[1]))
    try:
        with pytest.raises(DittoError, match="DISK_FULL: A file cannot be written") as caught:
            yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)
    assert explain(caught.value, Output(json=True)).exit_code == 1


@pytest.fixture
def large(tmp_path):
    path = tmp_path / "project" / "large.db"
    path.parent.mkdir()
    with closing(sqlite3.connect(path)) as db, db:
        db.execute("CREATE TABLE t AS SELECT zeroblob(?) AS data", (LIMIT,))
    yield path
    path.unlink()


async def test_storing_a_source_and_fetching_it(serve, large, tmp_path):
    async with serve() as ditto:
        for source in (large, large.parent):
            with no_space():
                await store_source(source, ditto.artifacts)
        stored = await ditto.artifacts.put_file(large)
        with no_space():
            await ditto.artifacts.get_file(stored, tmp_path / "copy")
    assert not (tmp_path / "copy").exists()
