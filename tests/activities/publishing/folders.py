"""Ways to tamper with a delivered folder, and to see what the check finds."""

import hashlib
import json

from ditto_activities import verify_report
from ditto_activities._publishing._manifest import pretty


def mismatches(folder):
    found = verify_report(folder)
    assert found.ok == (not found.mismatches)
    return {(each.name, each.problem) for each in found.mismatches}


def replace(path, old, new):
    assert old in path.read_bytes()
    path.write_bytes(path.read_bytes().replace(old, new))


def rehash(folder, files):
    for file in files:
        data = (folder / file["file"]).read_bytes()
        file.update(sha256=hashlib.sha256(data).hexdigest(), bytes=len(data))


def mend_manifest(folder, name="report.manifest.json", **fields):
    manifest = json.loads((folder / name).read_bytes()) | fields
    rehash(folder, manifest["files"])
    (folder / name).write_bytes(pretty(manifest))


def assert_each_file_is_named(folder, count):
    """Alter each file, then remove it."""
    paths = [path for path in folder.rglob("*") if path.is_file()]
    assert len(paths) == count
    for path in paths:
        name, data = path.relative_to(folder).as_posix(), path.read_bytes()
        path.write_bytes(data[:-3] + b"X" + data[-2:])
        assert mismatches(folder) == {(name, "altered")}
        path.unlink()
        assert mismatches(folder) == {(name, "missing")}
        path.write_bytes(data)
