"""`dittoctl status`."""

from .._options import Payload, command, task_argument
from .._output import Output


@command("status")
@task_argument
async def status(out: Output, id: str, tenant: str) -> Payload:
    """Show a task's status and, if it has a worker, its stages and asks."""
    from ditto_runtime import DittoError

    from .._follow import describe_ask, stage_line
    from .._tasks import RESUME, existing

    progress = problem = None
    async with existing(out, id, tenant) as task:
        out.say(f"Task {id} ({task.info.workflow}): {task.info.status}", "bold")
        try:
            if task.info.status == "failed":
                await task.handle.result()
            elif task.served:
                progress = await task.handle.progress()
            elif task.info.status == "running":
                out.say(f"It has no worker. {RESUME}", "yellow")
        except DittoError as error:
            problem = {"code": error.code, "message": error.message}
            out.say(f"{error.code}: {error.message}")
    if progress:
        for line in [
            *map(stage_line, progress.stages),
            *(describe_ask(a, id, tenant) for a in progress.approvals),
        ]:
            out.say(line)
    return {**dict(task.info), "has_worker": task.served, "progress": progress, "error": problem}
