"""Runs a Graph's nodes as activities, in whichever workflow holds the Graph."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from datetime import timedelta
from typing import Any

from pydantic import Field, ValidationError
from temporalio import exceptions, workflow

from ._errors import DittoError, explain_invalid
from ._gates import Approval, Resolution
from ._nodes import MODEL_RETRIES, SAMPLE, STORE_RETRIES, Node, RequestT, ResultT, Step, within_limit
from ._ref import Ref, Values
from ._task import Claim, Layout, Spent
from ._values import Value

HEARTBEAT_TIMEOUT = timedelta(seconds=6)
"""How long a dead worker can hold an activity. Model calls and tools have their own time limits."""
_STORE_TIMEOUT = timedelta(minutes=2)
_ACTIVITY_TIMEOUT = timedelta(hours=24)


class Scope(Value):
    """What a Graph knows of the task that runs it."""

    tenant: str
    task: str
    key: str
    claim: Claim
    layout: Layout = "staged"
    model: str | None = None
    interactive: bool = True
    user_context: dict[str, str] = Field(default_factory=dict)


@dataclass
class Executor:
    """One run of one Graph."""

    graph: str
    scope: Scope
    ask: Callable[[Approval], Awaitable[Resolution]]
    spent: Spent = Spent()  # noqa: RUF009 - frozen

    async def call(
        self, node: Node[RequestT, ResultT], id: str, request: RequestT, *, queue: str = ""
    ) -> ResultT:
        """Run one activity. `queue` names a kind of work that the operator may have routed elsewhere."""
        scope = self.scope
        step = Step(tenant=scope.tenant, task=scope.task, key=scope.key, node=id, store=scope.claim.store)
        summary = f"{self.graph}/{id}"
        argument = {"step": step, "request": request.model_dump(mode="json", exclude_unset=True)}
        within_limit(argument, f"The input of {summary}")
        pending: Awaitable[Any]
        if node.local and scope.layout == "inline":
            pending = workflow.execute_local_activity(
                node.name,
                argument,
                summary=summary,
                start_to_close_timeout=_STORE_TIMEOUT,
                retry_policy=STORE_RETRIES,
                cancellation_type=workflow.ActivityCancellationType.WAIT_CANCELLATION_COMPLETED,
            )
        else:
            pending = workflow.execute_activity(
                node.name,
                argument,
                summary=summary,
                task_queue=scope.claim.queues.get(queue),
                start_to_close_timeout=_STORE_TIMEOUT if node.local else _ACTIVITY_TIMEOUT,
                heartbeat_timeout=HEARTBEAT_TIMEOUT,
                retry_policy=MODEL_RETRIES if node.name == SAMPLE.name else STORE_RETRIES,
                cancellation_type=workflow.ActivityCancellationType.WAIT_CANCELLATION_COMPLETED,
            )
        return node.result.validate_python(await unwrapped(pending))


@dataclass(frozen=True)
class PlannedNode:
    """A node as the builder left it."""

    id: str
    local: bool
    input: Ref[Any]
    run: Callable[[Executor, Any], Awaitable[Any]]


async def unwrapped(pending: Awaitable[ResultT]) -> ResultT:
    """Await an activity or a child, so that a plan sees the same exceptions in both layouts."""
    try:
        return await pending
    except (exceptions.ActivityError, exceptions.ChildWorkflowError) as error:
        if exceptions.is_cancelled_exception(error):
            raise asyncio.CancelledError from None
        raise DittoError.of(error) from None


def as_fault(error: Exception, where: str) -> DittoError:
    """Turn a bug in workflow code into a failure. Left alone, it would block the workflow for good."""
    if isinstance(error, exceptions.FailureError):
        return DittoError.of(error)
    if isinstance(error, ValidationError):
        fault = DittoError("INVALID_INPUT", f"In {where}: {explain_invalid(error)}")
    else:
        fault = DittoError("PLAN_ERROR", f"In {where}: {type(error).__name__}: {error}")
    fault.__cause__ = error
    return fault


async def run_nodes(
    nodes: Sequence[PlannedNode], values: Values, executor: Executor, concurrency: int
) -> None:
    """Run each node once its inputs are ready. After an error nothing starts, and running nodes finish."""

    async def run(node: PlannedNode) -> None:
        try:
            values[node.id] = await node.run(executor, node.input._read(values))
        except Exception as error:
            raise as_fault(error, f"{executor.graph}/{node.id}")  # noqa: B904 - as_fault keeps the cause

    waiting = list(nodes)
    running: dict[asyncio.Task[None], PlannedNode] = {}
    first_error: BaseException | None = None
    while True:
        if first_error is None:
            ready = [node for node in waiting if all(need in values for need in node.input._needs)]
            for node in ready[: concurrency - len(running)]:
                waiting.remove(node)
                running[asyncio.create_task(run(node))] = node
        if not running:
            break
        # Local activities finish in an order that replay does not keep, so they are awaited as one batch.
        local = [task for task, node in running.items() if node.local and executor.scope.layout == "inline"]
        try:
            await workflow.wait(
                local or list(running),
                return_when=asyncio.ALL_COMPLETED if local else asyncio.FIRST_COMPLETED,
            )
        except asyncio.CancelledError as cancelled:
            first_error = cancelled
            for task in running:
                task.cancel()
        for task in [task for task in running if task.done()]:
            del running[task]
            error = asyncio.CancelledError() if task.cancelled() else task.exception()
            first_error = first_error or error
    if first_error is not None:
        raise first_error
