"""Connects to the Temporal that is configured, or else to the embedded stack."""

import asyncio
import logging
import time
from collections.abc import AsyncIterator, Callable
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass

from temporalio.api.enums.v1 import TaskQueueType
from temporalio.api.taskqueue.v1 import TaskQueue
from temporalio.api.workflowservice.v1 import DescribeTaskQueueRequest
from temporalio.client import Client
from temporalio.envconfig import ClientConfig, ClientConnectConfig

from ditto_activities import Settings, data_converter
from ditto_activities._engine._settings import environment
from ditto_activities._engine.operations._encryption import MissingKey
from ditto_activities._engine.operations._tracing import tracing
from ditto_runtime import DittoError

from ._stack import Stack

_CONNECT_SECONDS = 20
_EMBEDDED_OUTAGE_SECONDS = 10  # Someone is watching, and would rather be told.
_POLL_AGE_SECONDS = 75  # An idle worker renews its poll each minute.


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
        """Tell whether a worker serves the queue. A user's Temporal may count one that died a minute ago."""
        if self.stack is not None:
            return self.stack.is_served(task_queue)
        described = await self.client.workflow_service.describe_task_queue(
            DescribeTaskQueueRequest(
                namespace=self.client.namespace,
                task_queue=TaskQueue(name=task_queue),
                task_queue_type=TaskQueueType.TASK_QUEUE_TYPE_WORKFLOW,
            ),
            retry=True,
        )
        return any(
            time.time() - each.last_access_time.seconds < _POLL_AGE_SECONDS for each in described.pollers
        )


def with_defaults(settings: Settings, **defaults: float) -> Settings:
    return settings.model_copy(
        update={name: value for name, value in defaults.items() if getattr(settings, name) is None}
    )


def own_queue(tenant: str, task_id: str) -> str:
    """Name the queue of a worker that serves one task alone."""
    return f"ditto-task/{tenant}/{task_id}"


def temporal_config() -> ClientConnectConfig:
    """Read Temporal's own variables and profile. Without a `target_host`, the embedded stack is meant."""
    try:
        return ClientConfig.load_client_connect_config(override_env_vars=environment())
    except (RuntimeError, ValueError) as error:
        raise DittoError("INVALID_SETTINGS", f"Temporal's settings are invalid: {error}") from None


def has_standing_worker(settings: Settings) -> bool:
    """Tell, starting nothing, whether tasks go to the user's workers or to a running `dittoctl dev`."""
    if temporal_config().get("target_host"):
        return True
    return Stack.running(settings.home) is not None and Stack(settings.home).is_served(settings.task_queue)


@asynccontextmanager
async def connect(
    settings: Settings, *, notice: Callable[[str], None] | None = None, plugin: bool = True
) -> AsyncIterator[Connection]:
    """Without the `DittoPlugin`, which loads Temporal's worker, each `Worker` on the client must bring its own."""
    config, converter = temporal_config(), data_converter(settings)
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
        if plugin:
            from ditto_runtime import DittoPlugin

            config["plugins"] = [DittoPlugin()]
        interceptors = held.enter_context(tracing(notice or logging.getLogger("ditto").warning))
        try:
            connecting = Client.connect(**config, data_converter=converter, interceptors=interceptors)
            client = await asyncio.wait_for(connecting, _CONNECT_SECONDS)
        except (RuntimeError, ValueError, TimeoutError) as error:
            reason = " ".join(str(error).split())[:300] or f"no answer in {_CONNECT_SECONDS} s"
            raise DittoError(
                "TEMPORAL_UNAVAILABLE",
                f"Cannot reach Temporal at {config['target_host']}. Check TEMPORAL_ADDRESS and the TLS or API key "
                f"settings, or unset it to use the embedded server. ({reason})",
            ) from None
        try:
            yield Connection(client, settings, stack)
        except MissingKey as error:
            raise DittoError("MISSING_KEY", str(error)) from None
