import re

from hypothesis import example, given, settings
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from ditto_activities._families.analysis.evidence._catalog import scalars
from ditto_activities._families.analysis.report._diff import show_diff
from ditto_activities._publishing._markup import code_block, code_span, inline, printable, table
from tests.activities.publishing.pages import HOSTILE, make_report

PARSER = MarkdownIt("commonmark").enable(["table", "strikethrough"])
PIECES = [
    *"\\`*_[]()<>|~&#$!-+=.:;@ \n\r\t\x00\x1b\u202e1aé中",
    "&lt;",
    "<b>",
    "```",
    "---",
    "1.",
    "http://",
    *HOSTILE,
]
TEXT = st.lists(st.sampled_from(PIECES), max_size=8).map("".join)
KEYS = st.sampled_from(
    ["name", "sql", "code", "summary", "count", "rows", "columns", "row_count", "a/b~", "", "0"]
)
SCALARS = st.none() | st.booleans() | st.integers(-9, 9) | st.floats(-9, 9) | TEXT
VALUES = st.recursive(
    SCALARS,
    lambda inner: (
        st.lists(inner, max_size=3)
        | st.dictionaries(KEYS, inner, max_size=4)
        | st.fixed_dictionaries(
            {
                "columns": st.just(["a", "b"]),
                "rows": st.lists(st.lists(inner, min_size=2, max_size=2), max_size=2),
            }
        )
    ),
    max_leaves=12,
)


def shown(markdown):
    """Give the kinds of block, and the text of each line, which must hold no markup."""
    tokens = PARSER.parse(markdown)
    lines = [token.children for token in tokens if token.type == "inline"]
    assert {child.type for line in lines for child in line} <= {"text"}
    kinds = [token.tag for token in tokens if token.nesting >= 0 and token.type != "inline"]
    return kinds, ["".join(child.content for child in line) for line in lines]


@settings(max_examples=250)
@given(TEXT.filter(str.split))
@example("---")
@example("1) a")
def test_text_stays_text_in_markdown(text):
    line = printable(" ".join(text.split()))
    assert shown(inline(text)) == (["p"], [line])
    assert shown(f"- {inline(text)}") == (["ul", "li", "p"], [line])
    assert shown(f"## {inline(text)}") == (["h2"], [line])
    assert shown(table([text, "b"], [[text, text]]))[1] == [line, "b", line, line]
    assert [token.type for token in PARSER.parse(code_block(text))] == ["fence"]
    assert [token.type for token in PARSER.parse(f"a {code_span(text)}")[1].children] == [
        "text",
        "code_inline",
    ]


@settings(max_examples=150)
@given(VALUES, TEXT)
def test_any_result_has_one_place_for_each_citation_and_no_foreign_markup(result, text):
    pointers = [entry.pointer for entry in scalars(result)]
    files = make_report(result, pointers, text=text)
    html = files["report.html"].decode()
    anchors = [f"c{number + 1}" for number in range(len(pointers))]
    assert re.findall(r'<a class="cite" href="#(\w+)"', html) == anchors
    assert sorted(re.findall(r'<\w+ id="(\w+)"', html)) == sorted(anchors)
    assert not re.search(r"<script|<img|<!--|[\x00\x1b\u202e]", html)
    blocks = PARSER.parse(files["report.md"].decode())
    tokens = [*blocks, *(child for block in blocks for child in block.children or ())]
    assert not {token.type for token in tokens} & {"html_block", "html_inline", "image", "code_block", "hr"}
    links = [token.attrs["href"] for token in tokens if token.type == "link_open"]
    assert links == [f"report.html#{anchor}" for anchor in anchors]
    assert files == make_report(result, pointers, text=text)


@settings(max_examples=60)
@given(VALUES, TEXT, st.integers(0, 9), st.integers(1, 9))
def test_a_figure_in_any_text_is_one_link_and_the_rest_stays_text(result, text, start, length):
    figure = {"place": "summary", "start": start, "end": start + length, "kind": "method"}
    files = make_report(
        result, [entry.pointer for entry in scalars(result)], text=text, format=2, figures=[figure]
    )
    html = files["report.html"].decode()
    assert set(re.findall(r' href="#(\w+)"', html)) <= set(re.findall(r' id="(\w+)"', html))
    assert not re.search(r"<script|<img|<!--|[\x00\x1b\u202e]", html)
    blocks = PARSER.parse(files["report.md"].decode())
    tokens = [*blocks, *(child for block in blocks for child in block.children or ())]
    assert not {token.type for token in tokens} & {"html_block", "html_inline", "image", "code_block", "hr"}
    assert all(
        token.attrs["href"].startswith("report.html#") for token in tokens if token.type == "link_open"
    )


def test_a_huge_result_gives_bounded_pages_that_keep_what_is_cited():
    wide = {"columns": [f"c{n}" for n in range(60)], "rows": [["x" * 200] * 60 for _ in range(150)]}
    last = {"columns": wide["columns"], "rows": [*wide["rows"], [*["y"] * 59, "needle"]]}
    files = make_report({"parts": [wide] * 5 + [last]}, ["/parts/5/rows/150/59"])
    assert len(files["report.json"]) > 10_000_000
    assert max(len(files["report.html"]), len(files["report.md"])) < 1_500_000
    assert re.search(rb'<td id="c1" class="[^"]*cited">needle</td>', files["report.html"])
    assert b"This shows 1 of 151 rows and 41 of 60 columns." in files["report.md"]


def test_a_diff_is_numbered_and_removed_dashes_are_no_header():
    patch = "--- a/q.sql\n+++ b/q.sql\n@@ -7,2 +7,2 @@\n--- old\n+++ new\n same\n--- a/z\n"
    (code,) = show_diff("change.patch", patch)
    assert [(line.style, line.number) for line in code.lines[2:]] == [
        ("hunk", ""),
        ("removed", ""),
        ("added", "7"),
        ("", "8"),
        ("file", ""),
    ]


def test_only_a_refused_explanation_is_said_to_have_failed_the_checks():
    def page(code):
        failure = {"stage": "explain", "code": code}
        return make_report({"n": 1}, format=2, interpretation=None, failure=failure)["report.md"].decode()

    assert "passed the checks" in page("CLAIM_REJECTED")
    cut_off = page("INCOMPLETE_MODEL_OUTPUT")
    assert (
        "explaining it failed with INCOMPLETE_MODEL_OUTPUT" in cut_off and "passed the checks" not in cut_off
    )
