"""Finds a model's quote in a user's turn."""

import unicodedata

_MARKS = str.maketrans("“”‘’。、–—−", "\"\"''.,---")


def as_written(quote: str, text: str) -> str | None:
    """Give the part of `text` that `quote` copies, or None.

    Models retype spacing, case, full-width forms and curly quotes, so only those may differ. What comes back is
    always the user's own text.
    """
    if quote.strip() and quote in text:
        return quote.strip()
    wanted = "".join(map(_plain, quote))
    pieces = [_plain(character) for character in text]
    start = "".join(pieces).find(wanted)
    if not wanted or start < 0:
        return None
    places = [place for place, piece in enumerate(pieces) for _ in piece]
    return text[places[start] : places[start + len(wanted) - 1] + 1]


def _plain(character: str) -> str:
    return "".join(unicodedata.normalize("NFKD", character).casefold().translate(_MARKS).split())
