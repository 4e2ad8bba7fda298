"""`dittoctl dev`."""

import click

from .._options import command, load_option
from .._output import Output


@command("dev")
@load_option
async def dev(out: Output, load: tuple[str, ...]) -> None:
    """Run the embedded stack, its web UI and a worker until Ctrl-C."""
    from ditto_activities import Settings
    from ditto_activities._internal import temporal_config

    from .._connect import connected
    from .._loading import load_modules
    from .._serving import serve_until_signalled

    settings, modules = Settings.load(), load_modules(load)
    if temporal_config().get("target_host"):
        raise click.UsageError("A Temporal is configured. Use `dittoctl worker`, or unset TEMPORAL_ADDRESS.")
    async with connected(out, settings) as connection:
        assert connection.stack is not None
        addresses = {"ui_url": connection.stack.ui_url, "temporal_address": connection.stack.temporal_address}
        await serve_until_signalled(out, connection, modules, addresses)
