"""Connects to the Temporal that is configured, or else to the embedded stack."""

from collections.abc import AsyncIterator, Callable
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass

from temporalio.client import Client

from ditto_activities import Settings
from ditto_activities._internal import connect_temporal, has_poller, temporal_config

from ._stack import Stack

_EMBEDDED_OUTAGE_SECONDS = 10  # Someone is watching, and would rather be told.


@dataclass(frozen=True)
class Connection:
    """`stack` is None for a user's Temporal.

    `settings` suit a worker of one queue: they route no work to other queues, and name the stack's Redis unless
    another was configured.
    """

    client: Client
    settings: Settings
    stack: Stack | None

    async def has_worker(self, task_queue: str) -> bool:
        return self.stack.is_served(task_queue) if self.stack else await has_poller(self.client, task_queue)


def with_defaults(settings: Settings, **defaults: float) -> Settings:
    return settings.model_copy(
        update={name: value for name, value in defaults.items() if getattr(settings, name) is None}
    )


def own_queue(tenant: str, task_id: str) -> str:
    """Name the queue of a worker that serves one task alone."""
    return f"ditto-task/{tenant}/{task_id}"


def has_standing_worker(settings: Settings) -> bool:
    """Tell, starting nothing, whether tasks go to the user's workers or to a running `dittoctl dev`."""
    if temporal_config().get("target_host"):
        return True
    return Stack.running(settings.home) is not None and Stack(settings.home).is_served(settings.task_queue)


@asynccontextmanager
async def connect(
    settings: Settings, *, notice: Callable[[str], None] | None = None, plugin: bool = True
) -> AsyncIterator[Connection]:
    config = temporal_config()
    settings = settings.model_copy(update={"model_queue": None, "sandbox_queue": None})
    async with AsyncExitStack() as held:
        stack = None
        if not config.get("target_host"):
            stack = await held.enter_async_context(
                Stack(settings.home, redis=settings.redis_url is None, notice=notice)
            )
            config = {"target_host": stack.temporal_address}
            settings = settings.model_copy(update={"redis_url": settings.redis_url or stack.redis_url})
            settings = with_defaults(settings, outage_seconds=_EMBEDDED_OUTAGE_SECONDS, hand_on_seconds=0)
        client = await held.enter_async_context(
            connect_temporal(config, settings, notice=notice, plugin=plugin)
        )
        yield Connection(client, settings, stack)
