"""`dittoctl receipts`."""

import click

from .._options import LISTED_ID, Payload, command, tenant_option
from .._output import Output


@command("receipts")
@click.argument("id", type=LISTED_ID, required=False)
@click.option(
    "--unknown", is_flag=True, help="Only those that need a person. Without ID, those of all tasks."
)
@tenant_option
async def receipts(out: Output, id: str | None, unknown: bool, tenant: str) -> Payload:
    """Show what is known about each effect of a task, and of its child tasks."""
    from ditto_activities import Stores

    from .._asks import describe_signoff
    from .._tasks import id_in_stores
    from .._unknown import how_to_resolve, list_unknown, list_unknown_of_tenant

    if id is None and not unknown:
        raise click.UsageError(
            "Give a task's ID, or --unknown for the effects of all tasks that need a person."
        )
    if id is None:
        return {"task_id": None, "receipts": await list_unknown_of_tenant(out, tenant)}
    out.task_id = id
    async with await Stores.open() as stores:
        if not (found := await stores.receipts(tenant)._of_tree(id)):
            found = await stores.receipts(tenant)._of_tree(await id_in_stores(out, stores, id, tenant))
    if unknown:
        found = [each for each in found if each.state == "unknown"]
        list_unknown(out, found, tenant, f"Task {id} has no unknown effects.")
        return {"task_id": id, "receipts": found}
    out.table(
        ["Key", "Tool", "Effect", "State"],
        [[r.key, r.tool, r.effect, r.state] for r in found],
        f"Task {id} has no receipts.",
    )
    for receipt in found:
        for signoff in receipt.approvals:
            out.say(describe_signoff(receipt.key, signoff))
        if receipt.state == "unknown":
            out.say(how_to_resolve(receipt.key, tenant), "yellow")
    return {"task_id": id, "receipts": found}
