"""Tells the log, the metrics and the worker's hook of what needs a person. It needs nothing but the database."""

import asyncio
import contextvars
import logging
import time
from collections.abc import Coroutine
from contextlib import suppress
from typing import Any

from temporalio import activity
from temporalio.common import MetricMeter
from temporalio.runtime import Runtime

from ditto_runtime import Approval, DittoError, Notice, ToolError, digest
from ditto_runtime._internal import Hook, invoke

from ..stores._database import Database
from ..stores._outbox import Outbox
from ..stores._receipts import Receipts
from ._running import bounded

SWEEP_SECONDS = 15.0
_HOOK_SECONDS = 30
_LONGEST_DELAY_SECONDS = 3600
_FLUSH_SECONDS = 5

_log = logging.getLogger("ditto.effects")


class Notifier:
    """Whatever a crash or a failing hook leaves untold, a later sweep of any worker finds."""

    def __init__(self, database: Database, hook: Hook | None) -> None:
        self._database, self._outbox, self._hook = database, Outbox(database), hook
        self._telling: set[asyncio.Task[None]] = set()
        self._sweeping: asyncio.Task[None] | None = None

    def start(self) -> None:
        # Its own context, or its log records would be labelled with the activity that happened to start it.
        self._sweeping = asyncio.create_task(self._keep_sweeping(), context=contextvars.Context())

    def unknown(self, tenant: str, key: str) -> None:
        """Tell of this receipt in the background, if it is unknown and nobody has."""
        self._in_background(self._tell_of_unknown(tenant, key))

    async def ask(self, tenant: str, task: str, approval: Approval, occasion: str) -> None:
        """Store the notice, and tell of it in the background. An equal ask is new on another `occasion`."""
        if self._hook is not None:
            notice = Notice(
                id=digest([tenant, approval.id, occasion])[:32],
                kind="ask",
                tenant=tenant,
                task_id=task,
                tool=approval.tool,
                message=approval.prompt,
                approval=approval,
            )
            await self._outbox.add(notice, self._hook.name)
            self._in_background(self._deliver(notice))

    async def sweep(self) -> None:
        for notice in await self._outbox.unnoticed():
            await self._record(notice)
        gauge = _meter().create_gauge("ditto_unknown_effects_open", "Effects that are unknown now.")
        gauge.set(await self._outbox.count_unknown())
        for notice in await self._outbox.due(self._hook.name) if self._hook else ():
            self._in_background(self._deliver(notice, is_late=True))

    async def close(self) -> None:
        """A command's own worker ends with its task, so the hook gets a moment to finish."""
        if self._telling:
            await asyncio.wait(self._telling, timeout=_FLUSH_SECONDS)
        tasks = [*self._telling, *filter(None, [self._sweeping])]
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)

    async def _keep_sweeping(self) -> None:
        while True:
            await asyncio.sleep(SWEEP_SECONDS)
            with suppress(DittoError):
                await self.sweep()

    def _in_background(self, work: Coroutine[Any, Any, None]) -> None:
        async def run() -> None:
            with suppress(DittoError):  # The database is down.
                await work

        task = asyncio.create_task(run())
        self._telling.add(task)
        task.add_done_callback(self._telling.discard)

    async def _tell_of_unknown(self, tenant: str, key: str) -> None:
        for notice in await self._outbox.unnoticed(tenant, key):
            await self._record(notice)
            await self._deliver(notice)

    async def _record(self, notice: Notice) -> None:
        if await self._outbox.add(notice, self._hook.name if self._hook else ""):
            # Not its message, which a tool wrote and which may quote a request.
            fields = {"tenant": notice.tenant, "task": notice.task_id, "tool": notice.tool}
            _log.warning(
                "The outcome of %s is unknown. Check the target, then resolve the receipt %s.",
                notice.tool,
                notice.receipt,
                extra={"ditto": fields | {"code": "OUTCOME_UNKNOWN", "receipt": notice.receipt}},
            )
            counter = _meter().create_counter("ditto_unknown_effects", "Effects that have become unknown.")
            counter.add(1, {"tool": notice.tool})

    async def _deliver(self, notice: Notice, *, is_late: bool = False) -> None:
        hook = self._hook
        if hook is None or (attempt := await self._outbox.claim(notice, 2 * _HOOK_SECONDS)) is None:
            return
        if not is_late or await self._is_open(notice):
            try:
                await bounded(lambda: invoke(hook.function, notice), _HOOK_SECONDS)
            except (ToolError, DittoError) as error:
                _log.warning("The hook %s failed, and will be told again: %s", hook.name, error.message)
                delay = SWEEP_SECONDS * 2 ** min(attempt - 1, 10)
                await self._outbox.postpone(notice, min(delay, _LONGEST_DELAY_SECONDS))
                return
        await self._outbox.close(notice)

    async def _is_open(self, notice: Notice) -> bool:
        if notice.approval is not None:
            return time.time() < notice.approval.expires_at
        receipt = await Receipts(self._database, notice.tenant).get(notice.receipt or "")
        return receipt is not None and receipt.result is None


def _meter() -> MetricMeter:
    return activity.metric_meter() if activity.in_activity() else Runtime.default().metric_meter
