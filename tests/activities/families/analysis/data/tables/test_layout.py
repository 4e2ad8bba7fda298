import bz2
from contextvars import ContextVar

import pytest

from ditto_activities._engine import _threads
from ditto_runtime import DittoError

PLAIN = [("a", 1), ("b", 2)]


@pytest.mark.parametrize(
    ("text", "note"),
    [
        ("sep=;\nname;n\na;1\nb;2\n", "semicolon"),
        ("Report\n\nname,n\na,1\nb,2\n", "'Report'"),
        ("Report,\nMarch,\n,\nname,n\na,1\nb,2\n", "header is row 4"),
        ("Report, March, 2025\nname,n\na,1\nb,2\n", "header is row 2"),
        ("# one, two\n# three\nname,n\na,1\nb,2\n", "header is row 3"),
        ("name,n\r\r\na,1\r\r\nb,2\r\r\n", "Empty rows"),
        (",name,n,\n,a,1,\n,b,2,\n", "no header and no values"),
        ("name,n\na,1\nname,n\nb,2\n", "Repeats of the header are left out: row 3"),
        ("name,n\na,1\nb,2\nTotal,3\n\nSource: us\n", "Row 4 is the total"),
        ("name,n\na,1\nb,2\n,\nAll figures are provisional,\n\x1a", "Row 5 is a note"),
        ("name,n\n-,kg\na,1\nb,2\n", "Row 2 gives the units"),
        ("```csv\nname,n\na,1\nb,2\n```\n", "Row 5 is a note"),
        ('name,n\n"a" ,1\nb,2\n', "row 2"),
    ],
)
def test_an_untidy_file_reads_as_the_clean_one(read, text, note):
    loaded = read(text)
    assert (loaded.names, loaded.rows) == (["name", "n"], PLAIN)
    assert note in loaded.notes


@pytest.mark.parametrize(
    ("text", "names", "rows"),
    [
        ("a,b\n", ["a", "b"], []),
        ("amount\n1,5\n2,25\n", ["amount"], [(1.5,), (2.25,)]),
        ("name\nDoe, Jo\nRoe, Al\n", ["name"], [("Doe, Jo",), ("Roe, Al",)]),
        (",v\n0,a\n1,b\n", ["column_1", "v"], [(0, "a"), (1, "b")]),
        ("name,\na,1\nb,2\n", ["name", "column_2"], PLAIN),
        ("a,b,\nx,y,z\nu,v,w\n", ["a", "b", "column_3"], [("x", "y", "z"), ("u", "v", "w")]),
        (" a ,A,a_2,rowid\n1,2,3,4\n", ["a", "A_3", "a_2", "rowid_2"], [(1, 2, 3, 4)]),
        ("land,2020,2021\nx,5,6\n", ["land", "2020", "2021"], [("x", 5, 6)]),
        ("a,b,c\n1\n2,3,4,,\n", ["a", "b", "c"], [(1, None, None), (2, 3, 4)]),
        ("id,tags\n1,a;b;c\n2,d;e;f\n", ["id", "tags"], [(1, "a;b;c"), (2, "d;e;f")]),
        ('a, b\n1, "x, y"\n', ["a", "b"], [(1, "x, y")]),
        ('a\tb\n"Al" Y\t5" nail\n', ["a", "b"], [('"Al" Y', '5" nail')]),
        (
            ",Old,,New,\nk,a,b,a,b\nx,1,2,3,4\n",
            ["k", "Old a", "Old b", "New a", "New b"],
            [("x", 1, 2, 3, 4)],
        ),
        ("Who,,How\nk,a,b\nx,y,2\n", ["k", "a", "b"], [("x", "y", 2)]),
        ("firm,n\nShell,5\nTotal,7\n", ["firm", "n"], [("Shell", 5), ("Total", 7)]),
    ],
)
def test_shapes(read, text, names, rows):
    loaded = read(text)
    assert (loaded.names, loaded.rows) == (names, rows)


@pytest.mark.parametrize(
    ("text", "header_row"), [("a,1\nb,2\n", 0), ("Report,Sales\nBy,Ann\n\nname,n\na,1\nb,2\n", 4)]
)
def test_a_doubtful_header_is_asked_for(read, text, header_row):
    with pytest.raises(DittoError, match=r"SOURCE_AMBIGUOUS.*--header-row"):
        read(text)
    assert read(text, header_row=header_row).rows == PLAIN


def test_raw_keeps_exact_text_and_spreadsheet_row_numbers(read):
    loaded = read('Title\nrowid,n\n" a\nb ",NA\n\nc\nd,1,extra\ne,1\nTotal,2\n', raw=True)
    assert loaded.sql("SELECT rowid, * FROM data") == [
        (3, " a\nb ", "NA", ""),
        (5, "c", "", ""),
        (6, "d", "1", "extra"),
        (7, "e", "1", ""),
        (8, "Total", "2", ""),
    ]


