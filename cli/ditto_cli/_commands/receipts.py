"""`dittoctl receipts`."""

from .._options import Payload, command, task_argument
from .._output import Output, dittoctl


@command("receipts")
@task_argument
async def receipts(out: Output, id: str, tenant: str) -> Payload:
    """Show what is known about each effect of a task."""
    from ditto_activities import Stores

    async with await Stores.open() as stores:
        found = await stores.receipts(tenant).of_task(id)
    out.table(["Key", "Tool", "Effect", "State"], [[r.key, r.tool, r.effect, r.state] for r in found])
    for receipt in found:
        if receipt.state == "unknown":
            settle = dittoctl("resolve", receipt.key, tenant=tenant)
            out.say(f"Check the target, then run {settle} with --applied or --not-applied.", "yellow")
    return {"task_id": id, "receipts": found}
