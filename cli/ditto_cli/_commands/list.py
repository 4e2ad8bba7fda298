"""`dittoctl list`."""

from typing import Any

import click

from .._filters import filter_options
from .._options import Payload, command, tenant_option
from .._output import Output, dittoctl


@command("list")
@tenant_option
@filter_options
@click.option("--waiting", is_flag=True, help="Only those with an ask that waits for a person.")
@click.option("--unknown", is_flag=True, help="Only those with an effect whose outcome is unknown.")
@click.option("--limit", type=click.IntRange(1), default=50, help="The most tasks to list (50).")
async def list_tasks(out: Output, tenant: str, limit: int, filters: dict[str, Any]) -> Payload:
    """List tasks, running ones first and then the newest."""
    from ditto_runtime import Ditto

    from .._connect import connected
    from .._unknown import tenant_unknown

    async with connected(out) as connection:
        tasks = [task async for task in Ditto(connection.client, tenant=tenant).tasks(limit, **filters)]
    unknown = await tenant_unknown(out, connection.settings, tenant) if tasks else None
    listed, rows = [], []
    for task in tasks:
        keys = None if unknown is None else unknown.get(task.task_id, [])
        listed.append(dict(task) | {"unknown": keys})
        status = _status(task.status, task.error_code, keys)
        rows.append([task.task_id, task.workflow, status, f"{task.started_at.astimezone():%F %T}"])
    out.table(
        ["Task", "Workflow", "Status", "Started"],
        rows,
        "No task fits." if filters else f"Tenant {tenant} has no tasks.",
    )
    if unknown:  # Also those of tasks that are not listed, or that Temporal has forgotten.
        see = dittoctl("receipts", "--unknown", tenant=tenant)
        out.say(f"Some effects have an unknown outcome, and need a person. See: {see}", "yellow")
    return {"tasks": listed}


def _status(status: str, error_code: str | None, unknown: list[str] | None) -> str:
    text = f"{status} ({error_code})" if error_code else status
    return f"{text}, {len(unknown)} unknown" if unknown else text
