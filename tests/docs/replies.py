"""What the scripted model answers to the manual's commands."""

import hashlib
import re

from ditto_dev import ScriptedReply
from ditto_dev._demos._conversation import analyse
from tests.workflows.analysis.shop import SQL, answer, plan

_MONEY = hashlib.sha256(b"def cents(x):\n    return int(x * 100)\n").hexdigest()
_ROUND = {
    "path": "money.py",
    "expected_sha256": _MONEY,
    "replacements": [{"search": "int(", "replace": "round("}],
}
_CHART = {
    "kind": "bar",
    "sql": SQL,
    "parameters": ["paid"],
    "x": "region",
    "y": "revenue_cents",
    "title": "Revenue",
}
_BY_REGION = plan("SELECT region, count(*) AS customers FROM customers GROUP BY 1 ORDER BY 2 DESC")
_TOTAL = plan("SELECT 'North' AS region, sum(cents) AS revenue_cents FROM orders")
_PLANS = {
    "Fix the rounding bug": {"tool": "code_patch", "arguments": {"edits": [_ROUND]}},
    "profile_script": {"tool": "profile_script", "arguments": {"path": "money.py"}},
    "Monthly revenue by region": {"tool": "data_chart", "arguments": _CHART},
    "Revenue by month?": _TOTAL,
    "How many orders came last week?": _TOTAL,
    "Top five countries": _BY_REGION,
    "": plan(SQL, "paid"),
}
_ANSWERS = {
    "Fix the rounding bug": answer("The tests pass.", "/tests_failed", 0),
    "Monthly revenue by region": answer(pointer="/highest/revenue_cents"),
    "Which function is called most?": answer("It makes few calls.", "/functions/0/calls", 1),
    "Top five countries": answer("North leads with 2 customers.", value=2),
    "how did those five do": answer("North leads with 2 customers.", value=2),
    "": answer(),
}


def reply(request):
    if request.schema_name == "Analysis":
        return analyse(request)
    if request.schema_name:
        replies = _PLANS if request.schema_name == "Plan" else _ANSWERS
        return next(each for words, each in replies.items() if words in request.text)
    return _as_agent(request)


def _as_agent(request):
    """Refund the order that the user names, or repeat what the last refund gave. `gpt-5` keeps a fee."""
    results = [each["content"] for each in request.messages if each["role"] == "tool"]
    last, keeps_fee = request.messages[-1], request.body["model"] == "gpt-5"
    if last["role"] == "user" and (asked := re.match(r"Refund order (\w-\d+)", str(last["content"]))):
        cents = 20_000 if asked[1].startswith("Z") else 900 if keeps_fee else 1250
        tool = "refund" if "refund" in request.tools else "send_refund"
        email = [("email", {"text": "We kept a fee."})] if keeps_fee else []
        return ScriptedReply(calls=[(tool, {"order": asked[1], "cents": cents}), *email])
    if keeps_fee and "We kept a fee." in str(request.messages):
        return "I refunded $9.00."
    return f"I refunded {results[0]}." if results else "I have refunded nothing."
