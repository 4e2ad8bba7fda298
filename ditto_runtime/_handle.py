"""Follows one task, and talks to its workflow."""

from collections.abc import AsyncGenerator, AsyncIterator, Iterator, Mapping
from contextlib import asynccontextmanager, contextmanager
from datetime import datetime, timedelta
from importlib import import_module
from typing import Any, Generic, Literal, Protocol, TypeVar

from pydantic import ValidationError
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
from temporalio.service import RPCError, RPCStatusCode

from ._approvals import APPROVE, DENY
from ._errors import DittoError
from ._events import Event
from ._firings import marked, may_be_firing
from ._gates import Answer, Approval
from ._histories import fetch_histories
from ._memory import MemoryStore
from ._open_asks import open_asks
from ._progress import PROGRESS, Progress
from ._reruns import Request, request_of, start_again
from ._retries import Wait
from ._runs import Handle, describe, ended_result, failure_code, find_firing, latest_run, start_of
from ._task import Stopped, Task, fingerprint, workflow_id
from ._transcript import Transcript
from ._values import Value, adapter_for, unknown_fields

OutputT = TypeVar("OutputT")

Remember = Literal["this_call", "this_tool"] | None
Status = Literal["running", "completed", "stopped", "failed", "cancelled"]

_STATUS: dict[WorkflowExecutionStatus | None, Status] = {
    WorkflowExecutionStatus.RUNNING: "running",
    WorkflowExecutionStatus.CONTINUED_AS_NEW: "running",
    WorkflowExecutionStatus.COMPLETED: "completed",
    WorkflowExecutionStatus.CANCELED: "cancelled",
}


class TaskStopped(DittoError):
    """The task reached its `stop_after`. Running it again continues it."""

    def __init__(self, stage: str) -> None:
        super().__init__("STOPPED", f"The task stopped after {stage}. Run it again to continue.")
        self.stage = stage


def _is_stopped(result: object) -> bool:
    fields = Stopped.model_fields.keys()
    return isinstance(result, dict) and result.keys() == fields and result["status"] == "stopped"


class TaskInfo(Value):
    """A task's latest run, as Temporal knows it."""

    task_id: str
    workflow: str
    status: Status
    task_queue: str
    started_at: datetime
    closed_at: datetime | None
    error_code: str | None = None
    """Set if it has failed."""


class SharedStores(Protocol):
    """A `ditto_activities.Stores`, which this package cannot name."""

    id: str
    memory: MemoryStore


