"""What starts a Loop, and how two requests are told apart."""

import re
from collections.abc import Callable
from typing import Annotated, Any, Generic, Literal, TypeVar, get_type_hints

from pydantic import BaseModel, Field, JsonValue
from pydantic_core import to_jsonable_python

from ._decisions import Decision
from ._errors import DittoError
from ._messages import Sample, Usage
from ._sets import set_orders, sort_sets
from ._values import Artifact, Envelope, Value, digest

InputT = TypeVar("InputT")

_NAME = "[A-Za-z0-9_-]{1,80}"
_SET_ORDERS = 120
_MODELS_KEPT = 16

Name = Annotated[str, Field(pattern=f"^{_NAME}$")]
Layout = Literal["staged", "inline"]
Dollars = Annotated[float, Field(ge=0, le=1e9, allow_inf_nan=False)]


class Origin(Envelope):
    """Makes a task a fork or a rehearsal of another. Its first claim stores this, and its child tasks have it too."""

    task: Name
    step: str = ""
    """For a fork, the first step that it does not inherit, as `TASK/KEY`."""
    effects: Literal["ask", "send", "rehearse"]
    """What becomes of an effect that `task` did not have."""
    root: Name
    """The fork or the rehearsal itself."""
    record: Artifact
    """What the workers are to know of `task`."""
    overrides_model: bool = False
    """The root's `Task.model` holds even where its code names another."""

    def same_as(self, other: "Origin | None") -> bool:
        fields = {"task", "step", "effects", "root"}
        return other is not None and self.model_dump(include=fields) == other.model_dump(include=fields)


class Claim(Envelope):
    """What a task learns from its first activity. It is in history, so it may shape later commands."""

    store: str
    queues: dict[str, str] = Field(default_factory=dict)
    revision: int = 1
    max_graphs: int | None = None
    """The budget that the run began with, which holds whatever its code says by now."""
    task: str | None = None
    searchable: bool = False
    """The namespace has our search attributes."""
    local_tools: tuple[str, ...] = ()
    """The tools that were declared `local` when the run began."""
    origin: Origin | None = None


class Spent(Envelope):
    """The model replies that a task has used. A reply that a re-run took from Memory counts too."""

    model_calls: int = 0
    usage: Usage = Usage()
    scripted: bool = False
    models: tuple[str, ...] = ()
    """The models that answered, as their providers name them. The last gave the latest reply."""

    @classmethod
    def _of(cls, reply: Sample | Decision) -> "Spent":
        models = (reply.model,) if reply.model else ()
        return Spent(model_calls=1, usage=reply.usage or Usage(), scripted=reply.scripted, models=models)

    def __add__(self, other: "Spent") -> "Spent":
        usage = self.usage + other.usage
        # A reply that came without any count is not free.
        if any(each.model_calls and each.usage.cost is None for each in (self, other)):
            usage = usage.model_copy(update={"cost": None})
        earlier = [model for model in self.models if model not in other.models]
        return Spent(
            model_calls=self.model_calls + other.model_calls,
            usage=usage,
            scripted=self.scripted or other.scripted,
            models=(*earlier, *other.models)[-_MODELS_KEPT:],
        )


class Cap(Envelope):
    """The most that may be spent on the model calls under a key prefix of a task, and of the tasks that they start."""

    task: str
    prefix: str = ""
    dollars: Dollars


class Resume(Envelope):
    """What a Loop hands to its next run at continue-as-new."""

    claim: Claim | None
    graphs: int
    spent: Spent
    state: JsonValue
    generation: int = 0
    """Counts the runs before the next one. The first release left it out, and claimed a task only once."""
    used_keys: tuple[str, ...] = ()
    """Digests of the keys under which the last run had an effect. The next claim moves them to SQL."""
    unwanted: bool = False
    """The parent has sent `ditto.withdraw`, which it does only once."""
    withdrawn: bool = False


