"""Reads numbers that are spelled out in English or Chinese."""

import re
from collections.abc import Iterator
from decimal import Decimal

_ENGLISH_SCALES = {
    "hundred": 2,
    "thousand": 3,
    "lakh": 5,
    "million": 6,
    "crore": 7,
    "billion": 9,
    "trillion": 12,
}
_OTHER_SCALES = {
    "tausend": 3, "tsd": 3, "mille": 3, "millionen": 6, "mio": 6, "millones": 6, "millón": 6, "milhões": 6,
    "milioni": 6, "milliarden": 9, "milliarde": 9, "milliard": 9, "mrd": 9,
}  # fmt: skip
SCALES = _OTHER_SCALES | _ENGLISH_SCALES
"""Words that multiply a number, with their powers of ten."""

_UNITS = (
    "zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen sixteen "
    "seventeen eighteen nineteen"
)
_TENS = "twenty thirty forty fifty sixty seventy eighty ninety"
_SMALL = {word: n for n, word in enumerate(_UNITS.split())} | {
    word: 10 * n for n, word in enumerate(_TENS.split(), 2)
}
_DIGIT = "|".join(_UNITS.split()[:10])
_BELOW_100 = rf"(?:(?:{_TENS.replace(' ', '|')})(?:[ -](?:{_DIGIT}))?|{_UNITS.replace(' ', '|')})\b"
_SCALE = rf"(?:{'|'.join(_ENGLISH_SCALES)}|dozen)\b"
_HEAD = rf"(?:{_BELOW_100}(?: and a half| point(?: (?:{_DIGIT})\b)+)?|(?:half |quarter of )?a(?= {_SCALE}))"
_ENGLISH = re.compile(
    rf"\b(?:(?P<exact>{_HEAD}(?:(?:[ -]{_SCALE}){{1,3}}(?: (?:and )?{_BELOW_100})?){{0,6}})"
    rf"(?![ -](?:first|second|third|fourth|fifth|sixth|seventh|eighth|ninth)\b)"
    rf"|(?<!per )(?<!in )(?P<vague>{'|'.join(SCALES)})s?\b(?! of (?:thousand|million|billion)))",
    re.IGNORECASE | re.ASCII,
)
_HAN_DIGITS = {char: n for n, char in enumerate("零一二三四五六七八九")} | {"两": 2, "兩": 2}
_HAN_UNITS = {"十": 1, "百": 2, "千": 3, "万": 4, "萬": 4, "亿": 8, "億": 8}
_D, _U = "".join(_HAN_DIGITS), "".join(_HAN_UNITS)
_CHINESE = re.compile(
    rf"(?<![第双{_D}{_U}])(?:[{_D}十]|(?<=百分之)百)[{_D}{_U}]{{0,24}}+(?:点[{_D}]+[{_U}]*)?+(?![月日号])"
)


def spelled_numbers(text: str) -> Iterator[tuple[int, int, Decimal, Decimal]]:
    """Yield `(start, end, value, precision)`. Precision is 0 for a bare scale, as in "millions of"."""
    for match in _ENGLISH.finditer(text):
        if match["vague"]:
            yield *match.span(), Decimal(10 ** SCALES[match["vague"].lower()]), Decimal(0)
        else:
            yield *match.span(), *_english(re.split("[ -]", match[0].lower()))
    for match in _CHINESE.finditer(text):
        yield *match.span(), *_chinese(match[0])


def _english(words: list[str]) -> tuple[Decimal, Decimal]:
    total, group, step, largest = Decimal(0), Decimal(0), Decimal(1), 0
    in_fraction = False
    for word in words:
        if word in _SMALL:
            step = step / 10 if in_fraction else Decimal(1)
            group += _SMALL[word] * step
        elif word == "point":
            in_fraction = True
        elif word in ("half", "quarter"):
            group, step = group + Decimal("0.5" if word == "half" else "0.25"), Decimal("0.1")
        elif word == "dozen":
            group = (group or Decimal(1)) * 12
        elif power := SCALES.get(word):
            if power > largest and total:
                total, group = Decimal(0), total + group
            group, step, in_fraction = (group or Decimal(1)) * 10**power, step * 10**power, False
            if power > 2:
                total, group, largest = total + group, Decimal(0), max(power, largest)
    value = total + group
    # "A hundred" and "two thousand" are exact counts, like 100 and 2,000. "Two million" is a rounding.
    return value, step if step < 1 or largest > 3 else Decimal(1)


def _chinese(text: str) -> tuple[Decimal, Decimal]:
    whole, _, fraction = text.partition("点")
    total = group = digit = power = 0
    for char in whole:
        if char in _HAN_DIGITS:
            digit = _HAN_DIGITS[char]
        elif (power := _HAN_UNITS[char]) < 4:
            group, digit = group + (digit or 1) * 10**power, 0
        else:
            lower = total % 10**power
            total, group, digit = total - lower + (lower + group + digit) * 10**power, 0, 0
    # In 三万五, the last digit takes the place below the unit before it.
    if whole[-1] in _HAN_DIGITS:
        power = power - 1 if len(whole) > 1 and whole[-2] in _HAN_UNITS else 0
    value = Decimal(total + group + digit * 10**power)
    step = Decimal(10**power if value >= 10_000 else 1)
    for char in fraction:
        if char in _HAN_DIGITS:
            step /= 10
            value += _HAN_DIGITS[char] * step
        else:
            value, step = value.scaleb(_HAN_UNITS[char]), step.scaleb(_HAN_UNITS[char])
    return value, step
