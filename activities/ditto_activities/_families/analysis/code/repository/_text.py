"""A file's bytes as text that encodes back to the same bytes, and the one definition of a line."""

import io
import os
import re
from dataclasses import dataclass
from pathlib import Path

from ditto_activities._engine._charset import MORE_ENCODINGS, guess_encoding

MAX_TEXT_BYTES = 16 * 1024**2
NOT_TEXT = f"binary, or larger than {MAX_TEXT_BYTES // 1024**2} MiB"

_DECLARATION = re.compile(rb"(?:[^\n]*\n)??[ \t\f]*#[^\n]*?coding[:=][ \t]*([-\w.]+)")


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
    # What looks like a declaration need not be one, as in the heading "# Encoding: overview".
    if (declared := _DECLARATION.match(data[:1000])) and (text := _decode(data, declared[1].decode())):
        return text
    encoding = guess_encoding(io.BytesIO(data), MORE_ENCODINGS)
    if encoding in ("utf-16", "utf-32"):  # Name the byte order, which an edit must keep.
        encoding += "-le" if data.startswith(b"\xff") else "-be"
    return _decode(data, encoding.removesuffix("-sig")) if encoding else None


def content_of(file: Path) -> str:
    """Give the text of a file of settings, or nothing if it is absent or is not text."""
    text = load_text(file) if os.path.isfile(file) else None
    return text.content.replace("\r\n", "\n") if text else ""


def _decode(data: bytes, encoding: str) -> Text | None:
    try:
        decoded = data.decode(encoding)
        bom = "\ufeff".encode(encoding) if decoded.startswith("\ufeff") else b""
        text = Text(decoded.removeprefix("\ufeff"), encoding, bom)
        return text if "\0" not in text.content and text.encode(text.content) == data else None
    except (UnicodeError, LookupError):
        return None
