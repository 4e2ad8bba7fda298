"""Runs a Graph's nodes as activities, in whichever workflow holds the Graph."""

import asyncio
import re
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import timedelta
from typing import Any

from pydantic import Field, ValidationError
from temporalio import exceptions, workflow
from temporalio.common import RetryPolicy

from ._errors import DittoError, explain_invalid
from ._gates import Approval, Resolution
from ._nodes import (
    CHANGES,
    HAND_ON,
    SAMPLE,
    Node,
    RequestT,
    ResultT,
    Step,
    ToolRequest,
    Wanted,
    key_digest,
    payload_size,
)
from ._pacing import Pacer
from ._policy import NodePolicy
from ._ref import Ref, Values
from ._task import Cap, Claim, Layout, Parent, Spent
from ._values import Envelope

HEARTBEAT_TIMEOUT = timedelta(seconds=6)
"""How long a dead worker can hold an activity. Model calls and tools have their own time limits."""
SHUTDOWN_GRACE = timedelta(seconds=30)
"""A worker that has this very object was given no drain time, and lets started effects outlast it."""
_LOCAL_TIMEOUT = timedelta(minutes=2)
_LOCAL_RETRIES = RetryPolicy(timedelta(seconds=0.25), 2, timedelta(seconds=5), maximum_attempts=7)
_ACTIVITY_TIMEOUT = timedelta(hours=25)
# A failing activity sets its own next delay, and says when to stop. This is for attempts that vanish.
_RETRIES = RetryPolicy(timedelta(seconds=0.25), 2, timedelta(seconds=2))
_SUMMARY_BYTES = 200


class Scope(Envelope):
    """What a Graph knows of the task that runs it."""

    tenant: str
    task: str
    key: str
    claim: Claim
    layout: Layout = "staged"
    model: str | None = None
    interactive: bool = True
    user_context: dict[str, str] = Field(default_factory=dict)
    generation: int = 0
    revises: str | None = None
    revised_tasks: tuple[str, ...] = ()
    parent: Parent | None = None
    caps: tuple[Cap, ...] = ()


