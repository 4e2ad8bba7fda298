"""What a field's reader is given, and what it gives back."""

from datetime import datetime
from typing import Generic, TypeVar

from pydantic import JsonValue

from ditto_runtime import Value

from ._request import Language

SaidT = TypeVar("SaidT")


class Spoken(Value):
    """A user's turn, and when it arrived."""

    text: str
    at: datetime


class Heard(Value, Generic[SaidT]):
    """The input of a tool that reads a field. Every string in `said` is verbatim in one of `turns`."""

    said: SaidT
    quote: str
    turns: tuple[Spoken, ...]
    """The turn that holds `quote`, and then any that the other words come from."""
    language: Language = "en"


class Reading(Value):
    """What such a tool found: the field's value, or else the question that would settle it."""

    value: JsonValue = None
    question: str | None = None
