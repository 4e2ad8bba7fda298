"""`dittoctl list`."""

import click

from .._options import Payload, command, tenant_option
from .._output import Output


@command("list")
@tenant_option
@click.option("--limit", type=click.IntRange(1), default=50, help="The most tasks to list (50).")
async def list_tasks(out: Output, tenant: str, limit: int) -> Payload:
    """List tasks, running ones first and then the newest."""
    from ditto_runtime import Ditto

    from .._connect import connected

    async with connected(out) as connection:
        tasks = [task async for task in Ditto(connection.client, tenant=tenant).tasks(limit)]
    rows = [[t.task_id, t.workflow, t.status, f"{t.started_at.astimezone():%F %T}"] for t in tasks]
    out.table(["Task", "Workflow", "Status", "Started"], rows, f"Tenant {tenant} has no tasks.")
    return {"tasks": tasks}
