"""A worker that runs until it is signalled."""

import asyncio
import logging
from collections.abc import Sequence
from contextlib import suppress

from ditto_activities import WorkerPlugin
from ditto_activities._internal import new_sandbox, why_it_fails
from ditto_dev._internal import Connection, run_worker

from ._options import Payload
from ._output import Output, debugging


def _shorten(record: logging.LogRecord) -> bool:
    """Each retry of a task whose workflow is not loaded would log a traceback and every workflow's name."""
    if record.exc_info and "is not registered" in (failure := str(record.exc_info[1])):
        record.msg, record.args, record.exc_info = "A task cannot go on: %s", (why_it_fails(failure),), None
    return True


async def serve_until_signalled(
    out: Output, connection: Connection, components: Sequence[object], addresses: Payload
) -> None:
    """Print where the worker is once it runs. On Ctrl-C or SIGTERM, let running activities finish."""
    if not debugging():
        logging.basicConfig(level="WARNING", format="%(asctime)s %(levelname)s %(message)s", force=True)
        logging.getLogger("temporalio.worker._workflow").addFilter(_shorten)
    settings = connection.settings
    plugin = WorkerPlugin(*components, settings=settings)
    async with run_worker(connection, settings.task_queue, plugin) as services:
        reaping = asyncio.gather(services.shared(new_sandbox).reap(), return_exceptions=True)
        facts = {**addresses, "task_queue": settings.task_queue}
        for name, value in facts.items():
            out.say(f"{name.replace('_', ' '):<18}{value}")
        out.emit({"status": "running", **facts})
        out.note("Ready. Ctrl-C stops it.")
        with suppress(asyncio.CancelledError):
            await asyncio.Event().wait()
        reaping.cancel()
        out.note("Stopping once running activities finish. Another Ctrl-C stops at once.")
