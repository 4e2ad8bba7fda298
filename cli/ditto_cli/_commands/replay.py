"""`dittoctl replay`."""

from pathlib import Path

import click

from .._options import Payload, command, load_option
from .._output import Output


@command("replay")
@click.argument("path", type=click.Path(path_type=Path))
@load_option
async def replay(out: Output, path: Path, load: tuple[str, ...]) -> Payload:
    """Check that today's code matches saved histories. It needs no server."""
    from ditto_activities._internal import FAMILIES, replay_histories

    from .._loading import load_modules
    from .._sdk_log import silence_temporal

    silence_temporal()
    files = await replay_histories(path, FAMILIES, *load_modules(load))
    out.say(f"Histories replayed: {len(files)}. All match.")
    return {"status": "completed", "histories": files}
