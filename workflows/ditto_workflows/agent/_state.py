"""What an agent's run is given, and what it carries from turn to turn."""

from collections.abc import Callable
from typing import NamedTuple

from pydantic import Field

from ditto_runtime import Artifact, ContextItem, ContextRef, Decision, Generation, Value

from ._contracts import Rules
from ._delegation import Allowance, Delegated
from ._result import Tally


class State(Value):
    """All that passes from one turn to the next, and so through continue-as-new. Its size has a bound."""

    model_config = Value.model_config | {"frozen": False}

    catalog: Artifact
    context: ContextRef
    pending: list[ContextItem] = Field(default_factory=list)
    """What the next turn adds to the Context."""
    window: int = 2**31
    """The smallest context window that a decision has told of."""
    scale: float = 1
    """How many tokens the provider has counted for each that was estimated."""
    tally: Tally
    tokens: int = 0
    """Like the tally's usage, with estimates where a provider gave none."""
    delegated: Delegated = Delegated()
    """What sub-agents have used. It is kept out of `tally`, whose model calls number the steps."""
    seen: dict[str, int] = Field(default_factory=dict)
    """What `Progress` has counted."""
    rules: Rules | None = None
    """None in the first release's histories, which follow today's declaration."""


class Declaration(NamedTuple):
    """What a run takes from today's `Agent`."""

    rules: Rules
    generation: Generation
    is_structured: bool
    answer_error: Callable[[str], str | None]
    model: str | None
    allowance: Allowance | None = None
    """What its parent has given a sub-agent."""
    task_model: str | None = None
    """What a session's message names in the place of the task's model."""
    is_alone: bool = False
    """The agent is its workflow's whole plan, so no other code can step in between a decision and its call."""


def rescaled(scale: float, size: int, decision: Decision) -> float:
    """Correct `State.scale` by the provider's count of a request that was estimated at `size` tokens."""
    return max(1, round(scale * (decision.usage.input_tokens if decision.usage else 0) / size, 2))


def result_bytes(limit: int, window: int, scale: float, calls: int) -> int:
    """One turn's results take at most a quarter of the window, at four bytes a token."""
    return max(min(limit, int(window / scale / calls)), 200)