class Parent(Envelope):
    """Where a child task stands in its tree. Every task of a tree has the same tenant."""

    tasks: Annotated[tuple[Name, ...], Field(min_length=1)]
    """The IDs of its ancestors, from the root down to the task that started it."""
    caps: tuple[Cap, ...] = ()
    """Those of the Loop that started it, which hold for it too."""
    store: str = ""
    """The ID of the parent's stores. A tree stays with them, since its tasks read each other's receipts."""


class Task(Value, Generic[InputT]):
    """The one argument of every Loop.

    `tenant` and `id` name one request for good. Running it again continues it; another `input` is refused.
    Under a Schedule or a cron, each firing sees an `id` of its own, which starts with the given one.
    An input model may define `identity()`, returning JSON, to say which of its fields make the request.
    """

    id: Name
    input: InputT
    tenant: Name = "default"
    model: str | None = None
    """`openai:NAME`, `anthropic:NAME` or a profile. None is the worker's default."""
    layout: Layout = "staged"
    stop_after: str | None = None
    interactive: bool = True
    """False if nobody will answer an ask, so that each is denied at once."""
    user_context: dict[str, str] = Field(default_factory=dict)
    """Handed to tools, gates and an agent's `instructions`. The model sees only what those tell it."""
    revises: tuple[Name, ...] = ()
    """The tasks whose work this one redoes. If it repeats one of their effects, a person is asked first."""
    parent: Parent | None = None
    """Set for a task that another one started, such as a sub-agent's."""
    origin: Origin | None = None
    """Set by `Ditto.fork` and `Ditto.rehearse`. It holds for every later run under this ID, whether given or not."""
    resume: Resume | None = None
    """Set by `Loop.continue_as_new`."""

    @property
    def workflow_id(self) -> str:
        """The ID to start it under, as a child workflow too, so that clients and `dittoctl` find it."""
        return workflow_id(self.tenant, self.id)


class Stopped(Value):
    """The result of a workflow that reached `stop_after`."""

    status: Literal["stopped"]
    task_id: str
    stage: str


def task_type(run: Callable[..., Any]) -> type[Task[Any]] | None:
    """Return the `Task[...]` that a workflow's run method takes, if it is a Loop."""
    hints = [hint for name, hint in get_type_hints(run).items() if name != "return"]
    return hints[0] if hints and isinstance(hints[0], type) and issubclass(hints[0], Task) else None


def check_tenant(tenant: str) -> None:
    if not re.fullmatch(_NAME, tenant):
        raise DittoError(
            "INVALID_INPUT", "A tenant is 1 to 80 ASCII letters, digits, hyphens or underscores."
        )


def workflow_id(tenant: str, task_id: str) -> str:
    return f"ditto/{tenant}/{task_id}"


def fingerprint(workflow: str, task: Task[InputT]) -> str:
    """Digest the fields that make a request. Defaults are left out, so that a model can gain fields."""
    return _digest_request(workflow, task, sort_sets(_identity(sort_sets(task.input))))


def unsorted_fingerprints(workflow: str, task: Task[InputT]) -> tuple[str, ...]:
    """Give the start of each fingerprint that the first release, which did not sort sets, may have stored."""
    # Once a model is dumped its sets are lists, so then it is the input that is put in each order.
    orders = [*set_orders(_identity(task.input), _SET_ORDERS)] or [
        _identity(each) for each in set_orders(task.input, _SET_ORDERS)
    ]
    return tuple(sorted({_digest_request(workflow, task, each)[:16] for each in orders}))


def _identity(input: object) -> object:
    if callable(identity := getattr(input, "identity", None)):
        return identity()
    if isinstance(input, BaseModel):
        return input.model_dump(mode="json", exclude_defaults=True)
    return input


def _digest_request(workflow: str, task: Task[InputT], request: object) -> str:
    plain = to_jsonable_python(request, inf_nan_mode="strings")
    return digest({"version": 1, "workflow": workflow, "input": plain, "user_context": task.user_context})


def conflict(task_id: str) -> DittoError:
    return DittoError(
        "TASK_CONFLICT",
        f"Task {task_id} was started with a different request. Repeat that request, or use a new ID.",
    )
