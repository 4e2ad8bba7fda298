"""Two Graphs in one child workflow, which spares the staged layout a child where the second is foreseeable.

The Loop still runs each under its own key, and gets the second's result from the child that is already there. If the
second is slow, asks or fails, the child first signals the first's result, and then ends as the second alone would.
"""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from typing import Any, Generic, NamedTuple, TypeVar

from temporalio import exceptions, workflow

from ._approvals import ForwardedApprovals
from ._definitions import define_workflow
from ._gates import Approval, Resolution
from ._graph import Graph, GraphCall, GraphResult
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
        self.name, self._first, self._second, self._follow = name, first, second, follow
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

        scope = call.scope.model_copy(update={"key": call.second_key})
        second = asyncio.create_task(
            self._second._run_in_child(GraphCall(scope=scope, input=self._second._encode(input)), ask)
        )
        try:
            await workflow.wait([second], timeout=_QUICK_SECONDS)
            if reporting is None and second.done() and not (second.cancelled() or second.exception()):
                return first | {"second": second.result()}
            await report()
        except asyncio.CancelledError:
            second.cancel()
            await report()
        return await second


class Sequel(NamedTuple):
    """A plan's promise that it runs the pair's second Graph next, under `key`, whenever `follow` gives an input."""

    pair: GraphPair[Any, Any]
    key: str
    hint: Any


async def _tell_parent(result: Any) -> None:
    info = workflow.info()
    if info.parent is not None:
        with suppress(exceptions.FailureError):  # The Loop has ended, and Temporal cancels this child.
            await workflow.get_external_workflow_handle(info.parent.workflow_id).signal(
                FIRST_DONE, {"workflow_id": info.workflow_id, "result": result}
            )
