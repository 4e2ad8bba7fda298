"""Context: what a model has been told so far, passed around by reference."""

from pydantic import Field, JsonValue

from ._messages import Message
from ._values import Sha256, Value


class ContextItem(Value):
    """A message with an ID that is unique in its Context."""

    id: str
    content: Message
    source: str | None = None
    metadata: dict[str, JsonValue] = Field(default_factory=dict)


class ContextRef(Value):
    """One immutable revision of one of a task's Contexts."""

    scope: str
    revision: int
    digest: Sha256
    tokens: int = 0
    """An estimate of its size: a token for every four bytes."""
