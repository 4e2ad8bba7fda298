"""Reads a date, a time of day and a zone, in Chinese or English, as one instant."""

import re
from datetime import UTC, date, datetime, time, timedelta

from ditto_workflows.conversation import Heard
from ditto_workflows.release._internal import DeadlineWords

from ._expressions import HAN_DIGITS, Unclear, find, number
from ._zones import read_zone, zone_pattern

_MONTHS = ["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"]
_MONTH = (
    r"\b(?:jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?|sep(?:t|tember)?"
    r"|oct(?:ober)?|(?:nov|dec)(?:ember)?)\b\.?"
)
_DAYS_AHEAD = {
    "day after tomorrow": 2, "tomorrow": 1, "today": 0, "tonight": 0, "yesterday": -1,
    "大后天": 3, "后天": 2, "明天": 1, "明早": 1, "明晚": 1, "今天": 0, "今晚": 0, "昨天": -1,
}  # fmt: skip
_YEARS_AHEAD = {"去": -1, "今": 0, "明": 1, "后": 2, "last": -1, "this": 0, "next": 1}
_N = rf"(?:\d{{1,2}}|[{HAN_DIGITS}十]{{1,3}})"
_DATE = re.compile(
    r"(?<!\d)(?:(?P<y1>\d{4})[-/.](?P<m1>\d\d?)[-/.](?P<d1>\d\d?)(?!\d)"
    rf"|(?:(?P<y2>[\d{HAN_DIGITS}]+|[去今明后]) ?年的? ?)?(?P<m2>{_N}) ?月 ?(?P<d2>{_N})(?!\d) ?[日号]?"
    rf"|(?:(?P<m3>{_MONTH}) (?:the )?(?P<d3>\d\d?)(?:st|nd|rd|th)?(?![\d:]| ?[ap]m)"
    rf"|(?<!:)(?P<d4>\d\d?)(?:st|nd|rd|th)?[ -](?:of )?(?P<m4>{_MONTH}))"
    r"(?:,?[ -](?:of )?(?P<y3>\d{4}(?!\d)|(?:last|this|next)(?= year)))?"
    r"|(?P<first>\d\d?)[-/.](?P<second>\d\d?)[-/.](?P<y5>\d{4})"
    rf"|in (?P<ahead>\d{{1,3}}) days|(?P<later>{_N})天[以之]?后"
    rf"|(?P<named>{'|'.join(_DAYS_AHEAD)}))",
    re.IGNORECASE | re.ASCII,
)
_EARLY = ("凌晨", "清晨", "早上", "早晨", "上午", "明早", "am", "morning")
_NIGHT = ("晚上", "今晚", "明晚", "晚间", "夜里", "半夜", "晚", "night", "tonight")
_LATE = ("下午", "傍晚", "pm", "afternoon", "evening")
_PERIOD = "|".join([*_EARLY, *_LATE, *_NIGHT, "中午"])
_HOUR_WORD = r"\b(?:one|two|three|four|five|six|seven|eight|nine|ten|eleven|twelve)"
_AFTER = r"(?:[ap]\.?m\b\.?|(?:in the |at |this |tomorrow )?(?:morning|afternoon|evening|night|tonight)\b)"
_TIME = re.compile(
    rf"(?P<vague>(?:half|quarter|\d+) (?:past|to) |差{_N}分?)?(?:(?P<before>{_PERIOD}) ?(?:at |by )?)?"
    rf"(?<![\d:.+{HAN_DIGITS}十])(?<![\dCT]-)"
    r"(?:(?P<h1>\d\d?):(?P<m1>\d\d)(?::(?P<s1>\d\d)(?:\.\d+)?)?(?!\d)"
    rf"|(?P<h2>{_N}) ?[点时](?: ?(?P<m2>半|[一三]刻|{_N})(?: ?分(?:(?P<s2>{_N})秒)?)?)?"
    rf"|(?P<h3>\d\d?|{_HOUR_WORD})(?:\.(?P<m3>\d\d))?(?: o'clock|(?= ?{_AFTER}))"
    r"|(?P<noon>\bnoon\b|\bmidday\b|正午|中午))"
    rf"(?: ?(?P<after>{_AFTER}))?",
    re.IGNORECASE | re.ASCII,
)


