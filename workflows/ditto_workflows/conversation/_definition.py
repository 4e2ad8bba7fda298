"""An application: the little that sets one kind of conversation apart from the others."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Generic, TypeVar

from pydantic import BaseModel

from ditto_runtime import Graph, Loop, digest

from .._fields import require_name
from ._request import Blocked, CheckedRequest, Choice, Done, Setup, Wording, in_language
from ._understanding import OTHER_INTENTS, Form

NeedsT = TypeVar("NeedsT", bound=BaseModel)
SetupT = TypeVar("SetupT", bound=Setup)


@dataclass(frozen=True, kw_only=True)
class ApplicationDefinition(Generic[NeedsT, SetupT]):
    """The fields of an `Application`, and what the Loop derives from them."""

    name: str
    purpose: Wording
    """One sentence on what it does, for the model and for a user whose intent is unclear."""
    needs: type[NeedsT]
    """What it must know. A field without a default is asked for, and its description goes to the model."""
    work: (
        Graph[CheckedRequest[NeedsT, SetupT], Done]
        | Callable[[Loop, CheckedRequest[NeedsT, SetupT]], Awaitable[Done | Blocked]]
    )
    """Runs for each revision that is complete and passes the rules, unless its needs have just been met."""
    setup: type[SetupT] = Setup  # type: ignore[assignment]
    rules: Sequence[Callable[[CheckedRequest[NeedsT, SetupT]], Blocked | None]] = ()
    """Applied in order. The first that objects blocks the revision."""
    choices: Callable[[CheckedRequest[NeedsT, SetupT]], Sequence[Choice] | None] | None = None
    """What the user must choose from before the work, or None if there is nothing to choose."""
    prepare: Callable[[Loop, SetupT], Awaitable[SetupT]] | None = None
    """Completes the setup, once, when a conversation is opened."""
    intent: str = "request"
    """What the analysis calls a request for the work."""

    def __post_init__(self) -> None:
        require_name("Application", self.name)
        if self.intent in OTHER_INTENTS:
            raise ValueError(f"Application {self.name}: every conversation has the intent {self.intent!r}.")

    def _pin(self, setup: Setup) -> str:
        return digest([self.name, setup.identity()])[:16]

    @cached_property
    def _form(self) -> Form:
        return Form(self.needs, in_language(self.purpose, "en"), self.intent)

    @cached_property
    def _request(self) -> Any:
        generic: Any = CheckedRequest
        return generic[self.needs, self.setup]
