"""Markdown in which users' and models' text stays text."""

import re
from collections.abc import Sequence

_CONTROL = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")
# An underscore inside a word is no emphasis. Colons, at signs and "www." would start links.
_MARKUP = re.compile(r"[\\`*\[\]<>|~&#$]|(?<![^\W_])_|_(?![^\W_])|:(?=//|\w+:)|(?<=\w)@|(?<=[wW]{3})\.")
_BLOCK_START = re.compile(r"^(\d*)((?<=\d)[.)](?= |$)|(?<!\d)[-+=](?!\d))")


def inline(text: str) -> str:
    """Give one line that shows `text` and is not read as markup, HTML or a link."""
    line = _MARKUP.sub(r"\\\g<0>", printable(" ".join(text.split())))
    return _BLOCK_START.sub(r"\1\\\2", line)


def code_span(text: str) -> str:
    fence = "`" * (_longest_ticks(text) + 1)
    pad = " " if "`" in text else ""
    return f"{fence}{pad}{printable(' '.join(text.splitlines()))}{pad}{fence}"


def code_block(text: str, language: str = "") -> str:
    fence = "`" * max(3, _longest_ticks(text) + 1)
    body = printable(text.replace("\r\n", "\n").rstrip("\n"))
    return f"{fence}{language}\n{body}\n{fence}"


def table(columns: Sequence[str], rows: Sequence[Sequence[object]]) -> str:
    lines = [[inline("NULL" if cell is None else str(cell)) for cell in row] for row in [columns, *rows]]
    lines.insert(1, ["---"] * len(columns))
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def printable(text: str) -> str:
    return _CONTROL.sub("\ufffd", text)


def _longest_ticks(text: str) -> int:
    return max(map(len, re.findall("`+", text)), default=0)
