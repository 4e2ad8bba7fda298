"""`dittoctl grants`."""

import json

import click

from .._options import Payload, command, tenant_option
from .._output import Output


@command("grants")
@click.option("--revoke", metavar="GRANT_ID", help="Remove this grant, so that its tool asks again.")
@tenant_option
async def grants(out: Output, revoke: str | None, tenant: str) -> Payload:
    """List the remembered answers to asks, or revoke one."""
    from ditto_activities import Stores
    from ditto_runtime import DittoError

    async with await Stores.open() as stores:
        if revoke is not None and not await stores.grants(tenant).revoke(revoke):
            raise DittoError("NOT_FOUND", f"There is no grant {revoke}. `dittoctl grants` lists them.")
        found = await stores.grants(tenant).load()
    out.table(
        ["Grant", "Tool", "Verdict", "Scope"],
        [[g.id, g.tool, g.verdict, json.dumps(g.scope)] for g in found],
        f"Tenant {tenant} has no grants.",
    )
    return {"grants": found}
