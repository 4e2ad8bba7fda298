"""Replies that are right but untidy, as real models write them. All of these are model-written."""

import json
from datetime import UTC, datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import BaseModel

from ditto_activities._families.release._release import read_budget, read_deadline
from ditto_runtime import DittoError
from ditto_workflows.conversation import Heard
from ditto_workflows.conversation._protocol import Record, Turn, begin
from ditto_workflows.conversation._quotes import as_written
from ditto_workflows.conversation._understanding import Form, heard
from ditto_workflows.release import RELEASE
from ditto_workflows.release._contracts import BudgetWords, DeadlineWords

NOW, DUE = datetime(2027, 3, 1, tzinfo=UTC), "2027-12-15T09:00:00.000Z"
READERS = {"deadline": (read_deadline, DeadlineWords), "budget_cents": (read_budget, BudgetWords)}


class Analysis:
    """The steps of a workflow's analysis, for one field."""

    def __init__(self, name):
        self.name, self.record = name, Record()

    def hear(self, text, value, quote, turn=None):
        name, revision = self.name, self.record.revision + 1
        said = {"id": f"user-{revision}", "message_id": "m", "revision": revision}
        record = begin(self.record, Turn(role="user", text=text, at=NOW, **said))
        evidence = {name: {"turn_id": turn or said["id"], "quote": quote}, "format": {"quote": None}}
        reply = json.dumps({"intent": "unknown", name: value, "evidence": evidence})
        _, known, unread = RELEASE._form.check(reply, record)
        if unread:
            reader, words = READERS[name]
            reading = reader.function(Heard[words].model_validate(heard(known[name], record).model_dump()))
            known[name] = known[name].model_copy(update=dict(reading))
        self.record = record.but(known=known)
        return known[name].question or known[name].value if name in known else None


@pytest.mark.parametrize(
    ("name", "text", "value", "quote", "expected"),
    [
        (
            "deadline",
            "截止 2027 年 12 月 15 日 17：00（北京时间）",
            DUE,
            "2027年12月15日17:00(北京时间)",
            DUE,
        ),
        ("deadline", "Due Dec 15,\n2027, 5 PM Beijing time", "wrong", "dec 15, 2027, 5pm Beijing time", DUE),
        (
            "deadline",
            "by December 15 at 5pm Beijing time",
            {"date": "2027-12-15", "time": "17:00", "zone": "UTC+8"},
            "[user-1] by December 15 at 5pm Beijing time",
            DUE,
        ),
        ("budget_cents", "预算25元", 2500, "预算 25 元", 2500),
        ("budget_cents", "预算二十五元", {"amount": 25, "unit": "yuan"}, "二十五元", 2500),
        ("audience", "It’s for Engineering.", "engineering", "it's for engineering", "engineering"),
    ],
)
def test_an_untidy_reply_is_read_and_the_quote_is_the_users_own(name, text, value, quote, expected):
    analysis = Analysis(name)
    assert analysis.hear(text, value, quote, "[user-1]") == expected
    assert analysis.record.known[name].evidence.quote in text


def test_nothing_that_the_user_did_not_say_is_believed():
    invented = {"date": "December 15", "time": "5pm", "zone": "UTC"}
    assert "time zone" in Analysis("deadline").hear("December 15 at 5pm", invented, "December 15 at 5pm")
    with pytest.raises(DittoError, match="not in the user's turn"):
        Analysis("budget_cents").hear("2.5 yuan", 2500, "25 yuan")
    budget = Analysis("budget_cents")
    budget.hear("125元", {"amount": "125"}, "125元")
    assert budget.hear("改成二十五元", {"amount": "25"}, "二十五元") == 2500


def test_a_model_that_gives_instants_is_asked_for_a_whole_deadline_and_keeps_it():
    deadline, whole = Analysis("deadline"), "2027-12-15 17:00 UTC+8"
    assert "together" in deadline.hear("It is Beijing time.", DUE, "Beijing time")
    assert deadline.hear(whole, DUE, whole) == DUE
    for echo in (DUE, dict.fromkeys(["date", "time", "zone"]), None):
        assert deadline.hear("Use JSON.", echo, whole, "user-2") == DUE
    deadline.record = deadline.record.but(turns=())  # The turn has left the window.
    assert deadline.hear("Use JSON.", DUE, "17:00", "user-2") == DUE
    assert deadline.hear("Forget the deadline.", None, "Forget the deadline") is None


def test_only_a_fields_default_needs_no_quote():
    class Trip(BaseModel):
        city: str
        pets: bool = False

    form, reply = Form(Trip, "It books trips.", "request"), {"intent": "unknown", "city": "", "pets": False}
    assert form.check(json.dumps(reply), Record()) == (None, {}, [])
    with pytest.raises(DittoError, match="pets has no quote"):
        form.check(json.dumps(reply | {"pets": True}), Record())


@given(st.text(max_size=30), st.text(max_size=30), st.text(max_size=30))
def test_a_respaced_quote_gives_the_users_own_text(before, words, after):
    text = before + words + after
    found = as_written(" ".join(words), text)
    assert found in text if words.strip() else found is None
