"""Settles a new task's tenant and ID in its workflow, before the Loop runs."""

import re
from datetime import timedelta
from typing import Any

from temporalio import workflow

from ._errors import DittoError
from ._firings import INHERIT_ID, PATCH, firing_id, is_scheduled, mark, may_be_firing
from ._task import Task

_RESET = "ditto.task-identity.reset"


async def admit(task: Task[Any]) -> None:
    """Refuse a new task whose workflow ID names another tenant, and give a firing its own ID.

    This comes before the task's first activity, so only a patch can tell the first release's runs apart. A task
    that needs neither step gets no patch.
    """
    info = workflow.info()
    named = re.match("ditto/([^/]+)/", info.workflow_id)
    other_tenant = named[1] if named and named[1] != task.tenant else None
    fired = bool(info.cron_schedule) or (info.parent is None and is_scheduled(info.typed_search_attributes))
    if not (other_tenant or fired) or (id := await _id_as_firing(task.id)) is None:
        # A firing that continued as new has its ID in its input, but neither its cron nor its patches.
        if info.continued_run_id and may_be_firing(task.id) and not other_tenant:
            _record(task)
        return
    if other_tenant:
        raise DittoError(
            "INVALID_INPUT",
            f"The workflow ID names the tenant {other_tenant}, but the task's is {task.tenant}. "
            f'Add "tenant": "{other_tenant}" to the JSON, beside "id" and "input".',
        )
    # In place, since a constructor with @workflow.init already holds this object.
    object.__setattr__(task, "id", id)
    _record(task)


async def _id_as_firing(task_id: str) -> str | None:
    """None means that the run goes on with a task that was admitted earlier, or that the first release began."""
    info = workflow.info()
    continued = info.continued_run_id and info.attempt == 1 and not info.cron_schedule
    if continued or not workflow.patched(PATCH):
        return None
    # A reset to a later point replays the original run's choice, so this branch has a patch of its own.
    # A `Replayer` gives every run its original ID, and there the patch alone decides.
    may_be_reset = info.run_id != info.original_execution_run_id or workflow.unsafe.is_replaying()
    was_reset = may_be_reset and workflow.patched(_RESET)
    if info.attempt == 1 and not was_reset:
        return firing_id(task_id, info.original_execution_run_id)
    # Nothing that Temporal gives a retried run names its first attempt, or says which release began it.
    inherited: str | None = await workflow.execute_activity(
        INHERIT_ID, task_id, start_to_close_timeout=timedelta(seconds=7)
    )
    return inherited


def _record(task: Task[Any]) -> None:
    workflow.patched(PATCH)
    workflow.patched(mark(task.tenant, task.id))