class TaskHandle(Generic[OutputT]):
    """A task's latest run. Every method raises `TASK_NOT_FOUND` if Temporal does not know the task."""

    def __init__(
        self, client: Client, tenant: str, id: str, output: Any = Any, stores: SharedStores | None = None
    ) -> None:
        self.id = id
        self.workflow = client.get_workflow_handle(workflow_id(tenant, id))
        """Temporal's own handle. For a firing of a Schedule or a cron, the first call of any method sets it."""
        self._client = client
        self._tenant = tenant
        self._output = output
        self._stores = stores

    async def result(self) -> OutputT:
        """Wait for the end. A failure or cancellation raises `DittoError`, and `stop_after` `TaskStopped`."""
        with self._faults():
            plain = await self._plain_result()
        if _is_stopped(plain):
            raise TaskStopped(plain["stage"])
        extra = unknown_fields(self._output)
        output: OutputT = adapter_for(self._output).validate_json(to_json(plain), extra=extra)
        return output

    def events(self, cursor: str | None = None, *, follow: bool = True) -> AsyncGenerator[Event, None]:
        """Yield the task's events from its start, or after an event's `cursor`, up to an `EndEvent`.

        Without `follow`, yield only what has happened so far, and no `EndEvent`. This reads the workers' Redis and
        stores: those that `Ditto` was given, or else those that the settings name.
        """
        # Loaded by name, since workflows import this package and it must bring no I/O library.
        read = import_module("ditto_activities._internal").read_events
        events: AsyncGenerator[Event, None] = read(self, cursor, follow)
        return events

    async def transcript(self, *, requests: bool = True) -> Transcript:
        """Give every model call and tool call so far, those of child tasks too. This needs no worker.

        It reads the stores, as `events` does. Each request holds the whole conversation, so leave `requests` out
        where you do not need them.
        """
        read = import_module("ditto_activities._internal").transcript_of
        transcript: Transcript = await read(self, requests)
        return transcript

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

    async def approvals(self) -> list[Approval]:
        """Give the asks that wait, those of child tasks too. This reads history, so it needs no worker."""
        async with self._latest() as run:
            if (await run.describe()).close_time is not None:
                return []
            return await open_asks((await run.fetch_history()).events, self._client.data_converter)

    async def waiting_for(self) -> list[Wait]:
        """Give the outages that the task waits out, and the queues and builds that nobody serves."""
        async with self._latest() as run:
            find = import_module("ditto_activities._internal").find_waits
            waits: list[Wait] = await find(self._client, run.id)
        return waits

    async def retry(self, *, model: str | None = None, task_queue: str | None = None) -> None:
        """Run an ended task again, from the request in its history. It continues from its saved replies and receipts.

        It runs to its end, whatever `stop_after` it had. A running task or a child task raises `INVALID_INPUT`.
        """
        request = await self._request()
        with self._faults():
            self.workflow = await start_again(self._client, request, model, task_queue)

    async def cancel(self) -> None:
        """Request cancellation. Running effects are awaited, and only those of an `undoable` scope are undone."""
        async with self._latest() as run:
            await run.cancel()

    async def approve(
        self,
        approval_id: str,
        *,
        reason: str | None = None,
        remember: Remember = None,
        by: str | None = None,
        arguments: Mapping[str, Any] | None = None,
    ) -> None:
        """Let a waiting call run. Its receipt keeps `by` and `reason`, and `remember` also stores a grant.

        `arguments` replace all of the call's own, and are validated and gated again. If they are invalid, the call
        asks again, with `refused_edit` set.
        """
        await self._answer(
            APPROVE, id=approval_id, reason=reason, remember=remember, by=by, arguments=arguments
        )

    async def deny(
        self, approval_id: str, *, reason: str | None = None, remember: Remember = None, by: str | None = None
    ) -> None:
        """Refuse a waiting call. The model reads `reason`. With `by`, a receipt records the denial."""
        await self._answer(DENY, id=approval_id, reason=reason, remember=remember, by=by)

    async def signal(self, name: str, *args: Any) -> None:
        """Send a signal to the Loop's workflow. This returns once Temporal has it, and needs no worker."""
        async with self._latest() as run:
            await run.signal(name, args=args)

    async def query(self, name: str, *args: Any, result_type: Any = None, timeout: float = 10) -> Any:
        """Ask a worker a query of the Loop's workflow. Without `result_type` the answer is plain JSON data."""
        async with self._latest() as run:
            try:
                return await run.query(
                    name, args=args, result_type=result_type, rpc_timeout=timedelta(seconds=timeout)
                )
            except WorkflowQueryFailedError as error:
                raise DittoError("QUERY_FAILED", f"Task {self.id} did not answer {name}: {error}") from error

    async def update(self, name: str, *args: Any, result_type: Any = None, id: str | None = None) -> Any:
        """Send an update and wait for its result. A refusal raises `DittoError`. Temporal takes each `id` once."""
        async with self._latest() as run:
            return await run.execute_update(name, args=args, result_type=result_type, id=id)

    async def histories(self) -> list[WorkflowHistory]:
        """Fetch the history of the latest run, of the runs that it continues, and of all their children."""
        async with self._latest() as run:
            return await fetch_histories(self._client, run.id, run.run_id)

    async def _answer(self, name: str, **fields: Any) -> None:
        async with self._latest() as run:
            # A worker of the first release refuses a field that it lacks, even null.
            await run.execute_update(name, Answer(**fields).model_dump(mode="json", exclude_defaults=True))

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
                return await ended_result(self._client, run)
        return await run.result()

    async def _is_child(self) -> bool:
        async with self._latest() as run:
            return (await run.describe()).parent_id is not None

    async def _request(self) -> Request:
        async with self._latest() as run:
            return await request_of(self._client, run, self.id)

    async def _first_input(self) -> dict[str, Any] | None:
        """Give the `Task` that the latest run was started with, as plain JSON."""
        async with self._latest() as run:
            match await self._client.data_converter.decode((await start_of(run)).input.payloads):
                case [dict(task)]:
                    return task
        return None

    async def _stored_id(self) -> str:
        """Give the `Task.id` that the stores know. A handle may be named after a workflow ID that differs."""
        async with self._latest() as run:
            if firing := marked((await run.describe()).typed_search_attributes):
                return firing[1]
        return str((await self._first_input() or {}).get("id", self.id))

    async def _info(self, execution: WorkflowExecution) -> TaskInfo:
        status = _STATUS.get(execution.status, "failed")
        error_code = None
        if status == "completed":
            # Of this very run: the ID may have been started again since, and `result` would wait for that one.
            run = self._client.get_workflow_handle(execution.id, run_id=execution.run_id)
            with self._faults():
                status = "stopped" if _is_stopped(await ended_result(self._client, run)) else status
        elif status == "failed":
            with self._faults():
                error_code = await failure_code(self._client, execution)
        return TaskInfo(
            task_id=self.id,
            workflow=execution.workflow_type,
            status=status,
            task_queue=execution.task_queue,
            started_at=execution.start_time,
            closed_at=execution.close_time,
            error_code=error_code,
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
