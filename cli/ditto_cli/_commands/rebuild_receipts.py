"""`dittoctl rebuild-receipts`."""

from datetime import timedelta

import click

from .._filters import age
from .._options import NAME, Payload, command, load_option
from .._output import Output, dittoctl


@command("rebuild-receipts")
@click.option(
    "--newer-than", type=age, help="Skip runs that ended longer ago, such as 2d. Reach back to the backup."
)
@click.option("--dry-run", is_flag=True, help="Say what is missing, and store nothing.")
@click.option("--tenant", type=NAME, help="Only this tenant. The default is all of them.")
@load_option
async def rebuild(
    out: Output, newer_than: timedelta | None, dry_run: bool, tenant: str | None, load: tuple[str, ...]
) -> Payload:
    """Rebuild from history the receipts that a restore has lost.

    Stop the workers first. A receipt that is newer than history is kept, so it is safe to run again.
    """
    from ditto_activities import Stores, rebuild_receipts
    from ditto_activities._internal import FAMILIES

    from .._connect import connected
    from .._loading import load_modules

    tools = FAMILIES, *load_modules(load)
    async with connected(out) as connection, await Stores.open(connection.settings) as stores:
        done = await rebuild_receipts(
            connection.client, stores, *tools, tenant=tenant, newer_than=newer_than, dry_run=dry_run
        )
    rows = [
        [owner, each.key, each.tool, each.state] for owner, found in done.receipts.items() for each in found
    ]
    out.say(
        f"{'Would rebuild' if dry_run else 'Rebuilt'}: {len(rows):,}. Histories read: {done.histories:,}."
    )
    if rows:
        out.table(["Tenant", "Key", "Tool", "State"], rows)
    for owner, found in done.receipts.items():
        if not dry_run and any(each.state == "unknown" for each in found):
            out.say(f"Some need a person: {dittoctl('receipts', '--unknown', tenant=owner)}", "yellow")
    if done.elsewhere:
        out.say(f"Left alone, since their tasks ran on other stores than {stores.id}: {done.elsewhere:,}.")
    for problem in done.problems:
        out.say(problem, "red")
    out.exit_code = int(bool(done.problems))
    return {"dry_run": dry_run, **vars(done)}
