"""Times and money are worked out by code, from the user's own words."""

from datetime import UTC, datetime, timedelta, timezone
from zoneinfo import ZoneInfo

import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

from ditto_activities._families.release._deadline import read_instant
from ditto_activities._families.release._expressions import Unclear
from ditto_activities._families.release._money import read_cents
from ditto_workflows.conversation import Heard
from ditto_workflows.conversation._readings import Spoken
from ditto_workflows.release._contracts import BudgetWords, DeadlineWords

NOW = datetime(2027, 3, 1, 20, 0, tzinfo=UTC)  # In Beijing it is March 2 already.


def read(reader, said, *texts, quote=None):
    turns = [Spoken(text=text, at=NOW) for text in texts]
    try:
        return reader(Heard(said=said, quote=quote or texts[0], turns=turns))
    except Unclear as unclear:
        return f"asks {unclear.args[0]}"


def cents(text, amount=None, **options):
    return read(read_cents, BudgetWords(amount=amount), text, **options)


def instant(*texts, **words):
    return read(read_instant, DeadlineWords(**words), *texts)


def han(number):
    text = "".join(
        "零一二三四五六七八九"[int(digit)] + (unit if digit != "0" else "")
        for digit, unit in zip(f"{number:04}", ["千", "百", "十", ""], strict=True)
    )
    return text.strip("零").replace("零零", "零").replace("一十", "十", 10 <= number < 20) or "零"


MONEY = {
    2500: "25 yuan|预算25元|二十五元|2500 cents|¥25|RMB 25|25rmb"
    "|twenty-five yuan|２５元|贰拾伍圆|25块钱|25元人民币|25.00 CNY",
    250: "2块5|两块五|两块半|2块5毛|2.5元|二点五元|two and a half yuan|2 yuan and 50 cents|2元5角|2块50|预算2块5以内",
    205: "两块零五|2块05|两元零五分",
    253: "2块5毛3|两块五毛三分",
    50: "五毛|5角|50分|fifty cents",
    15_000: "一百五元|one hundred and fifty yuan",
    200_000: "2,000 yuan|2千元|2k yuan|两千块|0.2万元|2 000 yuan",
    0: "0 yuan|零元",
    "asks currency": "25 dollars|$25|25美元|USD 25|25 euros|港币25元|25块美金"
    "|25 dollars and 50 cents|2500日元|¥2500 JPY|25美分",
    "asks amount": "25|20-25元|20到25元|二三十元|-5元|二十几块|25 zloty|2,5 yuan|25元一份|20 yuan or 25 yuan|30分钟",
    "asks range": "10001元|两万元|0.005 yuan|2.5 cents",
}


@pytest.mark.parametrize(
    ("text", "expected"), [(text, key) for key in MONEY for text in MONEY[key].split("|")]
)
def test_money(text, expected):
    assert cents(text) == expected


def test_the_model_only_points_at_an_amount():
    assert cents("预算125元", "25", quote="25元") == 12_500
    assert cents("The budget is 25 dollars", "25", quote="25") == "asks currency"
    assert cents("不是25元，是5元", "5") == 500
    assert cents("2025年12月25日，预算25元", "25") == 2500


@given(st.integers(0, 999_999))
def test_every_amount_reads_the_same_in_every_spelling(total):
    yuan, jiao, fen = total // 100, total // 10 % 10, total % 10
    for text in (
        f"{total} cents",
        f"up to {yuan:,}.{jiao}{fen} yuan, please",
        f"预算{yuan}块{jiao}毛{fen}。",
        f"预算{han(yuan)}元{han(jiao)}角{han(fen)}分",
    ):
        assert cents(text) == total, text


