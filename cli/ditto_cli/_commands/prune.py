"""`dittoctl prune`."""

from dataclasses import asdict
from datetime import timedelta

import click

from .._filters import age
from .._options import NAME, Payload, command
from .._output import Output


@command("prune")
@click.option("--older-than", required=True, type=age, help="Since a task ended, such as 30d.")
@click.option("--dry-run", is_flag=True, help="Say what would be removed, and change nothing.")
@click.option("--tenant", type=NAME, help="Only this tenant. The default is all of them.")
async def prune(out: Output, older_than: timedelta, dry_run: bool, tenant: str | None) -> Payload:
    """Remove finished tasks' data for good. Their IDs cannot be used again."""
    from ditto_activities import Stores
    from ditto_activities._internal import prune as prune_tasks

    from .._connect import connected

    async with connected(out) as connection, await Stores.open(connection.settings) as stores:
        found = await prune_tasks(connection.client, stores, older_than, tenant=tenant, dry_run=dry_run)
    out.say("A dry run. This would be removed:" if dry_run else "Removed:")
    rows = [
        [each.tenant, len(each.tasks), each.memories, each.artifacts, each.artifact_bytes] for each in found
    ]
    out.table(["Tenant", "Tasks", "Memory records", "Artifacts", "Artifact bytes"], rows)
    for each in found:
        for task, reason in each.kept.items():
            out.say(f"Kept {each.tenant}/{task}: {reason}.")
        if each.artifacts_kept:
            out.say(f"Kept all of {each.tenant}'s artifacts, because {each.artifacts_kept}.")
    return {"dry_run": dry_run, "tenants": [asdict(each) for each in found]}
