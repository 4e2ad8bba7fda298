"""The plugin that gives `@effect` functions their receipts."""

import asyncio
import dataclasses
import logging
from collections.abc import AsyncIterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager
from typing import Any

from temporalio import worker
from temporalio.plugin import SimplePlugin
from temporalio.worker.workflow_sandbox import SandboxedWorkflowRunner

from ditto_runtime import DittoError
from ditto_runtime._internal import SHUTDOWN_GRACE, Hook, check_tenant

from .._background import Background
from .._settings import Settings
from ..effects._notifier import Notifier
from ..stores._bundle import open_sql
from ._decorator import HOST, activity_definition, is_effect
from ._host import ActivityHost, Opened, Site
from ._runs import HEADER, Runs, numbering

_log = logging.getLogger("ditto.effects")


class EffectsPlugin(SimplePlugin):
    """Give it to each `Worker` that runs `@effect` functions. It needs only the SQL database of the settings.

    `hook` is told of each effect whose outcome is unknown. Business keys are shared within a `tenant`.
    """

    def __init__(
        self, hook: Hook | None = None, *, settings: Settings | None = None, tenant: str = "default"
    ) -> None:
        if hook is not None and not isinstance(hook, Hook):
            raise TypeError(
                f"EffectsPlugin takes a @hook function, not {hook!r}. Activities go to the Worker."
            )
        check_tenant(tenant)
        self._hook, self._settings, self._tenant = hook, settings or Settings.load(), tenant
        self._opened: Opened | None = None
        self._opening = asyncio.Lock()
        self._users = 0
        super().__init__("ditto.EffectsPlugin", workflow_runner=_passing_through, run_context=self._in_use)

    def configure_worker(self, config: worker.WorkerConfig) -> worker.WorkerConfig:
        config = super().configure_worker(config)
        grace = config.get("graceful_shutdown_timeout")
        drain = grace.total_seconds() if grace and grace is not SHUTDOWN_GRACE else None
        site = Site(self._settings, self._tenant, Runs(config["client"]), self._open, drain)
        config["interceptors"] = [*config.get("interceptors", ()), _Interceptor(site, config)]
        return config

    async def _open(self) -> Opened:
        async with self._opening:
            if self._opened is None:
                database = await open_sql(self._settings)
                self._opened = Opened(database, Notifier(database, self._hook), Background())
                self._opened.notifier.start()
            return self._opened

    async def _open_early(self) -> None:
        """The hook then hears of what a dead worker left, even if no effect follows. Other activities never wait."""
        try:
            await self._open()
        except DittoError as error:
            _log.warning("No effect is sent until the database opens. %s", error.message)

    @asynccontextmanager
    async def _in_use(self) -> AsyncIterator[None]:
        self._users += 1
        opening = asyncio.create_task(self._open_early())
        try:
            yield
        finally:
            self._users -= 1
            opening.cancel()
            await asyncio.wait([opening])
            if not self._users and self._opened is not None:
                opened, self._opened = self._opened, None
                await opened.background.close()
                await opened.notifier.close()
                await opened.database.close()


def _passing_through(runner: Any) -> Any:
    """Spare each workflow importing this library again, where it shares a module with an activity."""
    if not isinstance(runner, SandboxedWorkflowRunner):
        return runner
    restrictions = runner.restrictions.with_passthrough_modules("ditto_activities", "ditto_runtime")
    return dataclasses.replace(runner, restrictions=restrictions)


@dataclasses.dataclass(eq=False)
class _Interceptor(worker.Interceptor):
    site: Site
    config: worker.WorkerConfig

    def intercept_activity(
        self, next: worker.ActivityInboundInterceptor
    ) -> worker.ActivityInboundInterceptor:
        return _Hosting(next, self.site)

    def workflow_interceptor_class(
        self, input: worker.WorkflowInterceptorClassInput
    ) -> type[worker.WorkflowInboundInterceptor]:
        effects = filter(is_effect, self.config.get("activities", ()))
        return numbering(self.site.runs, {activity_definition(each).name for each in effects})


class _Hosting(worker.ActivityInboundInterceptor):
    def __init__(self, next: worker.ActivityInboundInterceptor, site: Site) -> None:
        super().__init__(next)
        self._site = site

    def init(self, outbound: worker.ActivityOutboundInterceptor) -> None:
        self._outbound = outbound
        super().init(outbound)

    async def execute_activity(self, input: worker.ExecuteActivityInput) -> Any:
        # A process that a pool forks here would inherit the host, but not the event loop.
        if input.executor is None or isinstance(input.executor, ThreadPoolExecutor):
            HOST.set(ActivityHost(self._site, self._outbound.heartbeat, input.headers.get(HEADER)))
        return await self.next.execute_activity(input)
