"""Context: what a model has been told so far, passed around by reference."""

from typing import Literal

from pydantic import Field, JsonValue

from ._messages import Message
from ._values import Envelope, Sha256, Value


class ContextItem(Value):
    """A message with an ID that is unique in its Context.

    CONTEXT.SELECT and CONTEXT.COMPRESS read `metadata`: the flags `protected`, `safety`, `current_goal`,
    `pending`, `candidate`, `reusable`, `stable` and `private`, `memory_eligible`, a numeric `priority`, a
    `call_id` that groups items, and a result's `retention`.
    """

    id: str
    content: Message
    source: str | None = None
    metadata: dict[str, JsonValue] = Field(default_factory=dict)


class ContextRef(Envelope):
    """One immutable revision of one of a task's Contexts."""

    scope: str
    revision: int
    digest: Sha256
    tokens: int = 0
    """An estimate of its size: a token for every four bytes."""


class Selection(Envelope):
    """What CONTEXT.SELECT chose, as a Context of its own, in the original order."""

    purpose: Literal["infer", "memory"]
    context: ContextRef
    selected_item_ids: tuple[str, ...] = ()
