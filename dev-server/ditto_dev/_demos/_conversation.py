"""The conversation demos: a `source.json`, six dialogues, and a scripted model that knows only their phrases."""

import json
import re
from datetime import date
from typing import Any, NamedTuple

from .._scripted import ScriptedRequest

SOURCE = (
    json.dumps(
        {
            "topic": "Atlas",
            "changes": [
                "Search now tolerates typos.",
                "Exports resume after a dropped connection.",
                "The audit log records who changed a role.",
            ],
            "metrics": {"tests_passed": 128, "fixes": 7},
        },
        indent=2,
    )
    + "\n"
)

YEAR = max(2027, date.today().year + 1)
"""The deadline moves with the calendar, so that the demos do not expire."""
REQUEST_ZH = (
    f"请为 Atlas 项目生成发布报告，面向工程团队，截止时间 {YEAR}-12-15T09:00:00.000Z，"
    "Markdown 格式，预算25元，只生成草稿，包含变更和指标。"
)
REQUEST = (
    f"Write a release report on Atlas for engineering, due December 15, {YEAR} at 5pm Beijing time. "
    "Use Markdown, with changes and metrics. The budget is 25 yuan, and it is a draft only."
)


class Dialogue(NamedTuple):
    summary: str
    messages: tuple[str, ...]


DIALOGUES = {
    "goal": Dialogue(
        "A conversation finds the outcome, project and audience, and drafts a report.", (REQUEST,)
    ),
    "constraints": Dialogue(
        "Code turns Beijing time into UTC and yuan into cents, from a request in Chinese.",
        (
            REQUEST_ZH.replace(f"{YEAR}-12-15T09:00:00.000Z", f"北京时间{YEAR}年12月15日下午五点").replace(
                "25元", "二十五元"
            ),
        ),
    ),
    "clarification": Dialogue(
        "A vague request gets questions for what is missing.",
        ("Write a release report on Atlas for engineering.",),
    ),
    "conversation": Dialogue(
        "A correction changes two fields and keeps the rest.",
        (REQUEST, "Where do we stand?", "Correction: use JSON, with changes only."),
    ),
    "choices": Dialogue("The plans that the budget covers are offered.", (REQUEST,)),
    "intent": Dialogue(
        "Unclear, status, cancel and create are told apart.",
        ("Hmm, about that thing.", "Where do we stand?", "Never mind, cancel it.", REQUEST),
    ),
}
"""By mode."""

_PHRASES: dict[str, dict[str, Any]] = {
    "topic": {"Atlas": "Atlas"},
    "audience": {"for engineering|工程团队": "engineering", "for customers|客户": "customers"},
    "format": {"Markdown": "markdown", "JSON": "json"},
    "permission": {"draft only|只生成草稿": "draft_only", "publish it|直接发布": "publish"},
    "scope": {
        "changes and metrics|变更和指标": ["changes", "metrics"],
        "changes only|只包含变更": ["changes"],
    },
}
_WORDS = {
    "deadline": [
        r"(?P<date>\d{4}-\d\d-\d\d)T(?P<time>[\d:.]+)(?P<zone>Z)",
        r"(?P<zone>北京时间)?(?P<date>\d{4}年\d+月\d+日)(?P<time>下午五点|\d\d:\d\d)",
        r"(?P<date>December \d+, \d{4}) at (?P<time>\d+pm)(?: (?P<zone>\w+ time))?",
    ],
    "budget_cents": [r"(?P<amount>\d+|二十五) ?(?P<unit>元|yuan|dollars)"],
}
_INTENTS = {"status": "Where do we stand|进度", "cancel": "cancel it|取消"}
_CREATE = "Write a release report|生成发布报告|Correction|改成"


def analyse(request: ScriptedRequest) -> dict[str, Any]:
    """Reply as a model should: the newest value of each field, with the words that say it."""
    texts = [message["content"] for message in request.messages if message["role"] == "user"]
    turns = [found.groups() for text in texts if (found := re.match(r"\[(user-\d+)\] (.*)", text, re.DOTALL))]
    reply: dict[str, Any] = {"intent": "unknown", **dict.fromkeys([*_PHRASES, *_WORDS]), "evidence": {}}

    def hear(name: str, pattern: str, value: Any, turn: tuple[str, ...]) -> None:
        if found := re.search(pattern, turn[1]):
            reply[name] = value or found.groupdict()
            reply["evidence"][name] = {"turn_id": turn[0], "quote": found[0]}

    for turn in turns:
        hear("intent", _CREATE, "create_report", turn)
        for name, phrases in _PHRASES.items():
            for pattern, value in phrases.items():
                hear(name, pattern, value, turn)
        for name, patterns in _WORDS.items():
            for pattern in patterns:
                hear(name, pattern, None, turn)
    for intent, pattern in _INTENTS.items():
        hear("intent", pattern, intent, turns[-1])
    return reply