TIMES = {
    "2027-12-15T09:00:00.000Z": [
        "截止时间 2027-12-15T09:00:00.000Z，",
        "2027-12-15T17:00+08:00",
        "2027-12-15T04:00:00-05:00",
        "北京时间2027年12月15日17:00",
        "二〇二七年十二月十五日下午五点，北京时间",
        "12月15号17点 东八区",
        "2027/12/15 17：00 UTC+8",
        "15/12/2027 14:30 GMT+5:30",
        "December 15, 2027 at 5pm Beijing time",
        "15th of Dec 2027, 5 p.m. China Standard Time",
        "Dec 15 at five o'clock in the afternoon, Asia/Shanghai",
        "2027-12-15 4am EST",
        "2027-12-15 09:00 UTC",
        "2027-12-15 1:00 am Pacific time",
    ],
    "2027-07-01T16:00:00.000Z": ["July 1, 2027 at noon New York time", "2027年7月1日晚上12点 北京时间"],
    "2027-03-03T12:30:00.000Z": ["北京时间明晚八点半", "tomorrow at 8:30pm Beijing time"],
    "2028-01-05T00:00:00.000Z": ["January 5 at 12am UTC"],
    "2027-11-07T06:30:00.000Z": ["2027-11-07 01:30 EST"],
    "asks zone": [
        f"2027-12-15 17:00 {zone}" for zone in ("", "CST", "IST", "local time", "Asia/Nowhere", "UTC+25")
    ],
    "asks date": ["Friday 17:00 UTC", "03/04/2027 17:00 UTC", "2027-02-30 17:00 UTC", "27年1月1日17:00 UTC"],
    "asks time": [
        f"2027-12-15 {clock} UTC" for clock in ("", "五点", "25:00", "midnight", "half past 5pm", "13am")
    ],
    "asks clock_change": ["2027-03-14 02:30 America/New_York", "2027-11-07 01:30 America/New_York"],
    "asks season": ["2027-07-01 17:00 PST"],
}


@pytest.mark.parametrize(("text", "expected"), [(text, key) for key in TIMES for text in TIMES[key]])
def test_times(text, expected):
    assert instant(text) == expected


def test_the_model_only_points_at_a_time():
    words = {"date": "12月15日", "time": "5点", "zone": "UTC"}
    assert instant("2020年12月15日下午5点 UTC+8", **words) == "2020-12-15T09:00:00.000Z"
    assert instant("UTC+8", "12月15日下午5点", **words) == "2027-12-15T09:00:00.000Z"


@given(
    st.datetimes(datetime(2000, 1, 1), datetime(2099, 1, 1)),
    st.sampled_from(["Asia/Shanghai", "America/New_York", "Europe/London", "Australia/Lord_Howe"])
    | st.integers(-48, 56),
)
def test_every_instant_reads_the_same_in_every_spelling(moment, where):
    zone = ZoneInfo(where) if isinstance(where, str) else timezone(timedelta(minutes=15 * where))
    moment = moment.replace(second=0, microsecond=0, tzinfo=UTC)
    local = moment.astimezone(zone)
    assume(local.replace(fold=0).utcoffset() == local.replace(fold=1).utcoffset())
    chinese = (
        f"{'下午' if local.hour >= 12 else '上午'}{han(local.hour % 12 or local.hour)}点{han(local.minute)}分"
    )
    for text in (
        local.isoformat(),
        f"{local:%B %d, %Y at %I:%M %p} {zone}",
        f"{zone} {local.year}年{han(local.month)}月{han(local.day)}日{chinese}",
    ):
        assert instant(text) == f"{moment:%Y-%m-%dT%H:%M:%S}.000Z", text


PIECES = "0 1 25 2027 , . : - / + 零 两 十 万 点 半 块 毛 分 元 年 月 日 东 区 ¥ T Z UTC pm May yuan half a and ٣ ²"


@given(st.lists(st.sampled_from([*PIECES.split(), " "]), min_size=1, max_size=30).map("".join))
def test_any_text_gives_a_value_or_a_question(text):
    assert str(cents(text)).startswith("asks ") or 0 <= cents(text) <= 1_000_000
    for whole in (text, f"2027-12-15 17:00 {text}", f"{text} 17:00 UTC", f"2027-12-15 {text} UTC"):
        assert instant(whole).startswith("asks ") or datetime.fromisoformat(instant(whole)).tzinfo == UTC
