from decimal import ROUND_HALF_UP, Decimal

import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

from ditto_activities._families.analysis.evidence._check import (
    Grounds,
    bind_interpretation,
    check_interpretation,
)
from ditto_workflows.analysis._interpretation import Citation, Insight, Interpretation


def problems(text, cells, instruction="Explain.", cite=True, released=False):
    result = {"columns": list(cells), "rows": [list(cells.values())], "truncated": False, "row_count": 1}
    evidence = [Citation(pointer="/truncated", value=False)]
    if cite:
        evidence += [Citation(pointer=f"/rows/0/{at}", value=cell) for at, cell in enumerate(cells.values())]
    interpretation = Interpretation(summary=text, insights=[Insight(text="See the row.", evidence=evidence)])
    if released:
        return check_interpretation(interpretation, None, Grounds(result, instruction))
    return bind_interpretation(interpretation, Grounds(result, instruction))[1]


CASES = [
    # The cells, prose that they support, and prose that they do not.
    (
        {"total": 1249},
        ["1,249", "1.249", "1 249", "1'249", "$1,249.00", "USD1249", "1.2k", "about 1,200", "约1200元", "共1249元",
         "１２４９", "１，２４９", "١٢٤٩", "**1,249**",
         "one thousand two hundred and forty-nine", "一千二百四十九", "1.249e3"],
        ["1,300", "about 1,300", "1,200", "1,250", "1.3k", "-1,249", "1,249k", "12.49",
         "124,900%", "共1250元", "１２５０",
         "two thousand", "三千", "millions of orders", "x1250", "1,249.5", "1,249 million"],
    ),
    (
        {"total": 1234567.891},
        ["1.2 million", "$1.23M", "1,234,567.89", "1.234.567,89", "12,34,568", "123.5万", "123万", "1,2 Mio.",
         "one point two million", "a million", "123万4568", "0.01亿", "一百二十三万"],
        ["two million", "1.3 million", "1.2 billion", "1.2万", "1.2亿", "两百万", "half a million", "1,234,567.88",
         "two and a half million", "zwei Milliarden"],
    ),
    ({"total": 120_000_000}, ["1.2亿", "1亿2000万", "一亿二千万", "120 million"], ["1亿3000万", "1.2", "两亿"]),
    (
        {"share": 0.256},
        ["25.6%", "26 percent", "25,6 %", "0.26", ".26", "百分之25.6", "twenty-six percent", "百分之二十六"],
        ["25%", "74.4%", "25.6", "2.56%", "five percent", "百分之五", "100%"],
    ),
    ({"n": 2, "mean": 1.249}, ["Der Mittelwert ist 1,249", "2.0"], ["2,000", "1,000", "The mean is 1,249"]),
    ({"percent": 25.6}, ["25.6%", "25.6"], ["2560%", "$0.26"]),
    ({"order_count": 40}, ["40 orders", "forty orders"], ["40%", "$40", "fifty orders", "a dozen", "4000%"]),
    ({"revenue_cents": 255075}, ["$2,550.75", "2550.75", "255,075 cents", "$2.6k"], ["$255,075", "$25.51"]),
    ({"revenue": 255075}, ["$255,075"], ["$2,550.75"]),
    ({"sum(cents) / 100.0": 25.5}, ["$25.50"], ["$0.26", "100 orders"]),
    ({"revenue_millions": 5.2}, ["$5.2 million", "5.2"], ["5.2 billion"]),
    ({"change": -5}, ["fell by 5", "-5", "−5", "-$5", "变化为-5"], ["+5", "fell by 6", "$5M"]),
    (
        {"a": 1200, "b": 800},
        ["800-1,200", "1200，800", "800元-1200元", "0.8 to 1.2k"],
        ["2,000", "500 more", "60%", "1.6x"],
    ),
    (
        {"day": "2024-01-05 14:30:00"},
        ["January 5, 2024", "5 Jan 2024", "Jan. 5th", "2024年1月5日", "2024-01", "01/05/2024", "in 2024", "Q1 2024",
         "2:30 pm", "14:30", "5. Januar 2024", "2024-01-05T14:30:00"],
        ["January 6, 2024", "May 14, 2024", "2024-05-01", "2023", "2024年2月", "Q3", "14:05", "30%", "$14"],
    ),
    ({"year": 2024, "month": 3, "hour": 15}, ["2024-03", "March 2024", "3 pm", "15:00"], ["2024-04", "4 pm"]),
    ({"job": "JOB-204", "period": "2024-Q3"}, ["JOB-204", "job 204", "Q3", "Q3 2024"], ["JOB-205", "Q4", "204%"]),
    ({"total": "1,249.50", "rate": "12.5%"}, ["$1,249.5", "about 1,250", "12.5 percent"], ["1,249.4", "14%"]),
    (
        {"total": 77},
        ["1 row", "1. Sales\n2. Costs", "(1) sales, (2) costs", "the 2nd one", "one of the two",
         "/rows/0/0", "十分重要", "UTF-8"],
        ["2 rows", "the 500th order", "top 50", "It was 12. Then less.", "sales (12)", "1.2.3"],
    ),
]  # fmt: skip


