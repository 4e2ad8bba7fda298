"""`dittoctl result`."""

from pathlib import Path
from typing import TYPE_CHECKING

import click

from .._options import Payload, command, load_option, out_option, stream_option, task_argument
from .._output import Output

if TYPE_CHECKING:
    from .._tasks import ExistingTask


@command("result")
@task_argument
@out_option
@load_option
@stream_option
async def result(out: Output, id: str, tenant: str, folder: Path | None, load: tuple[str, ...]) -> Payload:
    """Print a task's result and write its files.

    If a worker is running the task, this waits for it.
    """
    from .._tasks import existing
    from .._unknown import ending_with_unknown

    async with existing(out, id, tenant, load) as task:
        if task.open_ended:
            raise click.UsageError(
                f"{id} is {task.open_ended.noun}, which has no result. {task.how_to_resume}"
            )
        stored_id = await task.handle._stored_id()
        async with ending_with_unknown(out, task.connection.settings, tenant, stored_id):
            return await _show(out, task, stored_id, folder)


async def _show(out: Output, task: "ExistingTask", stored_id: str, folder: Path | None) -> Payload:
    from ditto_runtime import TaskStopped

    from .._connect import standing_worker_hints
    from .._families import presenters
    from .._results import show_any_result, showing_what_is_left

    id, tenant, settings = task.handle.id, task.tenant, task.connection.settings
    known = presenters(task.modules)
    running = task.info.status == "running"
    if running and not task.served:
        out.say(f"Task {id} is unfinished and has no worker. {task.how_to_resume}")
        return {"task_id": id, "status": "running"}
    if task.info.task_queue == settings.task_queue:
        out.hints |= standing_worker_hints(task.info.task_queue)

    async def show(value: object) -> Payload:
        return await show_any_result(
            out, task.info.workflow, value, known, settings, tenant, stored_id, folder
        )

    try:
        async with showing_what_is_left(out, show):
            if running or out.streaming:
                from .._follow import Follower

                out.if_interrupted = f"Task {id} goes on."
                value = await Follower(out, task.connection, task.handle, tenant, known).result()
            else:
                value = await task.handle.result()
    except TaskStopped as stopped:
        out.say(stopped.message)
        return {"task_id": id, "status": "stopped", "stage": stopped.stage}
    return await show(value)
