"""Starts tasks and follows them, over a Temporal client that has the `DittoPlugin`."""

import uuid
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator, Mapping
from contextlib import asynccontextmanager, contextmanager
from datetime import datetime, timedelta
from typing import Any, Generic, Literal, TypedDict, TypeVar, Unpack, get_type_hints, overload

from pydantic import TypeAdapter, ValidationError
from pydantic_core import to_json
from temporalio.client import (
    Client,
    WorkflowContinuedAsNewError,
    WorkflowExecution,
    WorkflowExecutionStatus,
    WorkflowFailureError,
    WorkflowHistory,
    WorkflowQueryFailedError,
    WorkflowUpdateFailedError,
)
from temporalio.common import WorkflowIDConflictPolicy, WorkflowIDReusePolicy
from temporalio.exceptions import WorkflowAlreadyStartedError
from temporalio.service import RPCError, RPCStatusCode

from ._approvals import APPROVE, DENY
from ._errors import DittoError, depth_limit
from ._firings import PATCH, PATCHES, marked, may_be_firing
from ._gates import Answer
from ._histories import fetch_histories
from ._loop import FIRST_RUN, WORKFLOW_TASK_TIMEOUT
from ._nodes import within_limit
from ._progress import PROGRESS, Progress
from ._runs import Handle, cron_result, describe, find_firing, latest_run, start_of, waits_its_turn
from ._sets import sort_sets
from ._task import Layout, Stopped, Task, check_tenant, conflict, fingerprint, task_type, workflow_id
from ._values import Value, unknown_fields

InputT = TypeVar("InputT")
OutputT = TypeVar("OutputT")

Remember = Literal["this_call", "this_tool"] | None
Status = Literal["running", "completed", "stopped", "failed", "cancelled"]

_STATUS: dict[WorkflowExecutionStatus | None, Status] = {
    WorkflowExecutionStatus.RUNNING: "running",
    WorkflowExecutionStatus.CONTINUED_AS_NEW: "running",
    WorkflowExecutionStatus.COMPLETED: "completed",
    WorkflowExecutionStatus.CANCELED: "cancelled",
}


class TaskOptions(TypedDict, total=False):
    """See `Task`. Without an `id`, the task gets a random one. An empty `id` is refused."""

    id: str | None
    model: str | None
    layout: Layout
    stop_after: str | None
    interactive: bool
    user_context: Mapping[str, str]


class TaskStopped(DittoError):
    """The task reached its `stop_after`. Running it again continues it."""

    def __init__(self, stage: str) -> None:
        super().__init__("STOPPED", f"The task stopped after {stage}. Run it again to continue.")
        self.stage = stage


class TaskInfo(Value):
    """A task's latest run, as Temporal knows it."""

    task_id: str
    workflow: str
    status: Status
    task_queue: str
    started_at: datetime
    closed_at: datetime | None


