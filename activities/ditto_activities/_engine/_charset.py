"""The encoding of a user's file, as chardet guesses it."""

from collections.abc import Sequence
from typing import BinaryIO

import chardet

_UNICODE = ("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32")
# Every further candidate wins some small Western files: with cp1251, Núñez reads as Russian.
_LEGACY = ("cp1252", "gb18030", "cp932")
MORE_ENCODINGS = ("cp1251", "cp949", "big5", "euc-jp")
"""Tried too where the user has no option that names the encoding."""
MAX_BYTES = 16 * 2**20


def guess_encoding(file: BinaryIO, also: Sequence[str] = ()) -> str:
    """Give UTF-8, unless chardet finds another encoding in the first `MAX_BYTES`. `also` names more candidates."""
    data = file.read(MAX_BYTES + 1)  # The extra byte tells chardet that the last character may be cut.
    found = chardet.detect(
        data,
        max_bytes=MAX_BYTES,
        include_encodings=[*_UNICODE, *_LEGACY, *also],
        no_match_encoding="utf-8",
        compat_names=False,
    )["encoding"]
    # chardet names Windows-1252 for ASCII that has a form feed, and an edit's new text would be saved in that.
    return "utf-8" if found is None or (data.isascii() and not found.startswith("utf")) else found
