"""The plugin that gives a worker the node activities."""

import asyncio
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from importlib import import_module

from temporalio.plugin import SimplePlugin
from temporalio.worker import ReplayerConfig, WorkerConfig

from ditto_runtime import DittoError, DittoPlugin, MemoryStore, OutputSink
from ditto_runtime._internal import SHUTDOWN_GRACE, Components, UndoLoop, inherit_id

from ._engine._scratch import Scratch
from ._engine._services import Services
from ._engine._settings import Settings
from ._engine.effects._registry import Registry
from ._engine.nodes._activity import define_activities
from ._engine.operations._encryption import check_encrypts
from ._engine.stores._bundle import Stores, refuse_newer_database
from ._engine.stores._checked_memory import CheckedMemory


class WorkerPlugin(SimplePlugin):
    """Give it to a `Worker` whose client has the `DittoPlugin`. It keeps the stores open while the worker runs.

    `components` are Loops' workflow classes, Graphs, tools, gates, models, a hook, or modules that hold them. The
    bundled workflows and tools are there too. With `bundled=False` it imports only what `components` need, such as
    the tools behind an `Agent`. Tools find each of `extensions` by its type in their `ToolContext`.

    A `Replayer` takes it too. It then has every workflow that the worker has, and opens no store.
    """

    def __init__(
        self,
        *components: object,
        settings: Settings | None = None,
        memory: MemoryStore | None = None,
        output: OutputSink | None = None,
        extensions: Sequence[object] = (),
        passthrough: Sequence[str] = (),
        bundled: bool = True,
    ) -> None:
        self._settings = settings or Settings.load()
        own = Components().add(*components)
        found = Components().add(_bundle(own, is_whole=bundled))
        _refuse_reserved_names(own, found)
        found.add(*components)
        self._tools = Registry(found.tools.values(), self._settings.allowed_tools)
        for tool in own.tools.values():  # A faulty schema fails now, not in the first task.
            self._tools.schema(tool)
        self._tools.refuse_gated_local_tools(found.gates)
        self._workflows = DittoPlugin(*found.workflows.values(), passthrough=passthrough)
        self._gates, self._models, self._hook = list(found.gates.values()), found.models, found.hook
        self._memory = None if memory is None else CheckedMemory(memory)
        self._output, self._extensions = output, extensions
        self._services: Services | None = None
        self._opening = asyncio.Lock()
        self._users = 0
        self._drain_seconds: float | None = None
        super().__init__(
            "ditto.WorkerPlugin",
            activities=[*define_activities(self._settings, self._open), inherit_id],
            run_context=self._in_use,
        )

    def configure_worker(self, config: WorkerConfig) -> WorkerConfig:
        check_encrypts(config["client"].data_converter, self._settings)
        if self._services is None:
            refuse_newer_database(self._settings)
        if (grace := config.get("graceful_shutdown_timeout")) and grace is not SHUTDOWN_GRACE:
            self._drain_seconds = grace.total_seconds()
        if self._settings.cached_workflows is not None:
            config["max_cached_workflows"] = self._settings.cached_workflows
        config = self._workflows.configure_worker(super().configure_worker(config))
        if workflows := config.get("workflows"):  # A worker that has only tools must not poll for workflows.
            config["workflows"] = list(dict.fromkeys([*workflows, UndoLoop]))
        return config

    def configure_replayer(self, config: ReplayerConfig) -> ReplayerConfig:
        config["workflows"] = [*config["workflows"], UndoLoop]
        return self._workflows.configure_replayer(config)

    async def _open(self) -> Services:
        # On first use and not when the worker starts: Temporal cannot shut down a worker that failed to start.
        if self._services is None:
            async with self._opening:
                if self._services is None:
                    stores = await Stores.open(self._settings, memory=self._memory)
                    self._services = Services(
                        self._settings,
                        stores,
                        self._tools,
                        self._gates,
                        self._extensions,
                        self._output,
                        self._models,
                        self._hook,
                    )
                    self._services.notifier.start()
                    await asyncio.to_thread(Scratch.sweep)
        self._services.drain_seconds = self._drain_seconds
        return self._services

    @asynccontextmanager
    async def _in_use(self) -> AsyncIterator[None]:
        self._users += 1
        try:
            yield
        finally:
            self._users -= 1
            if not self._users and self._services is not None:
                services, self._services = self._services, None
                await services.close()


def _bundle(own: Components, *, is_whole: bool) -> Sequence[object]:
    """Give every family, or else the tools of those whose workflows are among `own`."""
    modules = {each.__module__ for each in own.workflows.values()}
    named = {module.split(".")[1] for module in modules if module.startswith("ditto_workflows.")}
    if not (is_whole or named):
        return ()
    families = import_module("._families", __package__)
    bundle: Sequence[object] = families.FAMILIES if is_whole else families.tools_of(named)
    return bundle


def _refuse_reserved_names(own: Components, bundle: Components) -> None:
    """A later release can then add tools without colliding with anyone's."""
    for name, tool in own.tools.items():
        if bundle.tools.get(name) is not tool and (name in bundle.tools or name.startswith("ditto_")):
            whose = (
                "a bundled tool's"
                if name in bundle.tools
                else "kept for bundled tools, as is any ditto_ name"
            )
            raise DittoError(
                "DUPLICATE_NAME",
                f'The name {name!r} is {whose}. Give yours another, as in @tool("my_{name}").',
            )
