"""Files compressed with gzip."""

import gzip
import re
import zlib
from collections.abc import Iterator
from pathlib import Path

from ditto_activities._engine._threads import check_cancelled

from ._limits import MAX_FILE_BYTES, MIB, check_size, unreadable


def without_gzip_suffix(name: str) -> str:
    return re.sub(r"(?i)(?<=.)\.gz(?:ip)?$", "", name)


def unpack(name: str, path: Path, target: Path) -> Path:
    """The content is measured first, so that a file over the limit does not fill the disk."""
    size = 0
    for block in _blocks(name, path):
        size += len(block)
        check_size(name, size, MAX_FILE_BYTES, "unpacks to")
    with target.open("wb") as file:
        file.writelines(_blocks(name, path))
    return target


def _blocks(name: str, path: Path) -> Iterator[bytes]:
    try:
        with gzip.open(path) as file:
            while block := file.read(MIB):
                check_cancelled()
                yield block
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise unreadable(f"{name} is a damaged gzip file ({error}). Copy or download it again.") from None
