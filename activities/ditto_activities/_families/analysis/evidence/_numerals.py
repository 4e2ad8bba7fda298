"""Finds the numbers in prose, and the range of values that each could be the rounding of."""

import re
import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass, replace
from decimal import Decimal
from typing import NamedTuple

from ditto_activities._families._number_words import SCALES, spelled_numbers

_SHORT_SCALES = {"k": 3, "m": 6, "mm": 6, "mn": 6, "b": 9, "bn": 9, "t": 12, "tn": 12, "w": 4}
_HAN_SCALES = {"百": 2, "千": 3, "万": 4, "萬": 4, "亿": 8, "億": 8, "만": 4, "억": 8}
_HAN = "".join(_HAN_SCALES)
_NUMBER = re.compile(
    rf"""(?P<compound>(?:\d{{1,4}}[{_HAN}]{{1,2}}){{2,4}}(?:\d{{1,4}}(?![.,]?\d))?|\d{{1,4}}[万萬]\d{{4}}(?![.,]?\d))
    |(?P<digits>\d{{1,3}}(?:[ '’]\d{{3}}(?!\d))+(?:[.,]\d+)?|\d+(?:[.,]\d+)*|(?<![\w.])\.\d+)
     (?:(?:e|\ ?[x×]\ ?10\^)(?P<exponent>[+-]?\d{{1,3}})(?![\da-z]))?
     (?:[ -]?(?P<word>{"|".join(SCALES)})s?(?![a-zà-ÿ])
       |\ ?(?P<han>[多余]?十?[{_HAN}]{{1,3}})(?![克米瓦卡帕分])
       |(?P<short>{"|".join(_SHORT_SCALES)}|(?-i:\ (?:[KMB]|bn|mn)))(?![a-z\d]|-[a-z]))?""",
    re.VERBOSE | re.IGNORECASE,
)
_DECIMAL_COMMA = re.compile(r"(\d+),(\d+)")
_THOUSANDS = re.compile(r"[1-9]\d{0,2},\d{3}")
_POINT_WRITER = re.compile(r"(?i)\b(?:the|and|is|are|with|has|had|of|for|from)\b|[$£\u3040-\u9fff]|\dk\b")
_FORMS = [
    (re.compile(r"(\d*)(?:\.(\d+))?"), ""),
    (_DECIMAL_COMMA, ""),
    (re.compile(r"([1-9]\d{0,2}(?:(?:,\d{3})+|(?:,\d\d)+,\d{3}))(?:\.(\d+))?"), ","),
    (re.compile(r"([1-9]\d{0,2}(?:\.\d{3})+)(?:,(\d+))?"), "."),
    (re.compile(r"([1-9]\d{0,2}(?:[ '’]\d{3})+)(?:[.,](\d+))?"), " '’"),
]
_CURRENCY = r"(?:[$€£¥₹₩]|(?<![a-z])(?:usd|eur|gbp|cny|rmb|jpy|inr|chf)(?![a-z]))"
_MONEY_BEFORE = re.compile(rf"(?i){_CURRENCY} ?[-+]?$")
_MONEY_AFTER = re.compile(rf"(?i) ?(?:{_CURRENCY}(?!\d)|dollars?|euros?|yuan|[美欧]?元)")
_CENTS_AFTER = re.compile(r"(?i) ?(?:usd |eur |euro ?)?(?:cents?\b|pence)")
_PERCENT = re.compile(r"(?i)[ -]?(?:%|per ?cent(?!ile)|pct\b|pp\b|prozent|por ciento|pour cent|个?百分点)")
_SIGN = re.compile(rf"(?i)(?:(?<![a-z\d%)\-+/])([-+]){_CURRENCY}?|(minus |negative |负))$")
_HEDGE = re.compile(
    r"(?i)(?:\b(?:about|around|roughly|approx\w*\.?|nearly|almost|some|over|under|above|below|than|close to"
    r"|circa|ca\.|etwa|rund|knapp|environ|près de|cerca de|unos|aproximadamente)|[~≈约約近]|超过|不到)"
    rf"[为是有]? ?-?{_CURRENCY}? ?-?$"
)
_HEDGE_AFTER = re.compile(r"(?i)\+| or so|[多余]|.{0,2}左右")
_RANGE = re.compile(rf"(?i) ?(?:[-–~到至]|to|and|or) ?{_CURRENCY}?")


class Span(NamedTuple):
    """The magnitudes from `low` to `high`, written as `value`."""

    value: Decimal
    low: Decimal
    high: Decimal

    def scaled(self, power: int) -> "Span":
        return Span(*(number.scaleb(power) for number in self))


@dataclass(frozen=True)
class Numeral:
    """A number as written. `parts` is another way to read it: as several numbers side by side."""

    text: str
    start: int
    end: int
    spans: tuple[Span, ...]
    power: int = 0
    sign: int = 0
    percent: bool = False
    money: bool = False
    parts: tuple["Numeral", ...] = ()


