"""`dittoctl history`."""

from pathlib import Path

import click

from .._options import Payload, command, task_argument
from .._output import Output, dittoctl


@command("history")
@task_argument
@click.option(
    "--out",
    "folder",
    required=True,
    type=click.Path(file_okay=False, path_type=Path),
    help="Where to write them.",
)
async def history(out: Output, id: str, tenant: str, folder: Path) -> Payload:
    """Save a task's histories as Temporal's own JSON.

    Each run is one file, children included.
    """
    from ditto_activities._internal import save_histories

    from .._tasks import existing
    from .._unserved import find_loop

    async with existing(out, id, tenant) as task:
        files = await save_histories(task.handle, folder)
    load = () if find_loop(task.info.workflow) else ("--load", "FILE.py")
    out.say(f"Histories saved: {len(files)}. Check them with: {dittoctl('replay', str(folder), *load)}")
    return {"task_id": id, "histories": files}
