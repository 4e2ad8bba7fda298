"""`dittoctl result`."""

from pathlib import Path

from .._options import Payload, command, out_option, task_argument
from .._output import Output


@command("result")
@task_argument
@out_option
async def result(out: Output, id: str, tenant: str, folder: Path | None) -> Payload:
    """Print a task's result and write its files, waiting for it if a worker runs it."""
    from ditto_runtime import TaskStopped

    from .._results import present_any
    from .._tasks import RESUME, existing

    async with existing(out, id, tenant) as task:
        running = task.info.status == "running"
        if running and not task.served:
            out.say(f"Task {id} is unfinished and has no worker. {RESUME}")
            return {"task_id": id, "status": "running"}
        try:
            if running:
                from .._follow import follow

                value = await follow(out, task.connection.client, task.handle, tenant)
            else:
                value = await task.handle.result()
        except TaskStopped as stopped:
            out.say(stopped.message)
            return {"task_id": id, "status": "stopped", "stage": stopped.stage}
    return await present_any(out, value, task.connection.settings, tenant, id, folder)
