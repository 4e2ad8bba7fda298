"""What an agent is given and what it gives back."""

from datetime import datetime
from typing import Annotated, Any, Generic, Literal, TypeVar

from pydantic import Field, JsonValue

from ditto_runtime import Stored, ToolCall, ToolDispatchResult, Usage, Value

AnswerT = TypeVar("AnswerT")

StopReason = Literal[
    "completed",
    "max_steps",
    "max_actions",
    "max_tokens",
    "no_progress",
    "deadline",
    "invalid_decision",
    "context_window",
]


class Budget(Value):
    """Passing any limit ends the agent with a partial result. None is no limit."""

    max_steps: Annotated[int, Field(ge=1)] = 50
    """Model calls."""
    max_actions: Annotated[int, Field(ge=0)] | None = None
    """Tool calls that the model chose."""
    max_repeated_actions: Annotated[int, Field(ge=1)] | None = 3
    """How often one call may have one outcome, in a row or not."""
    max_tokens: Annotated[int, Field(ge=1)] | None = None
    """Input and output tokens of all model calls. The call that passes the limit is the last."""
    deadline_seconds: Annotated[float, Field(gt=0, allow_inf_nan=False)] | None = None
    """From the task's first start, pauses included. Nothing starts after it, and what has started finishes."""

    @property
    def graphs(self) -> int:
        """A `max_graphs` under which a Loop can spend this whole budget."""
        actions = self.max_steps * 128 if self.max_actions is None else self.max_actions
        return 3 + self.max_steps * 5 + actions


class Turn(Value):
    """One reply of the model and what came of it. A call that has no observation was not run."""

    step: int
    text: str = ""
    actions: tuple[ToolCall, ...] = ()
    observations: tuple[ToolDispatchResult, ...] = ()
    feedback: str = ""
    """Why the reply was refused, if it was."""


class Tally(Value):
    """What an agent has used, in this run and in earlier ones."""

    started_at: datetime
    model_calls: int = 0
    action_calls: int = 0
    usage: Usage = Usage()
    scripted: bool = False
    """True if a script wrote the model's replies. Whatever shows the result should say so."""


class AgentResult(Tally, Generic[AnswerT]):
    """A `partial` result has no answer. Its `detail` says what stopped it, and its turns what was done."""

    status: Literal["completed", "partial"]
    stop_reason: StopReason
    detail: str = ""
    answer: AnswerT | None = None
    verification: JsonValue = None
    """What the verifier returned for the answer."""
    turns: Stored[tuple[Turn, ...]]


class AgentRequest(Value):
    """The input of the bundled workflow `ditto.agent`. See `Agent`."""

    goal: Annotated[str, Field(pattern=r"\S")]
    tools: tuple[str, ...] = ()
    mcp: tuple[str, ...] = ()
    instructions: str = ""
    answer_schema: dict[str, Any] | None = None
    verifier: str | None = None
    budget: Budget = Budget()
