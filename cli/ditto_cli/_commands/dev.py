"""`dittoctl dev`."""

import asyncio
import logging
from contextlib import suppress

import click

from .._options import command, load_option
from .._output import Output, debugging


@command("dev")
@load_option
async def dev(out: Output, load: tuple[str, ...]) -> None:
    """Run the embedded stack, its web UI and a worker until Ctrl-C."""
    from ditto_activities import Settings, WorkerPlugin
    from ditto_activities._internal import new_sandbox, temporal_config
    from ditto_dev._internal import run_worker

    from .._connect import connected
    from .._loading import load_modules

    settings, modules = Settings.load(), load_modules(load)
    if temporal_config().get("target_host"):
        raise click.UsageError("A Temporal is configured. Use `dittoctl worker`, or unset TEMPORAL_ADDRESS.")
    async with connected(out, settings) as connection:
        assert connection.stack is not None
        if not debugging():
            logging.basicConfig(level="WARNING", format="%(asctime)s %(levelname)s %(message)s", force=True)
            logging.getLogger("temporalio.worker._workflow").addFilter(_shorten)
        stack, queue = connection.stack, settings.task_queue
        facts = {"ui_url": stack.ui_url, "temporal_address": stack.temporal_address, "task_queue": queue}
        plugin = WorkerPlugin(*modules, settings=connection.settings)
        async with run_worker(connection, queue, plugin) as services:
            reaping = asyncio.gather(services.shared(new_sandbox).reap(), return_exceptions=True)
            for name, value in facts.items():
                out.say(f"{name.replace('_', ' '):<18}{value}")
            out.emit({"status": "running", **facts})
            out.note("Ready. Ctrl-C stops it.")
            with suppress(asyncio.CancelledError):
                await asyncio.Event().wait()
            reaping.cancel()
            out.note("Stopping once running activities finish. Another Ctrl-C stops at once.")


def _shorten(record: logging.LogRecord) -> bool:
    """Each retry of a task whose workflow is not loaded would log a traceback and every workflow's name."""
    from ditto_activities._internal import why_it_fails

    if record.exc_info and "is not registered" in (failure := str(record.exc_info[1])):
        record.msg, record.args, record.exc_info = "A task cannot go on: %s", (why_it_fails(failure),), None
    return True
