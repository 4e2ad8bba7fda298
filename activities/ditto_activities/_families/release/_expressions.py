"""Finds the whole expression in a user's turn that a model's words point at.

The model only points. If it copies "25" out of "125 dollars", what is read is still "125 dollars".
"""

import re
from datetime import datetime
from decimal import Decimal
from typing import Any

from ditto_workflows.conversation import Heard

from .._number_words import spelled_numbers

HAN_DIGITS = "零一二两三四五六七八九"
HAN_NUMERALS = HAN_DIGITS + "十百千万亿"

# One character for one, so that positions stay the same.
_PLAIN = {code: code - 0xFEE0 for code in range(0xFF01, 0xFF5F) if chr(code) != "，"} | str.maketrans(
    "〇壹贰叁肆伍陆柒捌玖拾佰仟兩萬圆塊點號時間￥−–\u3000\xa0\u202f",
    "零一二三四五六七八九十百千两万元块点号时间¥--   ",
)


class Unclear(Exception):
    """The words do not settle the value. The argument names the question to ask."""


def find(
    pattern: re.Pattern[str], words: str | None, heard: Heard[Any]
) -> tuple[re.Match[str], datetime] | None:
    """Give the one match that `words` point at, and when it was said.

    The quote comes before any other turn, where words that the model has rewritten could occur by chance.
    """
    quote = heard.quote.translate(_PLAIN)
    words = (words or "").translate(_PLAIN).strip()
    first, *others = heard.turns
    is_here = bool(words) and words in first.text.translate(_PLAIN)
    for turn, pointer in [(first, words if is_here else quote), *((turn, words) for turn in others if words)]:
        text = turn.text.translate(_PLAIN)
        quoted, places = _places(quote, text), _places(pointer, text)
        ranked = [
            ((any(_overlap(match.span(), span) for span in quoted), _is_whole(text, place)), match)
            for match in pattern.finditer(text)
            for place in places
            if _overlap(match.span(), place)
        ]
        if ranked:
            top = max(rank for rank, _ in ranked)
            best = {match[0]: match for rank, match in ranked if rank == top}
            return (best.popitem()[1], turn.at) if len(best) == 1 else None
    return None


def number(text: str) -> Decimal | None:
    """Read digits, or a number spelled in English or Chinese. "二三十" (twenty or thirty) is no number."""
    if re.fullmatch(r"(\d{1,3}(,\d{3})+|\d+)?(\.\d+)?", text):
        return Decimal(text.replace(",", "")) if text else None
    if re.search(f"[{HAN_DIGITS[1:]}]{{2}}", text.partition("点")[0]):
        return None
    found = list(spelled_numbers(text))
    return found[0][2] if len(found) == 1 and found[0][:2] == (0, len(text)) else None


def _places(words: str, text: str) -> list[tuple[int, int]]:
    return [match.span() for match in re.finditer(re.escape(words), text)]


def _overlap(one: tuple[int, int], other: tuple[int, int]) -> bool:
    return one[0] < other[1] and other[0] < one[1]


def _is_whole(text: str, place: tuple[int, int]) -> bool:
    start, end = place
    return not re.search(rf"[\d{HAN_NUMERALS}]", text[max(start - 1, 0) : start] + text[end : end + 1])