@pytest.mark.parametrize(
    ("word", "encoding"),
    [("男", "gbk"), ("東京", "cp932"), ("Größe", "latin-1"), ("5 € Müller", "cp1252"), ("é", "utf-32")],
)
def test_one_word_shows_the_encoding(read, word, encoding):
    assert read(f"a,b\n{word},1\n".encode(encoding)).rows == [(word, 1)]


@pytest.mark.parametrize(
    ("words", "encoding"),
    [
        ("たかはし こんどう わたなべ いのうえ", "cp932"),
        ("サトウ スズキ タカハシ ワタナベ", "cp932"),
        ("“NAME”", "cp1252"),
        ("ÄÖÜ", "cp1252"),
        ("Kundenzufriedenheitsprüfung 北京 上海 广州 深圳 🙂", "utf-8"),
    ],
)
def test_kana_alone_and_a_last_accent_are_read(read, words, encoding):
    content = "a,b\n" + "".join(f"{word},1\n" for word in words.split())
    assert read(content.encode(encoding)).rows == [(word, 1) for word in words.split()]


@pytest.mark.parametrize(("word", "encoding"), [("Москва и Тверь", "cp1251"), ("Wrocław", "cp1250")])
def test_a_guess_is_stated_and_can_be_overridden(read, word, encoding):
    content = f"a,b\n{word},1\n".encode(encoding)
    assert "cp1252 was detected. If text looks wrong, name another with --encoding" in read(content).notes
    named = read(content, encoding=encoding)
    assert named.rows == [(word, 1)]
    assert "--encoding" not in named.notes + read(f"a,b\n{word},1\n").notes


@pytest.mark.parametrize(
    ("word", "encoding"),
    [("Núñez", "cp1252"), ("€", "cp1252"), ("北京", "gbk"), ("山田", "cp932"), ("é", "utf-8")],
)
def test_one_word_is_found_far_into_a_file(read, word, encoding):
    content = "a,b\n" + f"{'plain ' * 200}text,1\n" * 2000 + f"{word},2\n"
    assert read(content.encode(encoding)).rows[-1] == (word, 2)


def test_a_byte_order_mark_outranks_the_option(read):
    assert read("a,b\né,1\n".encode("utf-8-sig"), encoding="cp1250").rows == [("é", 1)]


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        ("", {}, "is empty"),
        (" \n,,\n", {}, "is empty"),
        ('a,b\n1,"x\n2,y\n', {}, "line 2: a quote is not closed"),
        ('a,b\n1,"x\n2,"y"\n', {}, "line 2: a quote is not closed"),
        ("a,b\nx,1\nDoe, Jo,2\n", {}, "row 3: 3 cells"),
        ("a,b\nx,1\nDoe, Jo,2\nRoe, Al,3\nPoe, Ed,4\n", {}, "row 3: 3 cells"),
        ("a,b\n1,\0\n", {}, "a NUL"),
        ("a,b\n" + "1,2\n" * 20 + "1,\0\n", {}, "line 22: a NUL"),
        (bz2.compress(b"a,b\n" * 99), {}, "not a CSV"),
        ("<html><table>", {}, "markup"),
        (b"a,b\n\xe9,2\n", {"encoding": "utf-8"}, "line 2: this is not utf-8"),
        ("a,b\n", {"encoding": "zip"}, "--encoding"),
        ("a,b\n", {"delimiter": "ab"}, "--delimiter"),
        ("a,b\n", {"header_row": 9}, "--header-row"),
        ("a,b\n", {"text": ["c"]}, "--text 'c'.*'a', 'b'"),
    ],
)
def test_unreadable_input(read, content, options, message):
    with pytest.raises(DittoError, match=f"SOURCE_UNREADABLE.*{message}"):
        read(content, **options)


def test_limits(read, tmp_path):
    with (tmp_path / "sparse").open("wb") as file:
        file.truncate(5 << 30)
    for content in ({"big.csv": tmp_path / "sparse"}, ",".join(["a"] * 1001), "a\n" + "x" * (17 << 20)):
        with pytest.raises(DittoError, match=r"SOURCE_TOO_LARGE.*limit"):
            read(content)
    assert read("a,b\n1," + "x" * 200_000).rows == [(1, "x" * 200_000)]


@pytest.mark.parametrize(
    ("name", "table"), [("Q1 sales (v2).csv", "Q1_sales_v2"), ("order.tsv", "t_order"), ("销售.txt", "销售")]
)
def test_table_names_need_no_quotes(read, name, table):
    assert read("a\n1\n", name).sql(f"SELECT a FROM {table}") == [(1,)]


def test_cancellation_stops_a_read_midway(read, monkeypatch):
    answers = iter([False] * 5 + [True])
    monkeypatch.setattr(_threads, "_cancelled", ContextVar("cancelled", default=lambda: next(answers)))
    with pytest.raises(DittoError, match="CANCELLED"):
        read("a,b\n" + "1,2\n" * 20_000)


def test_a_last_row_that_starts_like_the_others_is_no_note(read):
    assert read("ticket,owner\n#A1,Ann\n#A2,Bob\n#A3,\n").rows[-1] == ("#A3", None)
