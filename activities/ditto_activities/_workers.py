"""Runs one Temporal worker for each task queue, over one set of stores."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import asynccontextmanager
from typing import Any, NamedTuple

from temporalio.api.workflowservice.v1 import DescribeNamespaceRequest
from temporalio.client import Client
from temporalio.service import RPCError, RPCStatusCode
from temporalio.worker import Worker

from ditto_runtime import DittoError
from ditto_runtime._internal import SHUTDOWN_GRACE

from ._engine._redaction import describe
from ._engine.operations._labels import Labelling
from ._plugin import WorkerPlugin
from ._sandbox._access import new_sandbox


class Queue(NamedTuple):
    name: str
    workflows: bool
    concurrency: int | None
    rate: float | None


def new_worker(client: Client, task_queue: str, **options: Any) -> Worker:
    """Make a `Worker`, or explain why the sandbox refused a workflow."""
    try:
        return Worker(client, task_queue=task_queue, **options)
    except RuntimeError as error:
        if error.__cause__ is None:
            raise
        raise DittoError(
            "LOAD_FAILED",
            f"{error}: {error.__cause__}. The workflow sandbox imports a workflow's module again, so keep I/O "
            "out of its top level, and import I/O libraries under `workflow.unsafe.imports_passed_through()`.",
        ) from error


@asynccontextmanager
async def run_queues(
    client: Client, plugin: WorkerPlugin, queues: Sequence[Queue], **options: Any
) -> AsyncIterator[Callable[[], Awaitable[None]]]:
    """Serve the queues, and drain them together when the block ends. What it gives raises once a worker fails."""

    async def ended() -> None:
        done, _ = await asyncio.wait(running, return_when=asyncio.FIRST_COMPLETED)
        error = done.pop().exception() or RuntimeError("no reason given")
        raise DittoError(
            "WORKER_FAILED",
            f"The worker stopped. Check TEMPORAL_NAMESPACE and the credentials. ({describe(error)})",
        )

    await _check_namespace(client)
    if grace := options.get("graceful_shutdown_timeout"):  # A queue without workflows gets no plugin.
        plugin._drain_seconds = grace.total_seconds()
    options.setdefault("graceful_shutdown_timeout", SHUTDOWN_GRACE)
    async with plugin._in_use():
        services = await plugin._open()
        workers = [new_worker(client, each.name, **options, **_options(each, plugin)) for each in queues]
        running = [asyncio.create_task(worker.run()) for worker in workers]
        reaping = asyncio.create_task(services.shared(new_sandbox).reap())
        try:
            yield ended
        finally:
            reaping.cancel()
            draining = [worker.shutdown() for worker in workers]
            await asyncio.gather(*draining, *running, reaping, return_exceptions=True)


async def _check_namespace(client: Client) -> None:
    """A `Worker` checks this only once it runs, which is after it has been announced as ready."""
    try:
        await client.workflow_service.describe_namespace(
            DescribeNamespaceRequest(namespace=client.namespace), retry=True
        )
    except RPCError as error:
        if error.status in (RPCStatusCode.NOT_FOUND, RPCStatusCode.UNAUTHENTICATED):
            raise DittoError(
                "INVALID_SETTINGS",
                f"Check TEMPORAL_NAMESPACE and the credentials. Temporal said: {error.message}",
            ) from None


def _options(queue: Queue, plugin: WorkerPlugin) -> dict[str, Any]:
    return {
        **({"plugins": [plugin]} if queue.workflows else {"activities": plugin.activities}),
        "interceptors": [Labelling()],
        "max_concurrent_activities": queue.concurrency,
        "max_task_queue_activities_per_second": queue.rate,
        # An eager activity skips the queue, and with it the queue's rate.
        "disable_eager_activity_execution": queue.rate is not None,
    }
