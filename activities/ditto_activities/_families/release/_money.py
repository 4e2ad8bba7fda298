"""Reads a budget, in Chinese or English, as whole cents of a yuan."""

import re
from decimal import Decimal

from ditto_workflows.conversation import Heard
from ditto_workflows.release._internal import MAX_BUDGET_CENTS, BudgetWords

from ._expressions import HAN_DIGITS, HAN_NUMERALS, Unclear, find, number

_WORD = (
    r"(?:zero|one|two|three|four|five|six|seven|eight|nine|ten|eleven|twelve|(?:thir|four|fif|six|seven|eigh|nine)teen"
    r"|(?:twen|thir|for|fif|six|seven|eigh|nine)ty|hundred|thousand|million|dozen)\b"
)
_NUMBER = (
    rf"(?:\d+(?:[,.]\d+| \d{{3}}(?!\d))*|\.\d+|[{HAN_NUMERALS}]+(?:点[{HAN_NUMERALS}]+)?"
    rf"|\b(?:(?:half )?a )?{_WORD}(?:[ -](?:and (?:a half\b)? ?|point )?{_WORD}| and a half\b)*)"
)
_SCALES = {"k": 1000, "thousand": 1000, "hundred": 100, "百": 100, "千": 1000, "万": 10_000, "w": 10_000}
_CENTS = {"角": 10, "毛": 10, "jiao": 10, "mao": 10, "分": 1, "fen": 1, "cent": 1, "cents": 1}
_YUAN = r"人民币|(?:chinese )?yuan\b|kuai\b|renminbi\b|rmb(?![a-z])|cny(?![a-z])|[元块¥]"
_SMALL = r"[角毛]|分(?!钟)|(?:jiao|mao|fen|cents?)\b"
_FOREIGN = (
    r"[美欧日港韩澳加台新][元币金分]|新台币|英镑|卢布|刀|[a-z]{0,2}[$€£₩₹]|jp¥"
    r"|(?<![a-z])(?:usd|eur|gbp|jpy|hkd|twd|krw|aud|cad|sgd|chf|inr|(?:dollar|euro|pound|buck|rupee)s?|yen)(?![a-z])"
)
_MONEY = re.compile(
    rf"(?<![\d.点{HAN_NUMERALS}])"
    rf"(?P<vague>{_NUMBER} ?(?:{_YUAN})? ?(?:(?<!ty)-|~|到|至|或者?|to\b|or\b) ?|(?<![^\s:(])-|负|minus |negative |几)?"
    rf"(?:(?P<foreign_before>{_FOREIGN}) ?|(?P<yuan_before>人民币|rmb|cny|¥) ?)?"
    rf"(?P<amount>{_NUMBER})(?: ?(?P<scale>[百千万]|(?:k|w|thousand|hundred)\b))?"
    rf"(?:[ -]?(?:(?P<foreign>{_FOREIGN})|(?P<yuan>{_YUAN})|(?P<small>{_SMALL}))"
    rf"(?P<parts>(?: ?(?:and )?{_NUMBER} ?(?:{_SMALL}))*)"
    rf"(?P<tail>(?<=[元块角毛])(?:半|[\d{HAN_DIGITS}十]{{1,3}}(?![\d年月日点:-]))|(?<=[a-z]) \d\d?(?= *(?:[,.;]|$)))?"
    rf"(?:钱? ?(?P<foreign_after>{_FOREIGN})(?! ?\d))?"
    rf"|(?(foreign_before)|(?(yuan_before)|(?!))))",
    re.IGNORECASE | re.ASCII,
)
_PART = re.compile(rf"({_NUMBER}) ?({_SMALL})", re.IGNORECASE | re.ASCII)
# In "25元一份" (25 yuan a copy), the last numeral is not part of the amount.
_ENDS_AN_AMOUNT = re.compile("[^\u4e00-\u9fff]|$|[钱的吧就即以左之内]")


def read_cents(heard: Heard[BudgetWords]) -> int:
    found = find(_MONEY, heard.said.amount, heard)
    if found is None or found[0]["vague"]:
        raise Unclear("amount")
    match = found[0]
    if match["foreign"] or match["foreign_before"] or match["foreign_after"]:
        raise Unclear("currency")
    unit = _CENTS.get((match["small"] or "").lower(), 100)
    cents = _number(match["amount"]) * _SCALES.get((match["scale"] or "").lower(), 1) * unit
    for amount, name in _PART.findall(match["parts"] or ""):
        if _CENTS[name.lower()] >= unit:
            raise Unclear("amount")
        unit = _CENTS[name.lower()]
        cents += _number(amount.lstrip("零") or amount) * unit
    if match["tail"]:
        if not _ENDS_AN_AMOUNT.match(match.string, match.end("tail")):
            raise Unclear("amount")
        cents += _tail(match["tail"], unit)
    if cents != cents.to_integral_value() or cents > MAX_BUDGET_CENTS:
        raise Unclear("range")
    return int(cents)


def _tail(text: str, unit: int) -> Decimal:
    """Read what follows the last unit: 2块5 is 2.50, 两块零五 is 2.05, and 2块5毛3 is 2.53."""
    if text == "半":
        return Decimal(unit) / 2
    amount = _number(text.strip().lstrip("零") or "0")
    if len(text) == 1 and amount < 10:
        return amount * unit / 10
    if unit != 100 or amount > 99 or re.fullmatch(r" \d", text):
        raise Unclear("amount")
    return amount


def _number(text: str) -> Decimal:
    amount = number(re.sub(r"(?<=\d) (?=\d)", ",", text))
    if amount is None:
        raise Unclear("amount")
    return amount
