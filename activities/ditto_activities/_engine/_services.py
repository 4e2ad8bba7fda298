"""What a worker's activities share."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING

from ditto_runtime import Gate, OutputSink, ToolContext

from ._background import Background
from ._cache import SizedCache
from ._scratch import Scratch
from ._settings import Settings
from .effects._registry import Registry
from .mcp._connections import Connections
from .stores._bundle import Stores

if TYPE_CHECKING:
    from .._sandbox import Sandbox


@dataclass
class Services:
    """Open for as long as a worker runs. Redis, models and the sandbox connect on first use."""

    settings: Settings
    stores: Stores
    tools: Registry
    gates: Sequence[Gate] = ()
    extensions: Sequence[object] = ()
    output: OutputSink | None = None
    drain_seconds: float | None = None
    """How long a stopping worker lets a started effect run. None is up to the effect's own timeout."""
    background: Background = field(default_factory=Background)
    scratch: Scratch = field(default_factory=Scratch)
    prompt_parts: SizedCache[bytes] = field(default_factory=lambda: SizedCache(16 * 2**20))
    """Artifacts that were sent to a model lately, by tenant and hash."""

    def __post_init__(self) -> None:
        # Imported here, so that a client that only opens the stores does not load redis and httpx.
        from .context._contexts import Contexts
        from .models import Models

        self.contexts: Contexts = Contexts(self.settings, self.stores.memory)
        self.models: Models = Models(self.settings)
        self.mcp = Connections(self.settings)

    @staticmethod
    def of(context: ToolContext) -> "Services":
        """Give a bundled tool the services of the worker that runs it."""
        services = context.get_extension(Services)
        assert services is not None
        return services

    @cached_property
    def sandbox(self) -> "Sandbox":
        from .._sandbox import Sandbox

        return Sandbox(self.settings.sandbox)

    async def close(self) -> None:
        await self.background.close()
        await self.mcp.close()
        await self.models.aclose()
        await self.contexts.close()
        await self.stores.close()
        self.scratch.close()
