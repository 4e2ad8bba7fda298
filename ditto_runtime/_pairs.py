"""Two Graphs in one child workflow, which spares the staged layout a child where the second is foreseeable.

The Loop still runs each under its own key, and gets the second's result from the child that is already there. If the
second is slow, asks or fails, the child signals the first's result ahead. If the Loop's run has been cancelled,
terminated or reset by then, the child leaves the second undone, for the Loop to run if it still wants to.
"""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from typing import Any, Generic, NamedTuple, TypeVar

from temporalio import exceptions, workflow

from ._approvals import ForwardedApprovals
from ._definitions import define_workflow
from ._errors import DittoError
from ._gates import Approval, Resolution
from ._graph import Graph, GraphCall, GraphResult
from ._nodes import Wanted
from ._values import Envelope

OutputT = TypeVar("OutputT")
InputT = TypeVar("InputT")

FIRST_DONE = "ditto.first_done"
_QUICK_SECONDS = 0.5


class PairCall(GraphCall):
    """The argument of a pair's workflow. Its scope and input are the first Graph's."""

    second_key: str
    hint: Any = None


class PairResult(GraphResult):
    second: GraphResult | None = None


class FirstDone(Envelope):
    workflow_id: str
    result: GraphResult


class GraphPair(Generic[OutputT, InputT]):
    """`follow` makes the second's input from the first's output and the Loop's hint, or gives None to stop there."""

    def __init__(
        self,
        name: str,
        first: Graph[Any, OutputT],
        second: Graph[InputT, Any],
        follow: Callable[[OutputT, Any], InputT | None],
    ) -> None:
        self.name, self._first, self.second, self._follow = name, first, second, follow
        define_workflow(name, self._run_as_workflow, follow.__globals__)

    async def _run_as_workflow(self, call: PairCall) -> Any:
        approvals = ForwardedApprovals(call.scope.claim.revision)
        first = await self._first._run_in_child(call, approvals.ask)
        if (input := self._follow(self._first._decode(first["output"]), call.hint)) is None:
            return first
        reporting: asyncio.Task[None] | None = None

        async def report() -> None:
            nonlocal reporting
            reporting = reporting or asyncio.create_task(_tell_parent(first))
            await asyncio.shield(reporting)

        async def ask(approval: Approval) -> Resolution:
            await report()
            return await approvals.ask(approval)

        async def run_second(input: InputT) -> dict[str, Any]:
            scope = call.scope.model_copy(update={"key": call.second_key})
            own = GraphCall(scope=scope, input=self.second._encode(input))
            try:
                return first | {"second": await self.second._run_in_child(own, ask, _parent_run())}
            except DittoError as error:
                if error.code != "NOT_SENT":
                    raise
                return first

        both = asyncio.create_task(run_second(input))
        try:
            await workflow.wait([both], timeout=_QUICK_SECONDS)
            if not both.done() or both.cancelled() or both.exception():
                await report()
        except asyncio.CancelledError:
            both.cancel()
            await report()
        return await both


class Sequel(NamedTuple):
    """A plan's promise that it runs the pair's second Graph next, under `key`, whenever `follow` gives an input."""

    pair: GraphPair[Any, Any]
    key: str
    hint: Any


def _parent_run() -> Wanted | None:
    info = workflow.info()
    at, parent = info.workflow_start_time.timestamp(), info.parent
    return Wanted(at=at, workflow_id=parent.workflow_id, run_id=parent.run_id) if parent else None


async def _tell_parent(result: Any) -> None:
    info = workflow.info()
    if info.parent is not None:
        with suppress(exceptions.FailureError):  # The Loop has ended, and Temporal cancels this child.
            await workflow.get_external_workflow_handle(info.parent.workflow_id).signal(
                FIRST_DONE, {"workflow_id": info.workflow_id, "result": result}
            )
