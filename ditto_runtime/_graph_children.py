"""The staged layout's side of a Loop: it runs Graphs as child workflows."""

import asyncio
from collections.abc import Callable, Mapping
from contextlib import suppress
from datetime import timedelta
from typing import Any

from pydantic_core import to_json
from temporalio import exceptions, workflow

from ._approvals import Approvals
from ._execution import Scope, detail, summary, unwrap
from ._graph import GraphCall, GraphResult
from ._nodes import key_digest
from ._pacing import Pacer
from ._pairs import FIRST_DONE, FirstDone, PairCall, PairResult, Sequel
from ._task import Spent

WORKFLOW_TASK_TIMEOUT = timedelta(seconds=7)
"""How long a dead worker can hold a workflow task."""


class GraphChildren:
    """`account` hears what each Graph has spent and the outcomes of its effects, however it ends."""

    def __init__(
        self, approvals: Approvals, pacer: Pacer, account: Callable[[Spent, Mapping[str, str]], None]
    ) -> None:
        self._approvals, self._pacer, self._account = approvals, pacer, account
        self._pairs: dict[str, tuple[str, asyncio.Future[GraphResult]]] = {}
        """By a child's ID, the key of its second Graph and the place for its first one's signal."""
        self._begun: dict[str, asyncio.Task[PairResult]] = {}
        """By key, the second Graphs that have begun before the plan has come to them."""

    def has_begun(self, key: str) -> bool:
        return key in self._begun

    async def run(self, graph: str, call: GraphCall, sequel: Sequel | None) -> GraphResult:
        if (begun := self._begun.pop(call.scope.key, None)) and (second := (await begun).second):
            return second
        id = _child_id(call.scope)
        return await (self._pair(id, call, sequel) if sequel else self._child(id, graph, call))

    async def _pair(self, id: str, call: GraphCall, sequel: Sequel) -> GraphResult:
        workflow.set_signal_handler(FIRST_DONE, self._on_first_done)
        first = asyncio.Future[GraphResult]()
        self._pairs[id] = (sequel.key, first)
        both = PairCall(scope=call.scope, input=call.input, second_key=sequel.key, hint=sequel.hint)
        child = asyncio.create_task(self._child(id, sequel.pair.name, both))
        either: list[asyncio.Future[Any]] = [child, first]
        try:
            await workflow.wait(either, return_when=asyncio.FIRST_COMPLETED)
        except asyncio.CancelledError:  # The Loop raises it again, once it has heard what was done.
            child.cancel()
            await workflow.wait([child])
        finally:
            del self._pairs[id]
        if first.done() or child.result().second:
            self._begun[sequel.key] = child
        result = first.result() if first.done() else child.result()
        self._account(result.spent, result.outcomes)
        return result

    def _on_first_done(self, *args: Any) -> None:
        with suppress(ValueError, KeyError):  # A child that a reset has left behind is not among the pairs.
            [done] = map(FirstDone.model_validate, args)
            key, first = self._pairs[done.workflow_id]
            if not first.done():
                first.set_result(done.result)
                self._approvals.open(done.workflow_id, key)

    async def _child(self, id: str, type: str, call: GraphCall) -> PairResult:
        argument = call.model_dump(mode="json", exclude_defaults=True)
        self._approvals.open(id, call.scope.key)
        try:
            async with self._pacer.sending(len(to_json(argument)), call.scope.claim.revision):
                result: PairResult = await workflow.execute_child_workflow(
                    type,
                    argument,
                    id=id,
                    static_summary=summary(call.scope.key),
                    result_type=PairResult,
                    task_timeout=WORKFLOW_TASK_TIMEOUT,
                    parent_close_policy=workflow.ParentClosePolicy.REQUEST_CANCEL,
                )
        except exceptions.ChildWorkflowError as error:
            self._account(Spent.model_validate(detail(error, "spent") or {}), detail(error, "outcomes") or {})
            raise unwrap(error) from None
        finally:
            self._approvals.close(id)
        if own := result.second if isinstance(call, PairCall) else result:
            self._account(own.spent, own.outcomes)
        return result


def _child_id(scope: Scope) -> str:
    # The random part keeps a reset or a re-run clear of a child that is still winding down.
    start, end = f"ditto-graph/{scope.tenant}/{scope.task}/", f"/{workflow.uuid4().hex[:8]}"
    # Temporal refuses an ID of over 1,000 bytes, and on SQL one of over 255 characters.
    room = (255 if scope.claim.revision >= 2 else 1000) - len(start + end)
    key = scope.key
    if len(key.encode()) > room:
        key = f"{key.encode()[: room - 13].decode(errors='ignore')}~{key_digest(key)}"
    return start + key + end
