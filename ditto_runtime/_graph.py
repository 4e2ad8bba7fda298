"""`@graph`: a flat set of nodes that is also a Temporal workflow."""

import asyncio
from collections.abc import Awaitable, Callable
from functools import cached_property
from typing import Any, Generic, TypeVar, get_args, get_origin, get_type_hints

from pydantic import Field, TypeAdapter, ValidationError
from pydantic_core import to_json

from ._approvals import ForwardedApprovals
from ._builder import INPUT, Builder
from ._definitions import define_workflow
from ._errors import DittoError
from ._execution import Executor, Scope, as_fault, run_nodes
from ._gates import Approval, Resolution
from ._nodes import Wanted, within_limit
from ._pacing import Pacer
from ._plan import Plan
from ._ref import Ref, Values
from ._revisions import require_revision
from ._task import Spent
from ._values import Envelope

InputT = TypeVar("InputT")
OutputT = TypeVar("OutputT")
T = TypeVar("T")


class GraphCall(Envelope):
    """The argument of a Graph's workflow."""

    scope: Scope
    input: Any = None


class GraphResult(Envelope):
    """The result of a Graph's workflow."""

    output: Any = None
    spent: Spent = Spent()
    had_effect: bool = False
    outcomes: dict[str, str] = Field(default_factory=dict)


class Graph(Generic[InputT, OutputT]):
    """What `@graph` makes. A Loop runs it."""

    def __init__(self, name: str, build: Callable[[Builder[InputT]], Ref[OutputT]], concurrency: int) -> None:
        if concurrency < 1:
            raise ValueError(f"Graph {name}: concurrency must be at least 1.")
        if "<locals>" in build.__qualname__:
            raise TypeError(f"Graph {name} must be defined at the top level of a module.")
        self.name = name
        self._build = build
        self._concurrency = concurrency
        # Beside `build`, so that the sandbox makes the class anew when it imports that module again.
        self._workflow: type = define_workflow(name, self._run_as_workflow, build.__globals__)

    @property
    def nodes(self) -> tuple[str, ...]:
        """The IDs of its nodes, in the order in which they were declared."""
        return tuple(node.id for node in self._plan[0].nodes)

    @cached_property
    def _plan(self) -> tuple[Plan, Ref[OutputT]]:
        builder = Builder[InputT]()
        output = self._build(builder)
        if not isinstance(output, Ref):
            raise TypeError(f"Graph {self.name} must return a Ref.")
        return builder._plan, output

    @cached_property
    def _types(self) -> tuple[TypeAdapter[InputT], TypeAdapter[OutputT]]:
        hints = list(get_type_hints(self._build, include_extras=True).values())
        if [get_origin(hint) for hint in hints] != [Builder, Ref]:
            raise TypeError(f"Graph {self.name} needs the annotations (g: Builder[Input]) -> Ref[Output].")
        return TypeAdapter(get_args(hints[0])[0]), TypeAdapter(get_args(hints[1])[0])

    async def _run_as_workflow(self, call: GraphCall) -> Any:
        return await self._run_in_child(call, ForwardedApprovals(call.scope.claim.revision).ask)

    async def _run_in_child(
        self, call: GraphCall, ask: Callable[[Approval], Awaitable[Resolution]], wanted: Wanted | None = None
    ) -> dict[str, Any]:
        revision = call.scope.claim.revision
        require_revision(revision)
        executor = Executor(self.name, call.scope, ask, Pacer(), wanted)
        try:
            result = {"output": await self._execute(call.input, executor)}
        except DittoError as error:
            details: dict[str, Any] = {"outcomes": executor.outcomes} if executor.outcomes else {}
            if executor.spent.model_calls:
                details["spent"] = executor.spent.model_dump()
            if not details:
                raise
            raise error._with_details(**details) from error.__cause__
        except asyncio.CancelledError:
            if revision < 2 or not executor.spent.model_calls:
                raise
            # A cancelled workflow can tell its parent nothing.
            cancelled = DittoError("CANCELLED", f"{self.name} was cancelled.")
            raise cancelled._with_details(spent=executor.spent.model_dump(), cancelled=True) from None
        tally = GraphResult(spent=executor.spent, had_effect=executor.had_effect, outcomes=executor.outcomes)
        return result | tally.model_dump(exclude_defaults=True)

    async def _execute(self, input: Any, executor: Executor) -> Any:
        """Take the input as JSON data and give the output as JSON data, so that both layouts agree."""
        try:
            plan, output = self._plan
            executor.policies = plan.policies
            values: Values = {INPUT: _parse(self._types[0], input)}
            await run_nodes(plan.nodes, values, executor, self._concurrency)
            return within_limit(_plain(self._types[1], output._read(values)), f"The output of {self.name}")
        except DittoError:
            raise
        except Exception as error:
            raise as_fault(error, self.name)  # noqa: B904 - as_fault keeps the cause

    def _encode(self, input: InputT) -> Any:
        return within_limit(_plain(self._types[0], input), f"The input of {self.name}")

    def _decode(self, output: Any) -> OutputT:
        try:
            return _parse(self._types[1], output)
        except ValidationError as error:
            raise as_fault(error, f"the output of {self.name}")  # noqa: B904 - as_fault keeps the cause


def graph(
    name: str, *, concurrency: int = 8
) -> Callable[[Callable[[Builder[InputT]], Ref[OutputT]]], Graph[InputT, OutputT]]:
    """Make a Graph from a module-level function that declares its nodes and returns its output.

    `name` is its workflow type, which histories store. At most `concurrency` nodes run at once.
    """
    if not isinstance(name, str):
        raise TypeError('A Graph needs a name, as in @graph("refund.settle").')
    return lambda build: Graph(name, build, concurrency)


def _plain(adapter: TypeAdapter[T], value: T) -> Any:
    return adapter.dump_python(value, mode="json", by_alias=True, round_trip=True, warnings=False)


def _parse(adapter: TypeAdapter[T], plain: Any) -> T:
    return adapter.validate_json(to_json(plain))
