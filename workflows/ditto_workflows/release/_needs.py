"""What a release report must know."""

from typing import Annotated, Literal

from pydantic import AfterValidator, Field, StrictInt

from ditto_runtime import Value

from ..conversation import Need
from ._contracts import READ_BUDGET, READ_DEADLINE
from ._request import MAX_BUDGET_CENTS, Audience, Section


def _no_repeats(sections: tuple[Section, ...]) -> tuple[Section, ...]:
    if len(set(sections)) < len(sections):
        raise ValueError("must have no repeats")
    return sections


class Release(Value):
    """A checked request for a release report."""

    topic: Annotated[
        str,
        Field(min_length=1, max_length=100, description='Only the name, without "project" or "项目".'),
        Need({"en": "Which project is it about?", "zh": "是哪个项目？"}),
    ]
    audience: Annotated[
        Audience,
        Need({"en": "Is it for engineering or for customers?", "zh": "读者是工程团队还是客户？"}),
    ]
    deadline: Annotated[
        str,
        Field(description="When it is due, in the user's words."),
        Need(
            {
                "en": "When is it due? Give the date, time and time zone.",
                "zh": "截止时间是？请给出日期、时间和时区。",
            },
            READ_DEADLINE,
        ),
    ]
    format: Annotated[
        Literal["markdown", "json"],
        Need({"en": "Markdown or JSON?", "zh": "用 Markdown 还是 JSON 格式？"}),
    ]
    budget_cents: Annotated[
        StrictInt,
        Field(ge=0, le=MAX_BUDGET_CENTS, description="The budget, in the user's words."),
        Need({"en": "What is the budget, in yuan?", "zh": "预算是多少元？"}, READ_BUDGET),
    ]
    permission: Annotated[
        Literal["draft_only", "publish"],
        Field(description="Whether the user wants only a draft, or wants it published. Never assume either."),
        Need({"en": "Is a draft all that you want?", "zh": "是否只生成草稿？"}),
    ]
    scope: Annotated[
        tuple[Section, ...],
        Field(min_length=1, max_length=2, description="The sections to include."),
        AfterValidator(_no_repeats),
        Need(
            {
                "en": "Should it have the changes, the metrics, or both?",
                "zh": "包含变更、指标，还是两者都要？",
            }
        ),
    ]
