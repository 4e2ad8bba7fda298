"""`dittoctl usage`."""

from datetime import datetime
from typing import Any

import click

from .._options import NAME, Payload, command
from .._output import Output

_GROUPS = ("tenant", "model", "task")
_DAY = click.DateTime(["%Y-%m-%d"])


@command("usage")
@click.option(
    "--by", type=click.Choice(_GROUPS), multiple=True, help="Group by this. The default is tenant and model."
)
@click.option("--tenant", type=NAME, help="Only this tenant. The default is all of them.")
@click.option("--task", type=NAME, help="Only this task's own calls.")
@click.option("--since", type=_DAY, metavar="YYYY-MM-DD", help="The first day, in UTC.")
@click.option("--until", type=_DAY, metavar="YYYY-MM-DD", help="The last day, in UTC.")
async def usage(
    out: Output,
    by: tuple[Any, ...],
    tenant: str | None,
    task: str | None,
    since: datetime | None,
    until: datetime | None,
) -> Payload:
    """Show what model calls have cost, the dearest first.

    \b
    dittoctl usage --by task --tenant acme --since 2026-12-01
    """
    from ditto_activities import Stores
    from ditto_runtime._internal import format_dollars

    if since and until and since > until:
        raise click.UsageError("--since is after --until.")
    # A task's ID means nothing without its tenant.
    wanted = {*by, "tenant"} if "task" in by else set(by or ("tenant", "model"))
    groups: list[Any] = [group for group in _GROUPS if group in wanted]
    async with await Stores.open() as stores:
        found = await stores.usage(
            groups, tenant=tenant, task=task, since=since and since.date(), until=until and until.date()
        )

    def shown(known: float, is_whole: bool) -> str:
        if is_whole:
            return format_dollars(known)
        return f"{format_dollars(known)} + unknown" if known else "unknown"

    out.table(
        [*map(str.title, groups), "Calls", "Unanswered", "Input tokens", "Output tokens", "Cost"],
        [
            [
                *(getattr(row, group) for group in groups),
                *(row.calls, row.unanswered, row.input_tokens, row.output_tokens),
                shown(row.known_cost, row.cost is not None),
            ]
            for row in found
        ],
        "No model calls are recorded.",
    )
    known = round(sum(row.known_cost for row in found), 9)
    is_whole = all(row.cost is not None for row in found)
    if len(found) > 1:
        out.say(f"Total: {shown(known, is_whole)}")
    return {"usage": found, "cost": known if is_whole else None, "known_cost": known}
