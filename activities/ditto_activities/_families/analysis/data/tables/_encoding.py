"""Finds a text file's encoding, and checks the whole file against it."""

import codecs
import json
import re
from collections.abc import Callable, Iterator
from pathlib import Path

from charset_normalizer import from_bytes

from ._limits import MAX_CELL_CHARS, MIB, ambiguous, shown, too_large, unreadable

_BYTE_ORDER_MARKED = ("utf-8-sig", "utf-16", "utf-32")
_CONTROL = re.compile("[\x00-\x08\x0e-\x19]")
_LATIN_WORD = re.compile(r"[A-Za-z]*[^\x00-\x7f][A-Za-z\x80-\uffff]*")
_LATIN_SIGNS = re.compile("[€£¥¢°§©®™±²³µ·«»¼½¾×÷–—‘’‚“”„…•ºª¿¡´\xa0]")


def find_encoding(name: str, path: Path, given: str | None) -> str:
    with path.open("rb") as file:
        start = file.read(4096)
    if given:
        try:
            "".encode(given)
        except (LookupError, ValueError):
            raise unreadable(
                f"--encoding {shown(given)} is unknown. Try utf-8, cp1252, gbk or cp932."
            ) from None
    if (marked := json.detect_encoding(start)) in _BYTE_ORDER_MARKED:
        return marked
    if given:
        return given
    even, odd = start[::2].count(0), start[1::2].count(0)
    if max(even, odd) > max(1, len(start) / 20, 4 * min(even, odd)):
        return "utf-16-be" if even > odd else "utf-16-le"
    if _is_binary(start.decode("latin-1")):
        raise _not_text(name)
    try:
        for _ in _decoded(path, "utf-8"):
            pass
    except UnicodeError:
        return _legacy_encoding(name, path)
    return "utf-8"


def count_lines(name: str, path: Path, encoding: str, check: Callable[[], None]) -> int:
    """Count the lines, and refuse a file that is not text in this encoding from end to end."""
    lines = unbroken = 0
    try:
        for index, text in enumerate(_decoded(path, encoding)):
            check()
            if index == 0 and _is_binary(text[:4096]):
                raise _not_text(name)
            if "\0" in text:
                line = lines + text.count("\n", 0, text.index("\0")) + 1
                raise unreadable(f"{name}, line {line}: a NUL byte shows damage. Export the file again.")
            breaks = text.count("\n") or text.count("\r")
            lines += breaks
            unbroken = 0 if breaks else unbroken + len(text)
            if unbroken > MAX_CELL_CHARS:
                raise too_large(
                    f"{name}, line {lines + 1}: the limit is {MAX_CELL_CHARS:,} characters a line."
                )
    except UnicodeError as error:
        if isinstance(error, UnicodeDecodeError):
            lines += error.object.count(b"\n", 0, error.start)
        raise unreadable(
            f"{name}, line {lines + 1}: this is not {encoding} text. "
            "Name the right encoding with --encoding, or save the file as UTF-8."
        ) from None
    return lines + 1


def _decoded(path: Path, encoding: str) -> Iterator[str]:
    with path.open("rb") as file:
        yield from codecs.iterdecode(iter(lambda: file.read(MIB // 4), b""), encoding)


def _is_binary(text: str) -> bool:
    return len(_CONTROL.findall(text)) > max(1, len(text) / 50)


def _not_text(name: str) -> Exception:
    return unreadable(
        f"{name} is not a CSV, TSV, XLSX, XLS or SQLite file. Export the table as one of those."
    )


def _legacy_encoding(name: str, path: Path) -> str:
    """Choose the encoding in which the text looks like ordinary writing, or ask.

    charset-normalizer only suggests what to try. On small tables it reads Köln as Chinese and 北京 as Western.
    """
    lines: dict[bytes, int] = {}
    size = 0
    with path.open(encoding="latin-1") as file:
        for number, line in enumerate(iter(lambda: file.readline(MAX_CELL_CHARS), ""), 1):
            if not line.isascii() and lines.setdefault(line.encode("latin-1"), number) == number:
                size += len(line)
                if size > MIB // 8:
                    break
    sample = b"".join(lines)
    scores = {"cp1252": _western(sample), "gb18030": _chinese(sample), "cp932": _japanese(sample)}
    best, second = sorted(scores, key=lambda encoding: -scores[encoding])[:2]
    foreign = [line for line in lines if not _decode(line, "utf-8")]
    if len(foreign) < len(lines) and (best == "cp1252" or 2 * len(foreign) <= len(lines)):
        where = f", from line {lines[foreign[0]]}" if foreign else ""
        raise unreadable(
            f"{name} mixes UTF-8 with another encoding{where}. Save it as UTF-8, or choose with --encoding."
        )
    if scores[best] >= 0.75 and scores[best] - scores[second] >= 0.15:
        return best

    guess = from_bytes(sample).best()
    raise ambiguous(
        f"{name}, line {lines[foreign[0]]}: the file is not UTF-8, and its encoding is not evident. "
        f"Name it, for example with --encoding {guess.encoding if guess else 'cp1252'}."
    )


def _decode(sample: bytes, encoding: str) -> str:
    try:
        return sample.decode(encoding)
    except UnicodeError:
        return ""


def _western(sample: bytes) -> float:
    """Return the share of words in which accents are scattered among plain letters, as in Western Europe."""

    def plausible(word: str) -> bool:
        if re.search(r"[^\x00-\x7f]{4}|[a-z][³¹¿][a-z]", word):
            return False
        letters = _LATIN_SIGNS.sub("", word)
        if len(letters) == len(word) == 1 or not letters:
            return not letters or letters.isalpha()
        return letters.isalpha() and "ƒ" not in letters and re.search("[A-Za-z]", letters) is not None

    words = _LATIN_WORD.findall(_decode(sample, "cp1252"))
    return sum(map(plausible, words)) / max(1, len(words))


def _chinese(sample: bytes) -> float:
    text = _decode(sample, "gb18030")
    codes = _codes(text, "gb18030")
    if len(set(codes)) >= 12 and all(code[0] <= 0xC8 for code in codes):
        return 0  # Korean fills only these rows of the same code space.
    return _common(text, [1 if c[0] <= 0xD7 else 0.5 for c in codes if c[0] >= 0xA1 and c[-1] >= 0xA1])


def _japanese(sample: bytes) -> float:
    text = _decode(sample, "cp932")
    # Half-width katakana are single bytes that almost any other encoding also yields.
    return _common(text, [0.5 if c[0] > 0x98 else 1 for c in _codes(text, "cp932") if c[0] <= 0xEA])


def _codes(text: str, encoding: str) -> list[bytes]:
    return [character.encode(encoding, "replace") for character in text if not character.isascii()]


def _common(text: str, weights: list[float]) -> float:
    """Return the share of characters in everyday use. One alone inside a Latin word is a misread accent."""
    strays = len(re.findall(r"[a-z][^\x00-\x7f](?![^\x00-\x7f])|(?<![^\x00-\x7f])[^\x00-\x7f][a-z]", text))
    return (sum(weights) - strays / 2) / max(1, sum(not character.isascii() for character in text))
