"""Where the fixtures are, and how they are packed. Each folder under `fixtures` is one format version."""

import io
import json
import lzma
import tarfile
from pathlib import Path

FIXTURES = Path(__file__).with_name("fixtures")
CURRENT = FIXTURES / "v2"
"""The folder that the recorder writes. Once it is released, the recorder refuses it: name the next one."""
VERSIONS = sorted(path for path in FIXTURES.glob("v*") if path.is_dir())
LAYOUTS = ("staged", "inline")
STORES = {"sqlite": "store.tar.xz", "postgres": "store-postgres.tar.xz"}
"""Each holds a database, as `ditto.sqlite` or as the dump `ditto.sql`, with the artifacts of its tasks."""


def write_histories(version, layout, tasks):
    """`tasks` maps a task's ID to its histories, children included, each in Temporal's own JSON."""
    (version / f"histories-{layout}.json.xz").write_bytes(lzma.compress(json.dumps(tasks).encode()))


def read_histories(version, layout):
    return json.loads(lzma.decompress((version / f"histories-{layout}.json.xz").read_bytes()))


def write_store(version, database, files):
    with tarfile.open(version / STORES[database], "w:xz") as archive:
        for name, content in sorted(files.items()):
            entry = tarfile.TarInfo(name)
            entry.size = len(content)
            archive.addfile(entry, io.BytesIO(content))


def unpack_store(version, folder, database="sqlite"):
    with tarfile.open(version / STORES[database]) as archive:
        archive.extractall(folder, filter="data")
