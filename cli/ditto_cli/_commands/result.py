"""`dittoctl result`."""

import json
from pathlib import Path

from .._options import Payload, command, out_option, task_argument
from .._output import Output


@command("result")
@task_argument
@out_option
async def result(out: Output, id: str, tenant: str, folder: Path | None) -> Payload:
    """Print a task's result and write its files, waiting for it if a worker runs it."""
    from ditto_activities import Stores
    from ditto_runtime import TaskStopped
    from ditto_workflows.analysis import Result

    from .._analysis import default_folder, present
    from .._follow import follow
    from .._tasks import RESUME, existing

    async with existing(out, id, tenant) as task:
        running = task.info.status == "running"
        if running and not task.served:
            out.say(f"Task {id} is unfinished and has no worker. {RESUME}")
            return {"task_id": id, "status": "running"}
        try:
            value = await (follow(out, task.handle, tenant) if running else task.handle.result())
        except TaskStopped as stopped:
            out.say(stopped.message)
            return {"task_id": id, "status": "stopped", "stage": stopped.stage}
    if not (isinstance(value, dict) and {"mode", "report", "files"} <= value.keys()):
        out.say(json.dumps(value, indent=2, ensure_ascii=False))
        return {"task_id": id, "status": "completed", "result": value}
    settings = task.connection.settings
    async with await Stores.open(settings) as stores:
        folder = folder or default_folder(settings, tenant, id)
        return await present(out, Result.model_validate(value), stores.artifacts(tenant), folder)