class TaskHandle(Generic[OutputT]):
    """A task's latest run. Every method raises `TASK_NOT_FOUND` if Temporal does not know the task."""

    def __init__(self, client: Client, tenant: str, id: str, output: Any = Any) -> None:
        self.id = id
        self.workflow = client.get_workflow_handle(workflow_id(tenant, id))
        """Temporal's own handle. For a firing of a Schedule or a cron, the first call of any method sets it."""
        self._client = client
        self._tenant = tenant
        self._output = output

    async def result(self) -> OutputT:
        """Wait for the end. A failure or cancellation raises `DittoError`, and `stop_after` `TaskStopped`."""
        with self._faults():
            plain = await self._plain_result()
        if (
            isinstance(plain, dict)
            and plain.keys() == Stopped.model_fields.keys()
            and plain["status"] == "stopped"
        ):
            raise TaskStopped(plain["stage"])
        extra = unknown_fields(self._output)
        output: OutputT = TypeAdapter(self._output).validate_json(to_json(plain), extra=extra)
        return output

    async def describe(self) -> TaskInfo:
        """Give the task's status. This needs no worker."""
        async with self._latest() as run:
            return await self._info(await run.describe())

    async def progress(self, timeout: float = 10) -> Progress:
        """Ask a worker where the task is."""
        async with self._latest() as run:
            progress: Progress = await run.query(
                PROGRESS, result_type=Progress, rpc_timeout=timedelta(seconds=timeout)
            )
        return progress

    async def cancel(self) -> None:
        """Request cancellation. Running effects are awaited, and nothing is undone."""
        async with self._latest() as run:
            await run.cancel()

    async def approve(
        self, approval_id: str, *, reason: str | None = None, remember: Remember = None
    ) -> None:
        """Let a waiting call run. `remember` also stores a grant."""
        async with self._latest() as run:
            await run.execute_update(APPROVE, Answer(id=approval_id, reason=reason, remember=remember))

    async def deny(self, approval_id: str, *, reason: str | None = None, remember: Remember = None) -> None:
        """Refuse a waiting call. The model reads `reason`."""
        async with self._latest() as run:
            await run.execute_update(DENY, Answer(id=approval_id, reason=reason, remember=remember))

    async def histories(self) -> list[WorkflowHistory]:
        """Fetch the history of the latest run, of the runs that it continues, and of all their children."""
        async with self._latest() as run:
            return await fetch_histories(self._client, run.id, run.run_id)

    async def _locate(self) -> Handle:
        """Point `workflow` at the latest run. Only a firing's is named by its run ID."""
        if may_be_firing(self.id):
            own = self._client.get_workflow_handle(workflow_id(self._tenant, self.id))
            if await describe(own):  # It was run again under its ID, or is no firing.
                self.workflow = own
            elif self.workflow.run_id:
                self.workflow = await latest_run(self._client, self.workflow)
            elif found := await find_firing(self._client, self._tenant, self.id):
                self.workflow = await latest_run(self._client, found)
        return self.workflow

    @asynccontextmanager
    async def _latest(self) -> AsyncIterator[Handle]:
        with self._faults():
            yield await self._locate()

    async def _plain_result(self) -> Any:
        run = await self._locate()
        while run.run_id:  # Left to itself, Temporal would follow a cron from firing to firing for ever.
            try:
                return await run.result(follow_runs=False)
            except (WorkflowContinuedAsNewError, WorkflowFailureError) as error:
                ended, run = run, await self._locate()
                if run.run_id != ended.run_id:
                    continue
                if isinstance(error, WorkflowFailureError):
                    raise
                return await cron_result(self._client, run)
        return await run.result()

    async def _stored_id(self) -> str:
        """Give the `Task.id` that the stores know. A handle may be named after a workflow ID that differs."""
        async with self._latest() as run:
            if firing := marked((await run.describe()).typed_search_attributes):
                return firing[1]
            match await self._client.data_converter.decode((await start_of(run)).input.payloads):
                case [{"id": str(id)}]:
                    return id
            return self.id

    async def _info(self, execution: WorkflowExecution) -> TaskInfo:
        status = _STATUS.get(execution.status, "failed")
        if status == "completed":
            try:
                await self.result()
            except TaskStopped:
                status = "stopped"
        return TaskInfo(
            task_id=self.id,
            workflow=execution.workflow_type,
            status=status,
            task_queue=execution.task_queue,
            started_at=execution.start_time,
            closed_at=execution.close_time,
        )

    async def _is_other_request(self, workflow: str, task: Task[Any]) -> bool:
        """Compare with the latest run's input. Temporal itself accepts any input under a running ID."""
        started = await start_of(self.workflow)
        try:
            [earlier] = await self._client.data_converter.decode(started.input.payloads, [type(task)])
            if fingerprint(started.workflow_type.name, earlier) == fingerprint(workflow, task):
                return False
        except (ValueError, DittoError):
            pass
        if (await self.describe()).status == "failed":
            try:
                await self.result()
            except DittoError as error:  # A run that was itself refused proves nothing; the claim decides.
                return error.code not in ("TASK_CONFLICT", "INVALID_INPUT")
        return True

    @contextmanager
    def _faults(self) -> Iterator[None]:
        try:
            yield
        except (WorkflowFailureError, WorkflowUpdateFailedError, ValidationError) as error:
            raise DittoError.of(error) from error
        except WorkflowQueryFailedError as error:
            raise DittoError(
                "PROGRESS_UNAVAILABLE", f"Task {self.id} cannot say where it is: {error}"
            ) from error
        except RPCError as error:
            if error.status != RPCStatusCode.NOT_FOUND:
                raise DittoError("TEMPORAL_ERROR", f"Temporal did not serve the request: {error}") from error
            if "already completed" in error.message:
                raise DittoError("TASK_ENDED", f"Task {self.id} has already ended.") from error
            raise DittoError("TASK_NOT_FOUND", f"Temporal has no task {self.id} for this tenant.") from error