def normalize(text: str) -> str:
    """Reduce every script's digits, and full-width signs, to ASCII."""
    text = re.sub("(?<![０-９])，|，(?![０-９])", ", ", re.sub("[²³¹①-⑳]", " ", text))
    text = unicodedata.normalize("NFKC", text).translate({0x2212: "-", 0x66B: ".", 0x66C: ",", 0x66A: "%"})
    text = re.sub(r"[*`\u200b-\u200d\u2060\u00ad]", "", text)
    return re.sub(r"(?![0-9])\d", lambda digit: str(int(digit[0])), text)


def numerals(text: str) -> list[Numeral]:
    """Return the numbers in normalized text, in order."""
    found = [numeral for match in _NUMBER.finditer(text) for numeral in _read(match, text)]
    rest = _NUMBER.sub(lambda match: "\0" * len(match[0]), text)
    for start, end, value, step in spelled_numbers(rest):
        span = _span(value, step, text, start, end) if step else Span(value, value, value * 1000)
        numeral = _in_context(text, start, end, [span])
        # Small number words are mostly grammar: "one of", "the two regions".
        if value > 10 or numeral.percent or numeral.money:
            found.append(numeral)
    found.sort(key=lambda numeral: numeral.start)
    for at in range(len(found) - 1):
        first, second = found[at : at + 2]
        if _RANGE.fullmatch(text, first.end, second.start) and not (first.power or first.percent):
            # In "1.2 to 1.5 million" and "10-20%", the unit can belong to both ends.
            shared = tuple(span.scaled(second.power) for span in first.spans)
            found[at] = replace(
                first, parts=first.parts or (replace(first, spans=shared, percent=second.percent),)
            )
        if second.sign < 0 and re.fullmatch(r"[^\x00-\x7f]{0,2}-", text[first.end : second.start]):
            found[at + 1] = replace(second, sign=0)
    return found


def _read(match: re.Match[str], text: str) -> Iterator[Numeral]:
    start, end = match.span()
    if match["compound"]:
        total = group = power = 0
        for digits, units in re.findall(r"(\d+)(\D*)", match[0]):
            power = sum(_HAN_SCALES[unit] for unit in units)
            if units and (last := _HAN_SCALES[units[-1]]) >= 4:
                total, group = total + group * 10**last + int(digits) * 10**power, 0
            else:
                group += int(digits) * 10**power
        yield _in_context(
            text, start, end, [_span(Decimal(total + group), Decimal(10**power), text, start, end)]
        )
        return
    digits, short = match["digits"], (match["short"] or "").strip()
    power = int(match["exponent"] or 0) + SCALES.get((match["word"] or "").lower(), 0)
    power += _SHORT_SCALES.get(short.lower(), 0)
    power += sum(_HAN_SCALES.get(unit, 1 if unit == "十" else 0) for unit in match["han"] or "")
    spans = []
    # Otherwise a 2 in the result would vouch for "2,000".
    is_thousands = _THOUSANDS.fullmatch(digits) and (
        digits.endswith("0") or _POINT_WRITER.search(text, max(start - 200, 0), end + 200)
    )
    for form, separators in _FORMS:
        if (parsed := form.fullmatch(digits)) and not (is_thousands and form is _DECIMAL_COMMA):
            whole, fraction = parsed[1].translate(dict.fromkeys(map(ord, separators))), parsed[2] or ""
            value = Decimal(f"{whole or 0}.{fraction}")
            span = _span(value, Decimal(1).scaleb(-len(fraction)), text, start, end)
            spans.append(span.scaled(power))
            if short in ("m", "mm", "t", "w", "W", "b") and not _MONEY_BEFORE.search(
                text[max(start - 6, 0) : start]
            ):
                spans.append(span)  # Metres, tonnes or watts.
    parts = []
    if not spans or " " in digits:
        for piece in re.finditer(r"[^ ]+" if spans else r"\d+", digits):
            last = piece.end() == len(digits)
            inner = _NUMBER.match(text, start + piece.start(), end if last else start + piece.end())
            parts += list(_read(inner, text)) if inner else []
    yield replace(_in_context(text, start, end, spans), power=power, parts=tuple(parts))


def _span(value: Decimal, step: Decimal, text: str, start: int, end: int) -> Span:
    slack = step / 2
    if step >= 1 and (_HEDGE.search(text[max(start - 24, 0) : start]) or _HEDGE_AFTER.match(text, end)):
        # Only a hedge makes trailing zeros a rounding, and "about 100" is still not 60.
        zeros = len(digits := f"{value:f}") - len(digits.rstrip("0"))
        slack = max(slack, min(Decimal(1).scaleb(zeros) / 2, value / 10))
    return Span(value, value - slack, value + slack)


def _in_context(text: str, start: int, end: int, spans: list[Span]) -> Numeral:
    before = text[max(start - 12, 0) : start]
    sign = _SIGN.search(before)
    percent = _PERCENT.match(text, end)
    money = _MONEY_BEFORE.search(before) or _MONEY_AFTER.match(text, end)
    return Numeral(
        text=(sign[0] if sign else "") + text[start : percent.end() if percent else end],
        start=start,
        end=end,
        spans=tuple(spans),
        sign=0 if not sign else 1 if sign[1] == "+" else -1,
        percent=bool(percent) or before.endswith("百分之"),
        money=bool(money) and not _CENTS_AFTER.match(text, end),
    )
