"""Starts and lists tasks, over a Temporal client that has the `DittoPlugin`."""

import asyncio
import sys
import uuid
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from importlib import import_module
from typing import Any, TypedDict, TypeVar, Unpack, get_type_hints, overload

from temporalio.client import Client
from temporalio.common import WorkflowIDConflictPolicy, WorkflowIDReusePolicy
from temporalio.exceptions import WorkflowAlreadyStartedError

from ._errors import depth_limit
from ._firings import PATCH, PATCHES, marked
from ._gates import Approval
from ._graph_children import WORKFLOW_TASK_TIMEOUT
from ._handle import SharedStores, TaskHandle, TaskInfo, TaskStopped
from ._listing import Choice, TaskFilter
from ._nodes import within_limit
from ._rehearsal import REHEARSAL_SECONDS, Rehearsal
from ._run import FIRST_RUN
from ._runs import waits_its_turn
from ._sets import sort_sets
from ._task import Layout, Task, check_tenant, conflict, task_type, workflow_id
from ._undo import UNDO_LOOP, undo_id

InputT = TypeVar("InputT")
OutputT = TypeVar("OutputT")

_READ_AT_ONCE = 20


class TaskOptions(TypedDict, total=False):
    """See `Task`. Without an `id`, the task gets a random one. An empty `id` is refused."""

    id: str | None
    model: str | None
    layout: Layout
    stop_after: str | None
    interactive: bool
    user_context: Mapping[str, str]


class Ditto:
    """One tenant's tasks on one task queue. `stores` are the workers', from which `TaskHandle.events` reads."""

    def __init__(
        self,
        client: Client,
        *,
        task_queue: str = "ditto",
        tenant: str = "default",
        stores: SharedStores | None = None,
    ) -> None:
        check_tenant(tenant)
        self.client = client
        self.task_queue = task_queue
        self.tenant = tenant
        self._stores = stores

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
        handle = TaskHandle[Any](self.client, self.tenant, id, output, self._stores)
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
                handle = TaskHandle[Any](self.client, self.tenant, id, output, self._stores)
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
        return TaskHandle(self.client, self.tenant, id, stores=self._stores)

    async def tasks(self, limit: int = 100, **filters: Unpack[TaskFilter]) -> AsyncIterator[TaskInfo]:
        """List the tasks that Temporal still has, running ones first and then the newest."""
        choice = Choice(filters)
        conditions = choice.conditions()
        in_doubt = None
        if filters.get("unknown"):
            in_doubt = await import_module("ditto_activities._internal").tasks_in_doubt(self)
        prefix = workflow_id(self.tenant, "")
        ours = f"(WorkflowId STARTS_WITH '{prefix}' OR {PATCHES.name} = '{PATCH}')"
        seen: set[str] = set()
        with self.task("")._faults():
            async for run in self.client.list_workflows(" AND ".join([ours, *conditions])):
                if limit <= 0:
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
                if in_doubt is not None and task.id not in in_doubt:
                    continue
                if filters.get("workflow") not in (None, run.workflow_type):
                    continue
                info = await (task.describe() if firing or conditions else task._info(run))
                if await choice.admits(task, info):
                    limit -= 1
                    yield info

    async def approvals(self) -> list[tuple[str, Approval]]:
        """Give every ask that waits, with the ID of the task that takes its answer. The first to expire is first.

        A child task's ask is given once, under its root. A call that is held for an unknown effect is no ask.
        This needs no worker.
        """
        running = [each async for each in self.tasks(sys.maxsize, status="running")]
        found: dict[str, tuple[str, Approval]] = {}
        for start in range(0, len(running), _READ_AT_ONCE):
            tasks = [self.task(each.task_id) for each in running[start : start + _READ_AT_ONCE]]
            for task, asks in zip(tasks, await asyncio.gather(*(t.approvals() for t in tasks)), strict=True):
                for ask in asks:
                    if ask.id not in found or not await task._is_child():
                        found[ask.id] = task.id, ask
        return sorted(found.values(), key=lambda each: each[1].expires_at)

    async def resolve(
        self, key: str, *, applied: bool, result: str = "null", note: str | None = None
    ) -> None:
        """Settle an unknown receipt, as `Receipts.resolve` does, and wake the calls that are held for it.

        This writes to the workers' stores: those that this client was given, or else those that the settings name.
        """
        resolve = import_module("ditto_activities._internal").resolve_effect
        with self.task("")._faults():
            await resolve(self, key, applied, result, note)

    async def undo(self, key: str, *, user_context: Mapping[str, str] | None = None) -> bool:
        """Undo the effect of a receipt, once, by its tool's inverse. False means that the call had changed nothing.

        This runs a task of its own, so a worker of this queue must have the tool. An unknown effect is reconciled
        first, and raises `OUTCOME_UNKNOWN` if it cannot be.
        """
        context = dict(user_context or {})
        undone: bool = await self.run(UNDO_LOOP, key, id=undo_id(key, context), user_context=context)
        return undone

    async def fork(
        self,
        task_id: str,
        step: str,
        *,
        id: str | None = None,
        model: str | None = None,
        instructions: str | None = None,
        message: str | None = None,
        allow_effects: bool = False,
    ) -> TaskHandle[Any]:
        """Start a new task from just before a step of another, which is named by its `key` in the transcript.

        Earlier steps are inherited. A later call that equals one of the parent's effects is answered from its
        receipt, and any other effect asks first, unless `allow_effects`.
        """
        plan = import_module("ditto_activities._internal").plan_fork
        changes = {"model": model, "instructions": instructions, "message": message}
        with self.task(task_id)._faults():
            launch = await plan(self, task_id, step, id=id, allow_effects=allow_effects, **changes)
        handle: TaskHandle[Any] = await launch.start(self)
        return handle

    async def rehearse(
        self,
        task_id: str,
        *,
        model: str | None = None,
        instructions: str | None = None,
        timeout: float = REHEARSAL_SECONDS,
    ) -> Rehearsal:
        """Run an ended task against the workers' code of today, send no effect, and compare the effects."""
        run = import_module("ditto_activities._internal").rehearse_task
        report: Rehearsal = await run(self, task_id, model=model, instructions=instructions, timeout=timeout)
        return report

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
