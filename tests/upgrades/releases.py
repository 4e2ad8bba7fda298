"""python -m tests.upgrades.releases

Marks the current fixtures as released. `released/NAME.json` then holds the SHA-256 of each of their files and of each
saved page, the renderers' names, and a copy of the public surface. Nothing writes that file again.
"""

import hashlib
import json
import sys
from pathlib import Path

from tests.upgrades import archives, surface
from tests.upgrades.golden_pages import NAMES, saved_pages

FOLDER = Path(__file__).with_name("released")
RELEASES = {path.stem: json.loads(path.read_text()) for path in sorted(FOLDER.glob("v*.json"))}


def file_hashes(version):
    return {path.name: hashlib.sha256(path.read_bytes()).hexdigest() for path in version.glob("*.xz")}


def page_hashes(renderer):
    return {page: hashlib.sha256(text.encode()).hexdigest() for page, text in saved_pages(renderer).items()}


def refuse_released(version):
    if version.name in RELEASES:
        sys.exit(
            f"{version.name} is released, and never changes. Name the next folder as CURRENT in archives.py."
        )


def release(version):
    refuse_released(version)
    record = {
        "files": file_hashes(version),
        "renderers": NAMES,
        "pages": {name: page_hashes(name) for name in NAMES.values()},
        "surface": {part.__name__: part() for part in surface.PARTS},
    }
    (FOLDER / f"{version.name}.json").write_text(json.dumps(record, indent=0, sort_keys=True) + "\n")


if __name__ == "__main__":
    release(archives.CURRENT)
