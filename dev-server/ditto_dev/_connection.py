"""Connects to the Temporal that is configured, or else to the embedded stack."""

from collections.abc import AsyncIterator, Callable
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass

from temporalio.client import Client
from temporalio.envconfig import ClientConfig

from ditto_activities import Settings
from ditto_runtime import DittoError, DittoPlugin

from ._stack import Stack


@dataclass(frozen=True)
class Connection:
    """`settings` name the stack's Redis unless another was configured. `stack` is None for a user's Temporal."""

    client: Client
    settings: Settings
    stack: Stack | None


@asynccontextmanager
async def connect(
    settings: Settings, *, notice: Callable[[str], None] | None = None
) -> AsyncIterator[Connection]:
    try:
        config = ClientConfig.load_client_connect_config(override_env_vars=settings.environment())
    except (RuntimeError, ValueError) as error:
        raise DittoError("INVALID_SETTINGS", f"Temporal's settings are invalid: {error}") from None
    async with AsyncExitStack() as held:
        stack = None
        if not config.get("target_host"):
            stack = await held.enter_async_context(
                Stack(settings.home, redis=settings.redis_url is None, notice=notice)
            )
            config = {"target_host": stack.temporal_address}
            settings = settings.model_copy(update={"redis_url": settings.redis_url or stack.redis_url})
        config["plugins"] = [DittoPlugin()]
        try:
            client = await Client.connect(**config)
        except (RuntimeError, ValueError) as error:
            raise DittoError(
                "TEMPORAL_UNAVAILABLE",
                f"Cannot reach Temporal at {config['target_host']}. Check TEMPORAL_ADDRESS, or unset it to use the "
                f"embedded server. ({' '.join(str(error).split())[:300]})",
            ) from None
        yield Connection(client, settings, stack)
