"""Keeps the exact text of a task's requests, in space that grows only with what each one adds.

A body is cut into pieces, and the pieces are grouped into a tree. Content decides where both are cut, so two bodies
that share a stretch share its pieces, wherever it lies in them. Each piece is stored once, under its hash. What the
artifact store holds is a reference. Nothing here knows a provider's format, so no later change can alter a body.
"""

import base64
import hashlib
import re
import zlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, Literal, NamedTuple

from ditto_runtime import Artifacts, DittoError

from ..models._json import dump
from ..stores._memos import Memos

PREFIX = "sent/"

Piece = str | list[str] | dict[str, str]
"""Text, the names of other pieces, or a reference to an artifact."""
Form = Literal["text", "base64"]

# Any cut is correct. These lie between messages, so that a new one leaves the piece before it as it was.
_BETWEEN_MESSAGES = re.compile(r',\{"(?:role"|type":"function)|\}\],"')
_BETWEEN_LINES = re.compile(r"(?=\\n|\. |,\{)")
_USUAL_CHARACTERS, _MOST_CHARACTERS = 1024, 8192
_USUAL_CHILDREN, _MOST_CHILDREN = 8, 32
_SMALLEST_REFERRED = 256


class Embedded(NamedTuple):
    """Bytes that a body may hold. `is_stored` is false for those that were made for the request."""

    sha256: str
    data: bytes
    form: Form
    is_stored: bool = True


class NewPieces:
    """The pieces of some bodies, until they are committed."""

    def __init__(self) -> None:
        self._pieces: dict[str, Piece] = {}
        self._unstored: dict[str, bytes] = {}

    def add(self, body: str, embedded: Iterable[Embedded]) -> str:
        """Give the name of the body's root."""
        level, position = list[str](), 0
        for start, end, each in _find(body, embedded):
            if start >= position:
                level += map(self._named, _cut(body[position:start]))
                level.append(self._named({"sha256": each.sha256, "form": each.form}))
                if not each.is_stored:
                    self._unstored[level[-1]] = each.data
                position = end
        level += map(self._named, _cut(body[position:]))
        while True:
            level = [self._named(group) for group in _groups(level)]
            if len(level) == 1:
                return level[0]

    async def missing(self, memos: Memos, artifacts: Artifacts) -> dict[str, Piece]:
        """Give the records that the task lacks. A stored group has all that is below it, so two reads tell."""
        groups = await self._absent(memos, [name for name, each in self._pieces.items() if _is_group(each)])
        below = dict.fromkeys(name for group in groups for name in self._pieces[group])
        leaves = await self._absent(memos, [name for name in below if not _is_group(self._pieces[name])])
        for name in self._unstored.keys() & leaves:
            await artifacts.put(self._unstored[name])
        return {PREFIX + name: self._pieces[name] for name in (*leaves, *groups)}

    def _named(self, piece: Piece) -> str:
        text = f"t{piece}" if isinstance(piece, str) else dump(piece)
        name = base64.urlsafe_b64encode(hashlib.sha256(text.encode()).digest()[:12]).decode()
        self._pieces[name] = piece
        return name

    @staticmethod
    async def _absent(memos: Memos, names: Sequence[str]) -> list[str]:
        found = await memos.get_each(*(PREFIX + name for name in names)) if names else []
        return [name for name, record in zip(names, found, strict=True) if record is None]


class Bodies:
    """Joins one task's stored pieces, given by name."""

    def __init__(self, pieces: Mapping[str, Any], artifacts: Artifacts) -> None:
        self._pieces, self._artifacts = dict(pieces), artifacts

    async def text(self, root: str) -> str:
        """Raises `INVALID_STATE`, or the artifact store's error, if a piece is lost."""
        texts, waiting = [], [root]
        while waiting:
            piece = self._pieces.get(name := waiting.pop())
            if piece is None:
                raise DittoError("INVALID_STATE", f"Memory has lost the piece {name} of a request.")
            if isinstance(piece, dict):
                data = await self._artifacts.get(piece["sha256"])
                piece = self._pieces[name] = _written(data, piece["form"])
            if isinstance(piece, list):
                waiting += reversed(piece)
            else:
                texts.append(piece)
        return "".join(texts)


def _is_group(piece: Piece) -> bool:
    return isinstance(piece, list)


def _written(data: bytes, form: Form) -> str:
    """Give bytes as they stand inside a JSON string."""
    return base64.b64encode(data).decode() if form == "base64" else dump(data.decode(errors="replace"))[1:-1]


def _find(body: str, embedded: Iterable[Embedded]) -> list[tuple[int, int, Embedded]]:
    """Give the start and end of each that the body holds. They mostly come in order, so one pass finds them."""
    found, position = [], 0
    for each in embedded:
        if len(each.data) >= _SMALLEST_REFERRED:
            text = _written(each.data, each.form)
            if (start := body.find(text, position)) >= 0 or (start := body.find(text)) >= 0:
                position = start + len(text)
                found.append((start, position, each))
    return sorted(found, key=lambda span: span[:2])


def _cut(text: str) -> Iterator[str]:
    start = 0
    for end in (*(match.start() + (match[0][0] == "}") for match in _BETWEEN_MESSAGES.finditer(text)), None):
        message, start = text[start:end], end or 0
        if len(message) > 2 * _USUAL_CHARACTERS:
            yield from _cut_long(message)
        elif message:
            yield message


def _cut_long(text: str) -> Iterator[str]:
    """A line ends its piece with a chance that grows with its length, and that its own checksum decides."""
    held = ""
    for line in _BETWEEN_LINES.split(text):
        held += line
        if zlib.crc32(line.encode()) % _USUAL_CHARACTERS < len(line) or len(held) >= _MOST_CHARACTERS:
            yield from (held[at : at + _MOST_CHARACTERS] for at in range(0, len(held), _MOST_CHARACTERS))
            held = ""
    if held:
        yield held


def _groups(names: Sequence[str]) -> list[list[str]]:
    groups: list[list[str]] = [[]]
    for name in names:
        last = groups[-1]
        if len(last) == _MOST_CHILDREN or (len(last) > 1 and ord(last[-1][0]) % _USUAL_CHILDREN == 0):
            groups.append([])
        groups[-1].append(name)
    return groups