@pytest.mark.parametrize(("cells", "supported", "invented"), CASES, ids=lambda value: str(value)[:24])
@pytest.mark.parametrize("released", [False, True])
def test_formatting_is_allowed_and_invention_is_not(cells, supported, invented, released):
    assert [text for text in supported if problems(text, cells, released=released)] == []
    assert [text for text in invented if not problems(text, cells, released=released)] == []


def test_feedback_names_the_number_and_says_to_drop_it():
    [problem] = problems("East has 1,200, which is 60% of all.", {"east": 1200, "west": 800})
    assert problem.startswith('summary uses "60%",')
    assert "Drop" in problem


def test_the_instruction_gives_numbers():
    instruction = "Which five orders in the third quarter of 2023 were over $1.5k with 20% off?"
    assert not problems(
        "5 orders in Q3 2023 over $1,500 with 20% off", {"n": "x"}, instruction, released=True
    )
    assert not problems("These 5 orders in Q3 2023 over $1,500 with 20% off", {"n": "x"}, instruction)
    assert problems("over $1,600", {"n": "x"}, instruction)


def test_text_that_is_not_cited_can_be_named_but_lends_no_digits():
    cells = {"day": "2024-01-17", "id": "C-042", "album": "Forty Licks", "shop": "Pier 39"}
    assert not problems("C-042 bought Forty Licks at Pier 39 on January 17, 2024.", cells, cite=False)
    for text in ("17 orders", "42 orders", "forty orders", "39 orders", "Pier 390"):
        assert problems(text, cells, cite=False), text


STYLES = [
    lambda text: text.replace(",", ""),
    lambda text: f"${text}",
    lambda text: text.translate(str.maketrans(",.", ".,")) + " €",
    lambda text: text.replace(",", "\u202f"),
    lambda text: f"合计{text}元",
    lambda text: text.translate({code: code + 0xFEE0 for code in range(0x21, 0x7F)}),
]
UNITS = [(0, ""), (3, "k"), (4, "万"), (6, " million"), (8, "亿"), (9, "bn")]
amounts = st.decimals(min_value=2000, max_value=10**11, places=3)


def request_for(text):
    """A euro sign is refused unless the task names that currency."""
    return "Explain, in euros." if "€" in text else "Explain."


def written(amount, places, unit, style, steps_off=0):
    step = Decimal(1).scaleb(-places)
    rounded = amount.scaleb(-unit[0]).quantize(step, ROUND_HALF_UP) + steps_off * step
    return rounded, style(f"{rounded:,f}\0").replace("\0", unit[1])


@given(amounts, st.integers(0, 2), st.sampled_from(UNITS), st.sampled_from(STYLES), st.booleans())
def test_any_rounding_in_any_style_is_accepted(amount, places, unit, style, negative):
    _, text = written(amount, places, unit, style)
    cells = {"total": float(-amount if negative else amount)}
    assert not problems(f"It came to {text}.", cells, released=True)
    assert bool(problems(f"It came to {text}.", cells, request_for(text))) == negative
    assert not problems(f"It {'fell' if negative else 'rose'} by {text}.", cells, request_for(text))


@given(
    amounts, st.integers(0, 2), st.sampled_from(UNITS), st.sampled_from(STYLES), st.sampled_from([-1, 2, 7])
)
def test_a_wrong_last_digit_in_any_style_is_refused(amount, places, unit, style, steps_off):
    rounded, text = written(amount, places, unit, style, steps_off)
    assume(rounded > 1 and abs(rounded - amount.scaleb(-unit[0])) * 2 > Decimal(1).scaleb(-places))
    assert problems(f"It came to {text}.", {"total": float(amount)}, request_for(text))


@given(st.integers(1000, 10**6), st.integers(1000, 10**6))
def test_a_sum_is_computed_and_was_refused_by_the_first_release(a, b):
    cells = {"a": a, "b": b}
    assert not problems(f"{a:,} and {b:,}", cells)
    assert not problems(f"{a + b:,} in all", cells)
    assert problems(f"{a + b + 1:,} in all", cells)
    for text in (f"{a + b:,} in all", f"{a / (a + b):.1%} of all", "400 more", "1.5x"):
        assert problems(text, cells if "all" in text else {"a": 1200, "b": 800}, released=True)


@given(
    st.lists(
        st.sampled_from([*"0159.,-% e万亿点十两年月:/$²", "million", " a ", "two", "May ", "ſ", "K"])
    ).map("".join)
)
def test_cited_text_can_always_be_repeated(text):
    assert not problems(f"Label: {text}", {"label": f"Label: {text}"})
    assert problems(f"{text}; then 777 more", {"label": text})
