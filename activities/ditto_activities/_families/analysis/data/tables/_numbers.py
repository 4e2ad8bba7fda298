"""Numbers as people write them."""

import re
from typing import NamedTuple

MARKS = ("point", "comma")

UNIT = (
    r"(?:US|[ACRS]|AU|CA|HK|NZ|NT|MX)?\$|[€£¥￥₹₩₽₺₪₫฿₱₴₦¢%‰元円]|kr\.?|zł|Kč|Fr\."
    "|USD|EUR|GBP|JPY|CNY|RMB|CHF|CAD|AUD|NZD|INR|BRL|MXN|SEK|NOK|DKK|PLN|CZK|HKD|SGD|KRW|ZAR"
)
_NARROW = str.maketrans("０１２３４５６７８９．，－＋／：％", "0123456789.,-+/:%")
_GAPS = " \xa0\u202f\u2009'’"
_NUMBER = re.compile(
    rf"(?P<a>[-+−(]?)\s*(?P<before>{UNIT})?\s*(?P<b>[-+−(]?)\s*"
    rf"(?P<body>[.,]?[0-9](?:[0-9.,{_GAPS}]{{0,60}}[0-9])?)(?P<power>[eE](?:-[0-9]{{1,3}}|\+?[0-9]{{1,2}}))?"
    rf"\s*(?P<c>[-)]?)\s*(?P<after>{UNIT})?\s*(?P<d>\)?)"
)


def _body(mark: str, group: str) -> re.Pattern[str]:
    thousands = rf"[1-9][0-9]{{0,2}}(?P<gap>[{group}{_GAPS}])[0-9]{{3}}(?:(?P=gap)[0-9]{{3}})*"
    lakhs = r"|[1-9][0-9]?(?:,[0-9]{2})+,[0-9]{3}" if group == "," else ""
    return re.compile(rf"(?P<whole>[0-9]*|{thousands}{lakhs})(?:[{mark}](?P<fraction>[0-9]+))?")


_BODIES = (_body(".", ","), _body(",", "."))


class Number(NamedTuple):
    readings: tuple[str | None, ...]
    """The value as Python spells it under each of `MARKS`, or None where that mark makes no number."""
    unit: str
    sign_follows: bool
    """Whether it is negative by brackets or a trailing minus."""


def to_half_width(text: str) -> str:
    """Replace the full-width digits and signs of Chinese and Japanese keyboards."""
    return text if text.isascii() else text.translate(_NARROW)


def parse_number(text: str) -> Number | None:
    text = to_half_width(text.strip())
    match = _NUMBER.fullmatch(text) if len(text) <= 80 else None
    if not match or (match["before"] and match["after"]):
        return None
    signs = match["a"] + match["b"] + match["c"] + match["d"]
    power = match["power"] or ""
    if signs not in ("", "+", "-", "−", "()") or re.fullmatch("[0-9]+E[0-9]+", text):  # 12E3 is a code.
        return None
    minus = "" if signs in ("", "+") else "-"
    readings = []
    for pattern in _BODIES:
        body = pattern.fullmatch(match["body"])
        fraction = f".{body['fraction']}" if body and body["fraction"] else ""
        readings.append(minus + re.sub("[^0-9]", "", body["whole"]) + fraction + power if body else None)
    if not any(readings):
        return None
    return Number(tuple(readings), match["before"] or match["after"] or "", bool(match["c"] or match["d"]))
