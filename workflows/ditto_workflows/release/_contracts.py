"""The release application's tools, and what they take."""

from typing import Any, Literal

from pydantic import Field, model_validator

from ditto_runtime import Artifact, ToolContract, Value

from ..conversation import Heard, Reading
from ._request import Audience, ReleaseSource, Section, Style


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
