"""A table written in any dialect reads back as the same table."""

import csv
import io
from contextlib import suppress
from datetime import date

from hypothesis import given, settings
from hypothesis import strategies as st

from ditto_runtime import DittoError

WORDS = {
    "utf-8": ["Zürich", "北京", "Ελλάδα", "🙂 ok"],
    "utf-8-sig": ["Zürich", "東京"],
    "utf-16": ["Zürich", "北京"],
    "utf-16-be": ["Zürich", "北京"],
    "latin-1": ["Zürich", "São Paulo", "Größe", "café"],
    "gbk": ["北京", "上海市", "华东地区"],
    "shift_jis": ["東京", "おおさか", "サッポロ"],
}
AWKWARD = ["plain", "a, b", "a;b", 'say "hi"', "two\nlines", "a\tb", "x|y", "=1+1", "'); DROP TABLE data;--"]
DATES = {"%Y-%m-%d": None, "%Y/%m/%d": None, "%d %b %Y": None, "%B %d, %Y": None}
DATES |= {"%d/%m/%Y": "dmy", "%d.%m.%Y": "dmy", "%m/%d/%Y": "mdy", "%m-%d-%y": "mdy"}
HEADER = ["name", "code", "count", "amount", "day"]


@st.composite
def files(draw):
    def pick(*choices):
        return draw(st.sampled_from(choices))

    encoding = pick(*WORDS)
    row = st.tuples(
        st.sampled_from(WORDS[encoding] + AWKWARD),
        st.integers(0, 999).map("{:05}".format),
        st.none() | st.integers(-(10**12), 10**12),
        st.none() | st.integers(-(10**9), 10**9).map(lambda cents: cents / 100),
        st.none() | st.dates(date(1970, 1, 1), date(2060, 1, 1)),
    )
    table = draw(st.lists(row, min_size=1, max_size=12))
    decimal, group = pick((".", ""), (".", ","), (".", "'"), (",", ""), (",", "."), (",", " "))
    marks = str.maketrans({".": decimal, ",": group})
    money, spelling = pick("{}", "${}", "{} EUR"), pick(*DATES)
    missing, pad = pick("", "NA", "N/A", "null", "-"), pick("{}", " {}  ")
    spell = [
        str,
        str,
        lambda count: f"{count:,}".translate(marks),
        lambda amount: money.format(f"{amount:,.2f}".translate(marks)),
        lambda day: day.strftime(spelling),
    ]
    rows = [[missing if v is None else f(v) for f, v in zip(spell, row, strict=True)] for row in table]
    rows = [
        [pad.format(cell) for cell in row] + [""] * extra for extra in [pick(0, 1)] for row in [HEADER, *rows]
    ]
    for _ in range(pick(0, 1, 3)):
        rows.insert(draw(st.integers(1, len(rows))), pick([], [""] * 5))
    titles = pick(
        [], [["Report"]], [["Sales, 2025", "", "", "", ""], []], [["By", "me"], ["On", "2025-01-01"], []]
    )
    text = io.StringIO()
    csv.writer(
        text,
        delimiter=pick(",", ";", "\t", "|"),
        lineterminator="\r\n",
        quoting=pick(csv.QUOTE_MINIMAL, csv.QUOTE_ALL),
    ).writerows(titles + rows)
    content = text.getvalue().removesuffix(pick("", "\r\n")).replace("\r\n", pick("\n", "\r\n", "\r"))
    options = {
        "decimal": "point" if decimal == "." else "comma",
        "date_order": DATES[spelling],
        "latest_year": 2060,
    }
    return content.encode(encoding), options, [(*row[:4], row[4] and row[4].isoformat()) for row in table]


@settings(max_examples=300)
@given(files())
def test_any_dialect_gives_the_same_table(read, file):
    content, options, table = file
    try:
        loaded = read(content)
    except DittoError as error:
        assert error.code == "SOURCE_AMBIGUOUS"
        assert any(flag in error.message for flag in ("--decimal", "--date-order", "--latest-year"))
        loaded = read(content, **options)
    if "as is usual with this delimiter" in loaded.notes:  # A lone 1.000: a stated choice, not evidence.
        loaded = read(content, **options)
    assert loaded.names == HEADER
    # A column with nothing but dashes holds no number to show that they mean "missing".
    assert [tuple(None if cell == "-" else cell for cell in row) for row in loaded.rows] == table


@settings(max_examples=300)
@given(st.text(',;\t"\r\n .-/019aé$%(', max_size=40) | st.binary(max_size=40), st.booleans())
def test_any_bytes_give_a_table_or_a_clear_error(read, content, raw):
    with suppress(DittoError):
        loaded = read(content, raw=raw)
        assert len(loaded.rows) == loaded.table.rows
