"""Runs a task as the child of another. Caps and withdrawal go down to it, and its asks come up."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from typing import Any

from temporalio import exceptions, workflow

from ._approvals import WITHDRAW, WITHDRAW_NOW
from ._errors import DittoError
from ._graph_children import WORKFLOW_TASK_TIMEOUT
from ._loop import Loop
from ._run import Run
from ._task import Parent, Task

Child = workflow.ChildWorkflowHandle[Any, Any]

_FIRST_WAIT_SECONDS, _LONGEST_WAIT_SECONDS = 0.5, 60


@asynccontextmanager
async def child_task(loop: Loop, key: str, run_method: Any, task: Task[Any]) -> AsyncIterator[Child]:
    """Start `task`, given a Loop's run method or workflow type, for the block to await.

    Its asks wait in `loop` as those of the stage `key`, and it is withdrawn when that key is.
    """
    run, key = loop._run, loop._prefix + key
    above = run.task.parent.tasks if run.task.parent else ()
    parent = Parent(tasks=(*above, run.task.id), caps=loop._caps, store=run.store)
    task = task.model_copy(update={"parent": parent})
    child = await _start(run, key, run_method, task)
    passing_on = asyncio.create_task(_pass_on_withdrawal(run, key, child))
    try:
        yield child
    finally:
        passing_on.cancel()
        run.approvals.close(task.workflow_id)


async def _start(run: Run, key: str, run_method: Any, task: Task[Any]) -> Child:
    """A parent that was reset or terminated may have left the child running, where no new run can await it.

    That run is told to stop once its effects in flight have finished. The new one then continues from Memory.
    """
    seconds = _FIRST_WAIT_SECONDS
    while True:
        if run.revision >= 3:
            _check(run, key, task)
        run.approvals.open(task.workflow_id, key)
        try:
            return await workflow.start_child_workflow(
                run_method,
                task,
                id=task.workflow_id,
                task_timeout=WORKFLOW_TASK_TIMEOUT,
                parent_close_policy=workflow.ParentClosePolicy.REQUEST_CANCEL,
            )
        except BaseException as error:
            run.approvals.close(task.workflow_id)
            if run.revision < 3 or not isinstance(error, exceptions.WorkflowAlreadyStartedError):
                raise
        await _withdraw(workflow.get_external_workflow_handle(task.workflow_id))
        await workflow.sleep(seconds, summary=f"end of the earlier run of {task.id}")
        seconds = min(seconds * 2, _LONGEST_WAIT_SECONDS)


def _check(run: Run, key: str, task: Task[Any]) -> None:
    run.check()
    if run.approvals.is_withdrawn(key):
        raise DittoError("WITHDRAWN", f"The work that {key!r} belongs to was withdrawn.")
    if run.approvals.is_open(task.workflow_id):
        raise DittoError("DUPLICATE_KEY", f"The child task {task.id} is already running. Await it first.")


async def _pass_on_withdrawal(run: Run, key: str, child: Child) -> None:
    await workflow.wait_condition(lambda: run.revision >= 3 and run.approvals.is_withdrawn(key))
    await _withdraw(child)


async def _withdraw(child: Child | workflow.ExternalWorkflowHandle[Any]) -> None:
    with suppress(exceptions.FailureError):  # It has just ended.
        await child.signal(WITHDRAW, WITHDRAW_NOW)