def read_instant(heard: Heard[DeadlineWords]) -> str:
    """Give `YYYY-MM-DDTHH:MM:SS.000Z`. A date without a year is the next such day, counted from its turn."""
    said = heard.said
    day, clock = find(_DATE, said.date, heard), find(_TIME, said.time, heard)
    named = find(zone_pattern(), said.zone, heard)
    if day is None or clock is None or named is None:
        raise Unclear("date" if day is None else "time" if clock is None else "zone")
    zone, abbreviation = read_zone(named[0])
    try:
        wall = datetime.combine(_day(day[0], day[1].astimezone(zone).date()), time()) + _clock(clock[0])
        local = wall.replace(tzinfo=zone)
        instant = local.astimezone(UTC)
    except (ValueError, OverflowError):
        raise Unclear("date") from None
    if local.utcoffset() != local.replace(fold=1).utcoffset():
        # The clocks change here. Only an abbreviation can say which of two equal times is meant.
        fitting = [each for each in (local, local.replace(fold=1)) if each.tzname() == abbreviation]
        if not fitting or instant.astimezone(zone).replace(tzinfo=None) != wall:
            raise Unclear("clock_change")
        instant = fitting[0].astimezone(UTC)
    elif local.dst() if abbreviation == "standard" else abbreviation not in (None, local.tzname()):
        raise Unclear("season")  # "PST" in July may mean UTC-8, or the clocks of California.
    return instant.replace(tzinfo=None).isoformat(timespec="milliseconds") + "Z"


def _day(match: re.Match[str], today: date) -> date:
    if match["named"]:
        return today + timedelta(_DAYS_AHEAD[match["named"].lower()])
    if ahead := match["ahead"] or match["later"]:
        return today + timedelta(_whole(ahead))
    if match["first"]:
        low, high = sorted([int(match["first"]), int(match["second"])])
        if low != high <= 12:
            raise Unclear("date")
        return date(int(match["y5"]), low, high)
    name = match["m3"] or match["m4"]
    month = _MONTHS.index(name[:3].lower()) + 1 if name else _whole(match["m1"] or match["m2"])
    day = _whole(match["d1"] or match["d2"] or match["d3"] or match["d4"])
    year = (match["y1"] or match["y2"] or match["y3"] or "").lower()
    if not year:
        return date(today.year + ((month, day) < (today.month, today.day)), month, day)
    if year in _YEARS_AHEAD:
        return date(today.year + _YEARS_AHEAD[year], month, day)
    if len(year) != 4:
        raise Unclear("date")
    return date(int("".join(str(_whole(digit)) for digit in year)), month, day)


def _clock(match: re.Match[str]) -> timedelta:
    """Give the time since midnight, which is a whole day for 24:00."""
    if match["vague"]:
        raise Unclear("time")
    if match["noon"]:
        return timedelta(hours=12)
    written = match["h1"] or match["h2"] or match["h3"]
    hour, minutes = _whole(written), match["m1"] or match["m2"] or match["m3"] or "0"
    minute = {"半": 30, "一刻": 15, "三刻": 45}.get(minutes) or _whole(minutes)
    second = _whole(match["s1"] or match["s2"] or "0")
    period = (match["after"] or match["before"] or "").lower().replace(".", "").rpartition(" ")[2]
    if not period:
        is_clear = bool(match["h1"]) or not 0 < hour <= 12 or written[0] == "0"
    elif period in _EARLY:
        is_clear = hour < 12 or (hour == 12 and period != "凌晨" and period != "morning")
        hour = 0 if (hour, period) == (12, "am") else hour
    elif period == "中午":
        is_clear, hour = hour in (1, 2, 11, 12, 13), hour + 12 * (hour < 3)
    elif period in _NIGHT:
        is_clear, hour = 6 <= hour <= 12 or hour >= 18, hour + 12 * (hour <= 12)
    else:
        is_clear, hour = hour > 0, hour + 12 * (hour < 12)
    since = timedelta(hours=hour, minutes=minute, seconds=second)
    if not is_clear or minute > 59 or second > 59 or since > timedelta(days=1):
        raise Unclear("time")
    return since


def _whole(text: str) -> int:
    amount = number(text.lstrip("零") or "0")
    if amount is None:
        raise ValueError(text)
    return int(amount)
