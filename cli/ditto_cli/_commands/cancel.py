"""`dittoctl cancel`."""

from .._options import Payload, command, task_argument
from .._output import Output


@command("cancel")
@task_argument
async def cancel(out: Output, id: str, tenant: str) -> Payload:
    """Ask a task to cancel. Running effects are awaited, and nothing is undone."""
    import asyncio
    from contextlib import suppress

    from ditto_runtime import DittoError

    from .._tasks import existing

    async with existing(out, id, tenant) as task:
        if task.info.status == "running":
            await task.handle.cancel()
            if task.served:
                with suppress(DittoError, TimeoutError):
                    await asyncio.wait_for(task.handle.result(), 30)
        status = (await task.handle.describe()).status
    if status == "running":
        out.say(f"The cancellation of {id} is recorded. The task ends when a worker winds it down.")
        return {"task_id": id, "status": "cancelling"}
    out.say(f"Task {id}: {status}")
    return {"task_id": id, "status": status}
