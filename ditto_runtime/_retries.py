"""What one attempt at a node tells the next, and how a client finds out what a task waits for."""

from collections.abc import Sequence
from typing import Self

from pydantic import Field, ValidationError

from ._values import Envelope


class Wait(Envelope):
    """A fault that is being waited out. Times are in seconds since the epoch."""

    code: str
    message: str
    since: float
    until: float | None = None


class RetryState(Envelope):
    """The details of a node's heartbeats."""

    failures: int = 0
    """Those that count against `attempts`."""
    lost: int = 0
    """Attempts in a row that began and never failed, as when their workers died."""
    since: dict[str, float] = Field(default_factory=dict)
    """When each outage was first seen, by its code."""
    waits: int = 0
    wait: Wait | None = None

    @classmethod
    def of(cls, details: Sequence[object]) -> Self:
        """A tool may heartbeat too, so the latest details can be anything."""
        try:
            return cls.model_validate(details[0]) if details else cls()
        except ValidationError:
            return cls()
