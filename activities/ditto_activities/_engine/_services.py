"""What a worker's activities share."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeVar, cast

from cachetools import LRUCache

from ditto_runtime import Catalog, Gate, OutputSink, ToolContext
from ditto_runtime._internal import Hook

from ._background import Background
from ._json_schema import Schema
from ._scratch import Scratch
from ._settings import Settings
from .context._contexts import Contexts
from .effects._notifier import Notifier
from .effects._registry import Registry
from .events._publisher import Publisher
from .mcp._connections import Connections
from .mcp._tool import RemoteTool
from .models._messages import Model
from .models._models import Models
from .stores._bundle import Stores

T = TypeVar("T")


def _prompt_cache() -> LRUCache[tuple[str, str], bytes]:
    return LRUCache(16 * 2**20, getsizeof=lambda data: len(data) + 300)  # An entry has a cost of its own.


@dataclass
class Services:
    """Open for as long as a worker runs. Redis and models connect on first use."""

    settings: Settings
    stores: Stores
    tools: Registry
    gates: Sequence[Gate] = ()
    extensions: Sequence[object] = ()
    output: OutputSink | None = None
    own_models: Mapping[str, Model] = field(default_factory=dict)
    hook: Hook | None = None
    drain_seconds: float | None = None
    """How long a stopping worker lets a started effect run. None is up to the effect's own timeout."""
    background: Background = field(default_factory=Background)
    scratch: Scratch = field(default_factory=Scratch)
    prompt_parts: LRUCache[tuple[str, str], bytes] = field(default_factory=_prompt_cache)
    """Artifacts that were sent to a model lately, by tenant and hash."""

    def __post_init__(self) -> None:
        self.contexts = Contexts(self.settings, self.stores.memory)
        self.events = Publisher(self.settings, self.stores)
        self.models = Models(self.settings, self.own_models, self.stores._ledger)
        self.notifier = Notifier(self.stores._database, self.hook)
        self._shared: dict[object, Any] = {}
        self.mcp = Connections(self.settings)

    @staticmethod
    def of(context: ToolContext) -> "Services":
        """Give a bundled tool the services of the worker that runs it."""
        services = context.get_extension(Services)
        assert services is not None
        return services

    def mcp_registry(self, catalog: Catalog, name: str) -> Registry:
        """Give a registry of a catalog's one MCP tool, or an empty one if the operator no longer permits it."""
        tools = [RemoteTool(self.mcp, catalog.mcp[name], each) for each in catalog.tools if each.tool == name]
        return Registry(
            [tool for tool in tools if tool.permitted], self.settings.allowed_tools, Schema.of_mcp
        )

    def shared(self, make: Callable[[Settings], T]) -> T:
        """Give the worker's one instance of something that the engine does not know, such as the sandbox."""
        if make not in self._shared:
            self._shared[make] = make(self.settings)
        return cast(T, self._shared[make])

    async def close(self) -> None:
        await self.background.close()
        await self.notifier.close()
        await self.mcp.close()
        await self.models.aclose()
        await self.events.close()
        await self.contexts.close()
        await self.stores.close()
        self.scratch.close()
