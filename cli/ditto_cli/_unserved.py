"""Stands in for the worker that a task lacks, and runs none of its activities."""

import time
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from temporalio import activity
from temporalio.client import Client
from temporalio.common import RawValue
from temporalio.worker import Worker

from ditto_activities._internal import FAMILIES, bundled_loop, replay_progress
from ditto_runtime import DittoError, DittoPlugin, Progress, TaskHandle, TaskInfo
from ditto_runtime._internal import APPROVE, DENY, Answer, Components


@activity.defn(dynamic=True)
async def _refuse(arguments: Sequence[RawValue]) -> None:
    """Stand in for every local activity, since a worker replays only those that it has."""
    raise DittoError("CANCELLED", "The task was cancelled.")


def find_loop(name: str, modules: Sequence[object] = ()) -> type | None:
    """Give the task's workflow class, if it is bundled or named with --load."""
    return Components().add(*modules).workflows.get(name) or bundled_loop(name)


def workflow_worker(client: Client, task_queue: str, modules: Sequence[object]) -> Worker:
    """Make a worker that can take a cancelled task to its end, with children of any family."""
    return Worker(
        client,
        task_queue=task_queue,
        plugins=[DittoPlugin(FAMILIES, *modules)],
        activities=[_refuse],
        no_remote_activities=True,
        disable_eager_activity_execution=True,
    )


async def replayed_progress(
    client: Client, handle: TaskHandle[Any], info: TaskInfo, modules: Sequence[object]
) -> Progress | None:
    if (loop := find_loop(info.workflow, modules)) is None:
        raise DittoError(
            "NO_WORKER",
            f"Task {handle.id} has no worker, so reading its steps and asks takes its code. "
            f"Name the file that defines the workflow {info.workflow} with --load.",
        )
    history = await handle.workflow.fetch_history()
    progress = await replay_progress(history, loop)
    if progress is None:
        return None
    answered: list[str] = []  # Signals that no worker has seen are answers all the same.
    for event in history.events:
        signal = event.workflow_execution_signaled_event_attributes
        if event.HasField("workflow_task_completed_event_attributes"):
            answered.clear()
        elif signal.signal_name in (APPROVE, DENY):
            with suppress(ValueError):
                [given] = await client.data_converter.decode(signal.input.payloads, [Answer])
                answered.append(given.id)
    waiting = [a for a in progress.approvals if a.id not in answered and a.expires_at > time.time()]
    return progress.model_copy(update={"approvals": tuple(waiting)})
