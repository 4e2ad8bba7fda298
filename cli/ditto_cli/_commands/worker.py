"""`dittoctl worker`."""

import click

from .._options import command, load_option
from .._output import Output


@command("worker")
@load_option
async def worker(out: Output, load: tuple[str, ...]) -> None:
    """Run a worker for your own Temporal. SIGTERM drains it."""
    from ditto_activities import Settings
    from ditto_dev._connection import temporal_config

    from .._loading import load_modules
    from .._serving import serve_until_signalled
    from .._session import connected

    settings, modules = Settings.load(), load_modules(load)
    address = temporal_config(settings).get("target_host")
    if not (address and settings.redis_url):
        raise click.UsageError("Set TEMPORAL_ADDRESS and DITTO_REDIS_URL, or use `dittoctl dev`.")
    async with connected(out, settings) as connection:
        await serve_until_signalled(out, connection, modules, {"temporal_address": address})
