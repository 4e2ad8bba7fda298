"""The encoding of a user's file, as chardet guesses it."""

import re
from collections.abc import Sequence
from typing import BinaryIO

import chardet

_UNICODE = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32")
# Every further candidate wins some small Western files: with cp1251, Núñez reads as Russian.
_LEGACY = ("cp1252", "gb18030", "cp932")
MORE_ENCODINGS = ("cp1251", "cp949", "big5", "euc-jp")
"""Tried too where the user has no option that names the encoding."""
_BLOCK_BYTES = 2**20
_WORD = re.compile(rb"(?<![A-Za-z])[A-Za-z]*+[\x80-\xff][0-9@-\xff]*")
_SHORT_SAMPLE = re.compile(rb"(?:[\x00-\x7f]*+[\x80-\xff]){0,15}[\x00-\x7f]*")


def guess_encoding(file: BinaryIO, also: Sequence[str] = ()) -> str | None:
    """Return None for a binary file. `also` names more candidates.

    chardet is shown the distinct words that are not ASCII, since it overlooks one 北京 among rows of digits.
    """
    blocks = iter(lambda: file.read(_BLOCK_BYTES) + file.readline(_BLOCK_BYTES), b"")
    sample = next((block for block in blocks if b"\0" in block or not block.isascii()), b"")
    if b"\0" not in sample:  # UTF-16 and binary data have no words to pick.
        sample = b" ".join(dict.fromkeys(_WORD.findall(sample)))
        if sample and not also:  # More candidates need a longer sample.
            # From 16 bytes beyond ASCII on, chardet rules out Japanese that is all kana. The comma keeps a last
            # accent from passing for the first half of a Chinese character.
            sample = next(_SHORT_SAMPLE.finditer(sample + b","))[0]
    found = chardet.detect(sample, include_encodings=[*_UNICODE, *_LEGACY, *also], compat_names=False)
    return found["encoding"]
