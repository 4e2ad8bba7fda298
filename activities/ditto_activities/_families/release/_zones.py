"""Reads the name of a time zone, in Chinese or English."""

import re
from datetime import timedelta, timezone, tzinfo
from functools import cache
from zoneinfo import ZoneInfo, available_timezones

from ._expressions import Unclear, number

_PLACES = {
    "Asia/Shanghai": "北京 上海 中国 beijing china",
    "Asia/Hong_Kong": "香港",
    "Asia/Taipei": "台北 台湾 taiwan",
    "Asia/Tokyo": "东京 日本 japan",
    "Asia/Seoul": "首尔 韩国 korea",
    "Asia/Singapore": "新加坡",
    "Asia/Kolkata": "印度 india delhi mumbai",
    "Europe/London": "伦敦 英国 uk",
    "Europe/Paris": "巴黎 法国 central_european",
    "Europe/Berlin": "柏林 德国 german",
    "Europe/Moscow": "莫斯科",
    "America/New_York": "纽约 美东 美国东部 eastern",
    "America/Chicago": "芝加哥 美国中部 us_central",
    "America/Los_Angeles": "洛杉矶 旧金山 美西 太平洋 pacific san_francisco seattle",
    "Australia/Sydney": "悉尼",
    "UTC": "世界 协调世界 格林尼治 格林威治 universal greenwich_mean",
}
_ABBREVIATIONS = {
    "America/New_York": "ET EST EDT",
    "America/Los_Angeles": "PT PST PDT",
    "Europe/Paris": "CET CEST",
    "Asia/Tokyo": "JST",
    "Asia/Seoul": "KST",
    "Asia/Hong_Kong": "HKT",
    "Australia/Sydney": "AEST AEDT",
}
"""CST, IST, BST and the like each name several zones, so they are left out and asked about."""
_REGIONS = "Africa|America|Antarctica|Asia|Atlantic|Australia|Europe|Indian|Pacific"


@cache
def zone_pattern() -> re.Pattern[str]:
    places = "|".join(map(re.escape, sorted(_places(), key=len, reverse=True)))
    return re.compile(
        r"T\d\d:\d\d(?::\d\d(?:\.\d+)?)?(?P<iso>Z|[+-]\d\d(?::?\d\d)?)"
        rf"|\b(?P<name>(?:{_REGIONS}|US|Canada|Etc)(?:/[a-z][\w+-]*)+)"
        r"|(?<![a-z])(?:UTC|GMT)(?P<offset> ?[+-] ?\d+(?:[:.]\d+)?)?(?![a-z])"
        r"|(?<=\d)(?P<bare>Z\b| ?\+\d\d:?\d\d)"
        r"|(?P<side>[东西])(?P<hours>[\d一二三四五六七八九十]{1,2})区"
        rf"|(?<![a-z])(?<!australian )(?P<place>{places})(?P<standard> standard)?(?: time\b|(?:标准)?时间?)"
        r"|(?<![a-z])(?P<short>(?-i:[A-Z]{1,3}T)|[ecmp][sd]t|[bijk]st|ces?t|hkt)(?![a-z])",
        re.IGNORECASE | re.ASCII,
    )


def read_zone(match: re.Match[str]) -> tuple[tzinfo, str | None]:
    """Give the zone, and the abbreviation that it must have at the instant, if the user's words fix one."""
    if match["name"]:
        names = {name.lower(): name for name in available_timezones()}
        if match["name"].lower() not in names:
            raise Unclear("zone")
        return ZoneInfo(names[match["name"].lower()]), None
    if match["place"]:
        return ZoneInfo(_places()[match["place"].lower()]), "standard" if match["standard"] else None
    if match["short"]:
        short = match["short"].upper()
        for name, abbreviations in _ABBREVIATIONS.items():
            if short in abbreviations.split():
                return ZoneInfo(name), short if len(short) > 2 else None
        raise Unclear("zone")
    if match["side"]:
        return _offset(f"{'+' if match['side'] == '东' else '-'}{number(match['hours'])}"), None
    return _offset(match["iso"] or match["offset"] or match["bare"] or "Z"), None


def _offset(text: str) -> tzinfo:
    parts = re.fullmatch(r"([+-])(\d\d?)(?::?([0-5]\d))?", text.replace(" ", "").upper().replace("Z", "+0"))
    if parts is None or int(parts[2]) > 14:
        raise Unclear("zone")
    return timezone(
        timedelta(hours=int(parts[2]), minutes=int(parts[3] or 0)) * (-1 if parts[1] == "-" else 1)
    )


@cache
def _places() -> dict[str, str]:
    zones = sorted(name for name in available_timezones() if re.fullmatch(rf"({_REGIONS})/\w+", name))
    # Australia/West and its like are no places.
    cities = {name.partition("/")[2].lower(): name for name in zones}
    cities = {city: name for city, name in cities.items() if city not in ("east", "west", "north", "south")}
    named = {place: name for name, places in _PLACES.items() for place in places.split()}
    return {place.replace("_", " "): name for place, name in (cities | named).items()}
