"""What the release report needs to know, and the tools that it calls."""

from typing import Annotated, Any, Literal

from pydantic import AfterValidator, Field, StrictInt, model_validator

from ditto_runtime import Artifact, ToolContract, Value

from .._shapes import Sha256, SourcePath
from ..conversation import Heard, Need, Reading, Setup

Mode = Literal["goal", "constraints", "clarification", "conversation", "choices", "intent"]
Audience = Literal["engineering", "customers"]
Section = Literal["changes", "metrics"]
Style = Literal["brief", "detailed"]

MAX_BUDGET_CENTS = 1_000_000


class ReleaseSource(Value):
    """`source.json`, by its path in the worker's workspace, its digest in the artifact store, or both."""

    path: SourcePath | None = None
    sha256: Sha256 | None = None
    topic: str | None = None
    """Read from the file when the conversation is opened."""

    @model_validator(mode="after")
    def _is_somewhere(self) -> "ReleaseSource":
        if self.path is None and self.sha256 is None:
            raise ValueError("give a path or a sha256")
        return self


class ReleaseSetup(Setup):
    """Only the mode `choices` alters the rules. The others name what a conversation is meant to show."""

    source: ReleaseSource
    mode: Mode = "conversation"

    def identity(self) -> dict[str, Any]:
        return {"mode": self.mode, "source": self.source.sha256 or self.source.path}


class _Words(Value):
    @model_validator(mode="before")
    @classmethod
    def _ignore_arithmetic(cls, given: Any) -> Any:
        """A model that worked out the value itself is not believed. The reader then goes by the quote alone."""
        if isinstance(given, dict):
            return {
                name: str(each) if isinstance(each, int | float) else each for name, each in given.items()
            }
        return {} if isinstance(given, str | int | float) else given


class DeadlineWords(_Words):
    date: str | None = Field(None, description='The day, such as "December 15, 2027" or "明天".')
    time: str | None = Field(None, description='The time of day, such as "17:00" or "下午五点".')
    zone: str | None = Field(
        None, description='The time zone, such as "UTC+8", "Z" or "北京时间". Never assume one.'
    )


class BudgetWords(_Words):
    amount: str | None = Field(None, description='The number, such as "25", "二十五" or "2块5".')
    unit: str | None = Field(None, description='The currency or unit, such as "yuan", "cents" or "元".')


class Draft(Value):
    """A report to write from the source."""

    source: ReleaseSource
    audience: Audience
    deadline: str
    format: Literal["markdown", "json"]
    scope: tuple[Section, ...]
    style: Style
    cost_cents: int
    language: Literal["en", "zh"]


PIN_SOURCE = ToolContract("ditto_release_source", ReleaseSource, ReleaseSource)
WRITE_DRAFT = ToolContract("ditto_release_draft", Draft, Artifact)
READ_DEADLINE = ToolContract("ditto_release_deadline", Heard[DeadlineWords], Reading)
READ_BUDGET = ToolContract("ditto_release_budget", Heard[BudgetWords], Reading)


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
