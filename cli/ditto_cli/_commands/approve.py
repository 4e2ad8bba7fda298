"""`dittoctl approve`."""

from typing import Any

import click

from .._options import Payload, command, task_argument
from .._output import Output


@command("approve")
@task_argument
@click.argument("ask_id", required=False)
@click.option("--reason", help="Recorded with the answer.")
@click.option("--remember", type=click.Choice(["this_call", "this_tool"]), help="Also store a grant.")
async def approve(out: Output, **arguments: Any) -> Payload:
    """Let a waiting call run. ASK_ID is needed if several wait."""
    from .._tasks import answer

    return await answer(out, "approve", **arguments)
