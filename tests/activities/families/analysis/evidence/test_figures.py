import json
import os
import subprocess
import sys
import time

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ditto_activities._families.analysis.evidence._check import (
    Grounds,
    bind_interpretation,
    check_interpretation,
)
from ditto_workflows.analysis import Interpretation
from tests.activities.families.analysis.evidence.sentences import (
    CASES,
    CITIES,
    GENRES,
    MONTHS,
    TOP,
    YEARS,
    grounds,
    table,
)
from tests.support import shared_data


def explain(text, on):
    insight = {"text": "See the table.", "evidence": [{"pointer": "/truncated", "value": False}]}
    bound, problems = bind_interpretation(Interpretation(summary=text, insights=[insight]), on)
    assert problems or check_interpretation(bound, bound.figures, on) == []
    return bound, problems


@pytest.mark.parametrize("kind", CASES)
def test_true_sentences_pass_and_false_ones_do_not(kind):
    on, true, false = CASES[kind]
    assert {text: problems for text in true if (problems := explain(text, on)[1])} == {}
    assert [text for text in false if not explain(text, on)[1]] == []


@pytest.mark.parametrize(
    ("on", "text", "written"),
    [
        (GENRES, "{/rows/0/0} has {/rows/0/1} tracks.", "Rock has 1,297 tracks."),
        (
            GENRES,
            "Rock has {difference(/rows/0/1, /rows/1/1)} more than Latin.",
            "Rock has 718 more than Latin.",
        ),
        (GENRES, "Rock has {share(/rows/0/1, /rows/*/1)} of {sum(/rows/*/1)}.", "Rock has 56.76% of 2,285."),
        (YEARS, "In {/rows/2/0} it fell {/rows/2/2} to ${/rows/2/1}.", "In 2023 it fell 10% to $900."),
        (CITIES, "广州增长{/rows/2/3}%。", "广州增长30%。"),
        (TOP, "It sold {/rows/0/1} at /shops{/id}.", "It sold €600 at /shops{/id}."),
    ],
)
def test_the_product_writes_what_is_referred_to(on, text, written):
    bound, problems = explain(text, on)
    assert (bound.summary, problems) == (written, [])


@pytest.mark.parametrize(
    ("text", "problem"),
    [
        ("Latin has {/rows/2/1} tracks.", "the value of Metal, not of Latin"),
        ("It has {/rows/9/1}.", "which has no value"),
        ("It is {ratio(/rows/0/1)}.", "which has no value"),
        ("Rock has {/rows/0/1}%.", "its unit"),
    ],
)
def test_a_reference_is_checked_too(text, problem):
    assert problem in explain(text, GENRES)[1][0]


def test_each_figure_is_recorded_with_its_kind():
    text = "**Rock** has １，２９７ tracks, 718 more than Latin. Tracks over 90,000 ms count, for the limit of 400."
    figures = explain(text, GENRES)[0].figures
    assert [(text[each.start : each.end], each.kind, each.formula or each.cells) for each in figures] == [
        ("１，２９７", "cell", ("/rows/0/1",)),
        ("718", "derived", "difference(/rows/0/1, /rows/1/1)"),
        ("90,000", "method", ()),
        ("400", "asked", ()),
    ]


def test_a_binding_that_was_changed_is_found():
    bound, _ = explain("Latin has 579 tracks.", GENRES)
    moved = [bound.figures[0].model_copy(update={"cells": ("/rows/2/1",)})]
    for figures in (moved, []):
        assert "not bound as the report says" in check_interpretation(bound, figures, GENRES)[0]


def test_the_readers_note_gives_the_unit():
    result, note = (
        table("item margin", ("Tea", 0.5), ("Cake", 0.8)),
        "t: Column 'margin': The sign % is removed, and",
    )
    assert explain("Tea has a margin of 0.5%.", grounds(result))[1]
    assert not explain("Tea has a margin of 0.5%.", grounds(result, notes=[note]))[1]
    assert explain("Tea has a margin of 50%.", grounds(result, notes=[note]))[1]


def test_the_shared_explanations():
    """The two true ones that are refused each use a number that is in neither the result nor the plan."""
    passed = {True: [], False: []}
    for line in shared_data("..", "cases", "explanations.jsonl").read_text("utf-8").splitlines():
        case = json.loads(line)
        on, said = (
            Grounds(case["result"], case["instruction"], case["plan"]["arguments"]),
            case["explanation"],
        )
        problems = (
            explain(said, on) if isinstance(said, str) else bind_interpretation(Interpretation(**said), on)
        )[1]
        passed[case["true"]] += [] if problems else [case["id"]]
    assert (len(passed[True]), passed[False]) == (19, [])


names = st.lists(
    st.sampled_from(["Oslo", "Lima", "Cairo", "Quito", "北京", "New York"]),
    min_size=2,
    max_size=5,
    unique=True,
)
amounts = st.lists(st.integers(11, 999).map(lambda n: n * 13), min_size=5, max_size=5, unique=True)
forms = st.sampled_from(["{} has {}.", "{}: {}", "For {}, it is {}.", "{} ({})", "{}为{}。"])


@given(names, amounts, forms, st.data())
def test_a_number_is_true_of_its_own_row_only(names, amounts, form, data):
    on = grounds(table("city visits", *zip(names, amounts, strict=False)))
    row, other = (data.draw(st.integers(0, len(names) - 1)) for _ in range(2))
    assert bool(explain(form.format(names[row], f"{amounts[other]:,}"), on)[1]) == (row != other)


pieces = [
    *"019.,-%$(){}/ 倍比万\0\1\2\n",
    "Rock",
    " and ",
    " than ",
    "2022",
    "North",
    "{/rows/0/1}",
    " most ",
    " rose ",
    "from ",
    " to ",
    "twice",
    "over ",
    "北京",
    "half",
    "第二",
    "May",
]


@given(
    st.lists(st.sampled_from(pieces), max_size=14).map("".join),
    st.sampled_from([GENRES, YEARS, MONTHS, CITIES]),
)
def test_any_text_gets_a_verdict_that_holds_when_checked_again(text, on):
    bound, _ = explain(text, on)
    assert all(0 <= each.start < each.end <= len(bound.summary) for each in bound.figures)


def test_bindings_do_not_depend_on_the_hash_seed():
    program = (
        "from tests.activities.families.analysis.evidence.test_figures import CASES, explain\n"
        "for on, true, false in CASES.values():\n"
        "    print(ascii([explain(text, on) for text in true + false]))"
    )
    first, second = (
        subprocess.check_output(
            [sys.executable, "-c", program],
            env=os.environ | {"PYTHONHASHSEED": seed, "PYTHONPATH": os.pathsep.join(sys.path)},
        )
        for seed in ("1", "2")
    )
    assert first == second
    assert b"difference(/rows/0/1, /rows/1/1)" in first


def test_a_figure_does_not_scan_a_long_result():
    on = grounds(table("shop orders", *((f"S{n}x", 1000 + 7 * n) for n in range(10_000))))
    started = time.process_time()
    bound, problems = explain(" ".join(f"S{n}x has {1000 + 7 * n} orders." for n in range(190)), on)
    assert (problems, bound.figures[-1].cells) == ([], ("/rows/189/1",))
    assert time.process_time() - started < 10


def test_a_sentence_names_a_bounded_number_of_rows():
    assert "rows in one sentence" in explain("Rock rose most, " * 1000, GENRES)[1][0]
