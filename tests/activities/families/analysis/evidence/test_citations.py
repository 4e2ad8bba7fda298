import json

import pytest
from hypothesis import given
from hypothesis import strategies as st
from jsonpointer import resolve_pointer

from ditto_activities._families.analysis.evidence._catalog import catalog, render_catalog
from ditto_activities._families.analysis.evidence._check import Grounds, bind_interpretation
from ditto_workflows.analysis._interpretation import Interpretation

RESULT = {"columns": ["region", "orders"], "rows": [["East", 1]], "truncated": False, "a/b~": True}


def check(pointer, value, result=RESULT, changes=(), **options):
    insight = {"text": "Look.", "evidence": [{"pointer": pointer, "value": value}]}
    reply = json.dumps({"summary": "Done.", "insights": [insight]} | dict(changes))
    return bind_interpretation(Interpretation.model_validate_json(reply), Grounds(result, "Go.", **options))[
        1
    ]


def test_a_citation_needs_the_exact_value_and_type():
    for pointer, value in [("/rows/0/1", 1), ("/rows/0/1", 1.0), ("/a~1b~0", True), ("/truncated", False)]:
        assert check(pointer, value) == []
    for pointer, value in [
        ("/rows/0/1", True), ("/rows/0/1", "1"), ("/a~1b~0", 1), ("/truncated", 0), ("/truncated", None),
        ("/rows/0/0", "east"), ("/rows/0/0/0", "E"), ("/rows/-/0", "East"), ("/nowhere", None), ("/rows", None),
    ]:  # fmt: skip
        assert len(check(pointer, value)) == 1, (pointer, value)
    assert '"East" is at "/rows/0/0"' in check("/rows/0/region", "East")[0]


@pytest.mark.parametrize(
    ("changes", "problem"),
    [
        ({"insights": []}, "1 to 16 insights"),
        ({"insights": [{"text": "Look.", "evidence": []}]}, "no evidence"),
        ({"summary": " "}, "summary must be text"),
        ({"limitations": ["Only 93 shops."]}, 'limitations[0] uses "93"'),
    ],
)
def test_the_shape_is_checked(changes, problem):
    assert problem in check("/truncated", False, changes=changes)[0]


def test_an_empty_result_can_be_explained():
    result = {"columns": ["region"], "rows": [], "truncated": False, "row_count": 0}
    assert "no rows matched" in render_catalog(catalog(result))
    assert check("/row_count", 0, result, {"summary": "0 rows match."}) == []
    assert check("", None, [], {"insights": [{"text": "Nothing matched.", "evidence": []}]}) == []


def test_issues_quote_their_line():
    sources = {"a.py": "x = 1\f\r\n\r\n    return x * 60\r\n"}.get

    def review(summary="Line 3 multiplies by 60.", **changes):
        issue = {
            "path": "a.py",
            "line": 3,
            "quote": "return x * 60",
            "severity": "low",
            "reason": "r",
            "fix": "f",
        }
        return check(
            "/truncated", False, changes={"summary": summary, "issues": [issue | changes]}, sources=sources
        )

    assert review() == []
    assert '"9"' in review("Line 9 is wrong.")[0]
    assert "is on line 3" in review(line=1)[0]
    assert "lines 1 to 3" in review(line=0)[0]
    assert "whole line" in review(quote="return x")[0]
    assert "not blank" in review(line=2, quote="")[0]
    assert "no source file" in review(path="b.py")[0]
    assert "at least one issue" in check("/truncated", False, sources=sources, needs_issues=True)[0]


def test_facts_are_never_crowded_out():
    rows = [[f"shop\n{n}", n, "x" * 201] for n in range(200)]
    result = {"columns": ["shop", "sales", "note"], "rows": rows, "truncated": True, "row_count": 5000}
    found = catalog(result)
    assert (len(found.entries), found.omitted) == (200, 405)
    text = render_catalog(found)
    assert '/rows/1/0 = "shop\\n1"  (column "shop")\n' in text
    assert "/truncated = true\n/row_count = 5000\n" in text
    assert "first 200 of 5000 rows" in text
    assert "405 more values" in text
    assert (
        check("/row_count", 5000, result, {"limitations": ["Only 200 of 5,000 rows; 405 values unseen."]})
        == []
    )


leaves = (
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False) | st.text()
)
keys = st.text("a/~0") | st.sampled_from(["rows", "columns"])


@given(st.recursive(leaves, lambda inner: st.lists(inner) | st.dictionaries(keys, inner), max_leaves=12))
def test_every_catalog_entry_is_real_and_can_be_cited(result):
    for entry in catalog(result).entries:
        assert resolve_pointer(result, entry.pointer) is entry.value
        assert check(entry.pointer, entry.value, result) == []
        assert check(entry.pointer, f"not {entry.value}", result)


def test_a_long_table_leaves_room_for_the_next():
    long, short = ({"name": "m", "columns": ["n"], "rows": [[n] for n in range(size)]} for size in (500, 2))
    pointers = {entry.pointer for entry in catalog({"metrics": [long, short]}).entries}
    assert {"/metrics/1/name", "/metrics/1/rows/1/0", "/metrics/0/rows/150/0"} <= pointers