class Ditto:
    """One tenant's tasks on one task queue."""

    def __init__(self, client: Client, *, task_queue: str = "ditto", tenant: str = "default") -> None:
        check_tenant(tenant)
        self.client = client
        self.task_queue = task_queue
        self.tenant = tenant

    @overload
    async def start(
        self,
        loop: Callable[[Any, Task[InputT]], Awaitable[OutputT]],
        input: InputT,
        **options: Unpack[TaskOptions],
    ) -> TaskHandle[OutputT]: ...
    @overload
    async def start(self, loop: str, input: object, **options: Unpack[TaskOptions]) -> TaskHandle[Any]: ...
    async def start(self, loop: Any, input: Any, **options: Unpack[TaskOptions]) -> TaskHandle[Any]:
        """Start a task, given a Loop's run method or workflow type.

        Under a known ID, the same request joins the running task or continues the ended one, and another
        request raises `TASK_CONFLICT`.
        """
        name, kind, output = _describe_loop(loop, input)
        if (id := options.get("id")) is None:
            id = uuid.uuid4().hex[:12]
        handle = TaskHandle[Any](self.client, self.tenant, id, output)
        with handle._faults(), depth_limit("The task's input"):
            # A set reaches the worker as a list, and stays one where the Loop's type does not say "set".
            fields = {**options, "id": id, "tenant": self.tenant, "input": sort_sets(input)}
            task = sort_sets(kind.model_validate(fields))
            within_limit(task, "The task's input")
            if (await handle._locate()).run_id:  # A firing, whose workflow ID would not collide with ours.
                if await handle._is_other_request(name, task):
                    raise conflict(id)
                if (await handle.describe()).status == "running":
                    return handle
                handle = TaskHandle[Any](self.client, self.tenant, id, output)
            try:
                await self._start(
                    name, task, WorkflowIDReusePolicy.REJECT_DUPLICATE, WorkflowIDConflictPolicy.FAIL
                )
            except WorkflowAlreadyStartedError:
                if await handle._is_other_request(name, task):
                    raise conflict(id) from None
                await self._start(
                    name, task, WorkflowIDReusePolicy.ALLOW_DUPLICATE, WorkflowIDConflictPolicy.USE_EXISTING
                )
        return handle

    @overload
    async def run(
        self,
        loop: Callable[[Any, Task[InputT]], Awaitable[OutputT]],
        input: InputT,
        **options: Unpack[TaskOptions],
    ) -> OutputT: ...
    @overload
    async def run(self, loop: str, input: object, **options: Unpack[TaskOptions]) -> Any: ...
    async def run(self, loop: Any, input: Any, **options: Unpack[TaskOptions]) -> Any:
        """Start a task and wait for its result."""
        try:
            return await (await self.start(loop, input, **options)).result()
        except TaskStopped as stopped:
            if stopped.stage == options.get("stop_after"):
                raise
        # This call joined a run that had been told to stop elsewhere.
        return await (await self.start(loop, input, **options)).result()

    def task(self, id: str) -> TaskHandle[Any]:
        """Refer to a task that was started earlier. Its result is plain JSON data."""
        return TaskHandle(self.client, self.tenant, id)

    async def tasks(self, limit: int = 100) -> AsyncIterator[TaskInfo]:
        """List the tasks that Temporal still has, running ones first and then the newest."""
        prefix = workflow_id(self.tenant, "")
        query = f"WorkflowId STARTS_WITH '{prefix}' OR {PATCHES.name} = '{PATCH}'"
        seen: set[str] = set()
        with self.task("")._faults():
            async for run in self.client.list_workflows(query):
                if len(seen) >= limit:
                    return
                firing = marked(run.typed_search_attributes)
                # SQL visibility stores match without regard to case, and take _ as a wildcard.
                name = workflow_id(*firing) if firing else run.id
                if not name.startswith(prefix) or name in seen:
                    continue
                task = self.task(name.removeprefix(prefix))
                if firing:
                    task.workflow = self.client.get_workflow_handle(run.id, run_id=run.run_id)
                elif await waits_its_turn(self.client, run):
                    continue
                seen.add(name)
                yield await (task.describe() if firing else task._info(run))

    async def _start(
        self, name: str, task: Task[Any], reuse: WorkflowIDReusePolicy, running: WorkflowIDConflictPolicy
    ) -> None:
        # No eager start: it would give the task to a worker on this client, whichever build is the current one.
        await self.client.start_workflow(
            name,
            task,
            id=workflow_id(task.tenant, task.id),
            task_queue=self.task_queue,
            task_timeout=WORKFLOW_TASK_TIMEOUT,
            id_reuse_policy=reuse,
            id_conflict_policy=running,
            memo={FIRST_RUN: True} if reuse == WorkflowIDReusePolicy.REJECT_DUPLICATE else None,
        )


def _describe_loop(loop: Any, input: object) -> tuple[str, type[Task[Any]], Any]:
    """Return a Loop's workflow type, the type of its task and the type of its result."""
    if isinstance(loop, str):
        generic: Any = Task
        return loop, generic[type(input)], Any
    definition = getattr(loop, "__temporal_workflow_definition", None)
    kind = task_type(loop) if definition and not isinstance(loop, type) else None
    if definition is None or kind is None:
        raise TypeError(
            f"{loop!r} is not the run method of a workflow that takes a Task, such as MyLoop.run."
        )
    return definition.name, kind, get_type_hints(loop).get("return", Any)
