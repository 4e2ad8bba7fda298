"""A file's bytes as text that encodes back to the same bytes, and the one definition of a line."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from charset_normalizer import from_bytes

MAX_TEXT_BYTES = 16 * 1024**2
NOT_TEXT = f"binary, or larger than {MAX_TEXT_BYTES // 1024**2} MiB"

_DECLARATION = re.compile(rb"(?:[^\n]*\n)??[ \t\f]*#[^\n]*?coding[:=][ \t]*([-\w.]+)")
_CONTROL = re.compile(r"[\x00-\x08\x0e-\x1a]")


@dataclass(frozen=True)
class Text:
    content: str
    encoding: str = "utf-8"
    bom: bytes = b""

    def encode(self, content: str) -> bytes:
        return self.bom + content.encode(self.encoding)

    def lines(self) -> list[str]:
        return [line.removesuffix("\n").removesuffix("\r") for line in split_lines(self.content)]


def split_lines(content: str) -> list[str]:
    """Split after each LF, as git and ripgrep do. `str.splitlines` also splits at form feeds and more."""
    return re.findall(r"[^\n]*\n|[^\n]+", content)


def load_text(file: Path) -> Text | None:
    """Return None for a file that is binary or too large."""
    if file.stat().st_size > MAX_TEXT_BYTES:
        return None
    data = file.read_bytes()
    for encoding in _candidates(data):
        try:
            decoded = data.decode(encoding)
            bom = "\ufeff".encode(encoding) if decoded.startswith("\ufeff") else b""
            text = Text(decoded.removeprefix("\ufeff"), encoding, bom)
            if "\0" not in text.content and text.encode(text.content) == data:
                return text
        except (UnicodeError, LookupError):
            continue
    return None


def _candidates(data: bytes) -> Iterator[str]:
    marked = json.detect_encoding(data)
    if marked in ("utf-16", "utf-32"):  # Name the byte order, which an edit must keep.
        yield f"{marked}-le" if data.startswith(b"\xff") else f"{marked}-be"
    elif marked == "utf-8-sig":
        yield "utf-8"
    if b"\0" in data:
        for high_bytes, encoding in ((data[1::2], "utf-16-le"), (data[::2], "utf-16-be")):
            if high_bytes.count(0) > len(data) / 4 and not _CONTROL.search(data.decode(encoding, "replace")):
                yield encoding
        return
    if declared := _DECLARATION.match(data[:1000]):
        yield declared[1].decode()
    yield "utf-8"
    # Western text has its accents one or two at a time, which is too little for detection to go on.
    if re.search(rb"[\x80-\xff]{4}", data) and (guess := from_bytes(data).best()):
        yield guess.encoding
    yield "cp1252"
    yield "latin-1"
