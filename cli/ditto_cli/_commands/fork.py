"""`dittoctl fork`."""

import uuid
from typing import Any

import click

from .._options import (
    NAME,
    Payload,
    TaskFlags,
    command,
    load_option,
    out_option,
    stream_option,
    tenant_option,
)
from .._output import Output


@command("fork")
@click.argument("parent", metavar="ID")
@click.option(
    "--from", "step", required=True, metavar="KEY", help="A step's key in `dittoctl transcript ID`."
)
@click.option("--id", type=NAME, help="Names the new task. The same command with the same ID resumes it.")
@click.option("--model", help="The model from that step on. The default is the task's own.")
@click.option("--instructions", help="Replaces the instructions of a task of `dittoctl agent`.")
@click.option("--message", help="Replaces the goal, or in a session the message of that step's turn.")
@click.option("--allow-effects", is_flag=True, help="Send new effects without asking first.")
@click.option("--detach", is_flag=True, help="Start the task and return. Needs `dev` or your own workers.")
@load_option
@out_option
@stream_option
@tenant_option
async def fork(
    out: Output, id: str | None, tenant: str, model: str | None, detach: bool, **options: Any
) -> Payload:
    """Start a new task from just before a step of another.

    \b
    dittoctl fork r1 --from decision-1/sample --id r1-b --model openai:gpt-5 --load shop.py

    Earlier steps are inherited, with no model call. A later call that equals one of the parent's effects is answered
    from its receipt. Any other effect, delivery or write to Memory asks first.
    """
    from .._forks import run_fork

    out.task_id = id or uuid.uuid4().hex[:12]
    return await run_fork(out, TaskFlags(out.task_id, tenant, model, "staged", detach), **options)