@dataclass
class Executor:
    """One run of one Graph."""

    graph: str
    scope: Scope
    ask: Callable[[Approval], Awaitable[Resolution]]
    pacer: Pacer
    wanted: Wanted | None = None
    """Set for a pair's second Graph, which the Loop has not asked for yet. Its first call checks on the Loop's run."""
    policies: Mapping[str, NodePolicy] = field(default_factory=dict)
    spent: Spent = Spent()  # noqa: RUF009 - frozen
    had_effect: bool = False
    outcomes: dict[str, str] = field(default_factory=dict)
    """For the search attributes: each receipt's key, with its tool if it is unknown, and else with ""."""

    def __post_init__(self) -> None:
        self.is_paired = self.wanted is not None

    async def call(
        self, node: Node[RequestT, ResultT], id: str, request: RequestT, *, queue: str = ""
    ) -> ResultT:
        """Run one activity. `queue` names a kind of work that the operator may have routed elsewhere."""
        scope, answer = self.scope, None
        origin = scope.claim.origin
        if origin and origin.overrides_model and origin.root == scope.task and node.name == SAMPLE.name:
            request = request.model_copy(update={"model": scope.model}) if scope.model else request
        may_ask = origin is not None and node in CHANGES
        if may_ask and not scope.interactive:
            answer = Resolution(id="", verdict="ask_unresolved")
        while True:
            match await self._schedule(node, id, request, queue, answer):
                case {"approval": dict(approval)} if may_ask:
                    # An activity that finishes before it hears of a cancellation swallows it.
                    if workflow.cancellation_reason() is not None:
                        raise asyncio.CancelledError
                    answer = await self.ask(Approval.model_validate(approval))
                    if answer.withdrawn:
                        raise DittoError(
                            "WITHDRAWN", f"The ask for {node.name} was withdrawn. It was not sent."
                        )
                case result:
                    return node.result.validate_python(result, extra="ignore")

    async def _schedule(
        self, node: Node[RequestT, Any], id: str, request: RequestT, queue: str, answer: Resolution | None
    ) -> Any:
        claim, name = self.scope.claim, f"{self.graph}/{id}"
        argument: dict[str, Any] = {
            "step": self._step(node, id, answer),
            "request": request.model_dump(mode="json", exclude_unset=True),
        }
        size = payload_size(argument, f"The input of {name}")
        options: dict[str, Any] = {
            "activity_id": self._activity_id(id, request) if claim.revision >= 2 else None,
            "summary": summary(name),
            "cancellation_type": workflow.ActivityCancellationType.WAIT_CANCELLATION_COMPLETED,
        }
        is_tool = isinstance(request, ToolRequest)
        if node.local and self.scope.layout == "inline" and (claim.revision < 2 or self.pacer.admits_local()):
            try:
                with self.pacer.running_local() as since:
                    return await workflow.execute_local_activity(
                        node.name,
                        argument | {"wanted": _own_run(since).model_dump()} if is_tool else argument,
                        # A tool has its own time limit.
                        start_to_close_timeout=_ACTIVITY_TIMEOUT if is_tool else _LOCAL_TIMEOUT,
                        retry_policy=_LOCAL_RETRIES,
                        **options,
                    )
            except exceptions.FailureError as error:
                # A local activity retries on its own worker, and holds up the whole workflow while it does.
                if (state := detail(error, HAND_ON)) is None:
                    raise unwrap(error) from None
                # An activity that finishes before it hears of a cancellation swallows it.
                if is_tool and claim.revision >= 4 and (own := asyncio.current_task()) and own.cancelling():
                    raise asyncio.CancelledError from None
                argument = argument | {"state": state}
        if is_tool and (wanted := self._take_wanted()):
            argument = argument | {"wanted": wanted.model_dump()}
        async with self.pacer.sending(size, claim.revision):
            try:
                return await workflow.execute_activity(
                    node.name,
                    argument,
                    task_queue=claim.queues.get(queue),
                    start_to_close_timeout=_ACTIVITY_TIMEOUT,
                    heartbeat_timeout=HEARTBEAT_TIMEOUT,
                    retry_policy=_RETRIES,
                    **options,
                )
            except exceptions.ActivityError as error:
                raise unwrap(error) from None

    def _take_wanted(self) -> Wanted | None:
        """While local activities hold a workflow up, it hears of no cancellation."""
        wanted, self.wanted, since = self.wanted, None, self.pacer.local_since
        return wanted or (None if since is None else _own_run(since))

    def _step(self, node: Node[Any, Any], id: str, answer: Resolution | None) -> dict[str, Any]:
        scope = self.scope
        return Step(
            tenant=scope.tenant,
            task=scope.task,
            key=scope.key,
            node=id,
            store=scope.claim.store,
            revision=scope.claim.revision,
            generation=scope.generation,
            revises=scope.revises,
            revised_tasks=scope.revised_tasks,
            parent=scope.parent,
            caps=scope.caps if node.name == SAMPLE.name else (),
            policy=self.policies.get(id, _NO_POLICY),
            origin=scope.claim.origin,
            answer=answer,
        ).model_dump(mode="json", exclude_defaults=True)

    def _activity_id(self, id: str, request: object) -> str:
        """Replay compares this and no argument, so it is what keeps a result from going to another node."""
        tool = (
            re.sub(r"[^\w-]", "_", request.call.name[:64], flags=re.A)
            if isinstance(request, ToolRequest)
            else ""
        )
        return "/".join(filter(None, (key_digest(self.scope.key), id, tool)))


_NO_POLICY = NodePolicy()


def _own_run(at: float) -> Wanted:
    info = workflow.info()
    return Wanted(at=at, workflow_id=info.workflow_id, run_id=info.run_id)


@dataclass(frozen=True)
class PlannedNode:
    """A node as the builder left it."""

    id: str
    local: bool
    input: Ref[Any]
    run: Callable[[Executor, Any], Awaitable[Any]]


def summary(text: str) -> str:
    """Temporal refuses a command with a long summary, which would block the workflow."""
    return text.encode()[:_SUMMARY_BYTES].decode(errors="ignore")


def unwrap(error: exceptions.FailureError) -> BaseException:
    """Give what to raise for a failed activity or child, so that a plan sees the same in both layouts."""
    if exceptions.is_cancelled_exception(error) or detail(error, "cancelled"):
        return asyncio.CancelledError()
    return DittoError.of(error)


def detail(error: exceptions.FailureError, name: str) -> Any:
    """Read what the engine has attached to the failure of an activity or a child."""
    failure = error if isinstance(error, exceptions.ApplicationError) else error.__cause__
    match getattr(failure, "details", ()):
        case [dict(attached)]:
            return attached.get(name)
    return None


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
