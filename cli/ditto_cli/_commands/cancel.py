"""`dittoctl cancel`."""

from .._options import Payload, command, load_option, task_argument
from .._output import Output, dittoctl


@command("cancel")
@load_option
@task_argument
async def cancel(out: Output, id: str, tenant: str, load: tuple[str, ...]) -> Payload:
    """Cancel a task. Running effects are awaited, and nothing is undone."""
    from ditto_activities import Stores

    from .._tasks import existing

    async with existing(out, id, tenant, load) as task:
        if task.info.status != "running":
            out.say(f"Task {id} has already ended: {task.info.status}.")
            return {"task_id": id, "status": task.info.status}
        if remains := await task.cancel():
            out.say(f"The cancellation of {id} is recorded. {remains}")
            return {"task_id": id, "status": "cancelling", "detail": remains}
        status, stored_id = (await task.handle.describe()).status, await task.handle._stored_id()
    out.say(f"Task {id}: {status}")
    if task.connection.stack is not None:  # Elsewhere, this command may not have the workers' stores.
        async with await Stores.open(task.connection.settings) as stores:
            receipts = await stores.receipts(tenant)._of_tree(stored_id)
            if any(each.state in ("claimed", "unknown") for each in receipts):
                out.say(
                    f"An effect's outcome is unknown. See: {dittoctl('receipts', id, tenant=tenant)}",
                    "yellow",
                )
    return {"task_id": id, "status": status}
