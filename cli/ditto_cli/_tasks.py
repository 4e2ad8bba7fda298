"""Reaches a task that exists, without ever running its activities."""

import asyncio
import time
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

from temporalio import activity
from temporalio.common import RawValue
from temporalio.worker import Worker

from ditto_activities._bundled import bundled
from ditto_dev._connection import Connection, own_queue
from ditto_dev._replay import replay_progress
from ditto_runtime import Ditto, DittoError, DittoPlugin, Progress, TaskHandle, TaskInfo
from ditto_runtime._approvals import APPROVE, DENY
from ditto_runtime._components import Components
from ditto_runtime._gates import Answer

from ._loading import load_modules
from ._options import Payload
from ._output import Output
from ._session import connected

RESUME = "Run its command again with the same --id, or start a worker on its queue."
_CANCEL_SECONDS = 60


@activity.defn(dynamic=True)
async def _refuse(arguments: Sequence[RawValue]) -> None:
    """Stand in for every local activity, since a worker replays only those that it has."""
    raise DittoError("CANCELLED", "The task was cancelled.")


@dataclass(frozen=True)
class Found:
    """`modules` are those of --load."""

    connection: Connection
    handle: TaskHandle[Any]
    tenant: str
    info: TaskInfo
    served: bool
    modules: Sequence[object]

    @cached_property
    def components(self) -> Components:
        return Components().add(bundled(), *self.modules)

    @property
    def is_loaded(self) -> bool:
        return self.info.workflow in self.components.workflows

    async def progress(self) -> Progress | None:
        """Ask the worker, or else replay the history here. None means that no worker has begun the task."""
        if self.served:
            return await self.handle.progress()
        if not self.is_loaded:
            raise DittoError(
                "NO_WORKER",
                f"No worker can say where task {self.handle.id} is. Name the file of {self.info.workflow} with --load.",
            )
        history = await self.handle.workflow.fetch_history()
        progress = await replay_progress(history, self.components.workflows.values())
        if progress is None:
            return None
        answered: list[str] = []  # Signals that no worker has seen are answers all the same.
        for event in history.events:
            signal = event.workflow_execution_signaled_event_attributes
            if event.HasField("workflow_task_completed_event_attributes"):
                answered.clear()
            elif signal.signal_name in (APPROVE, DENY):
                with suppress(ValueError):
                    [given] = await self.connection.client.data_converter.decode(
                        signal.input.payloads, [Answer]
                    )
                    answered.append(given.id)
        waiting = [a for a in progress.approvals if a.id not in answered and a.expires_at > time.time()]
        return progress.model_copy(update={"approvals": tuple(waiting)})

    async def cancel(self) -> str | None:
        """Cancel the task and wait for its end. If it has not ended, say what remains."""
        await self.handle.cancel()
        if self.served:
            await self._end()
        elif self.info.task_queue != own_queue(self.tenant, self.handle.id):
            # A worker with no activities would fail the local activities of the queue's other tasks.
            return f"It ends when a worker next serves the task queue {self.info.task_queue}."
        elif not self.is_loaded:
            return f"To end it now, cancel it again and name the file of {self.info.workflow} with --load."
        else:
            async with Worker(
                self.connection.client,
                task_queue=self.info.task_queue,
                plugins=[DittoPlugin(self.components.workflows.values())],
                activities=[_refuse],
                no_remote_activities=True,
                disable_eager_activity_execution=True,
            ):
                await self._end()
        if (await self.handle.describe()).status != "running":
            return None
        return (
            f"It has not ended in {_CANCEL_SECONDS} s: an effect may still be running. See `dittoctl status`."
        )

    async def _end(self) -> None:
        with suppress(DittoError, TimeoutError):
            await asyncio.wait_for(self.handle.result(), _CANCEL_SECONDS)


@asynccontextmanager
async def existing(out: Output, id: str, tenant: str, load: Sequence[str] = ()) -> AsyncIterator[Found]:
    modules = load_modules(load)
    async with connected(out) as connection:
        handle = Ditto(connection.client, tenant=tenant).task(id)
        info = await handle.describe()
        yield Found(connection, handle, tenant, info, await connection.has_worker(info.task_queue), modules)


async def answer(
    out: Output,
    verb: Literal["approve", "deny"],
    id: str,
    tenant: str,
    ask_id: str | None,
    load: Sequence[str],
    **fields: Any,
) -> Payload:
    async with existing(out, id, tenant, load) as task:
        if task.info.status != "running":
            raise DittoError("TASK_ENDED", f"Task {id} has already ended.")
        progress = await task.progress()
        waiting = {each.id: each for each in progress.approvals} if progress else {}
        if ask_id is None and len(waiting) == 1:
            [ask_id] = waiting
        if ask_id is None or ask_id not in waiting:
            has = f"no ask {ask_id}" if ask_id else f"{len(waiting)} asks"
            which = f"Name one of: {', '.join(waiting)}." if waiting else "Nothing needs an answer."
            raise DittoError("NOT_WAITING", f"Task {id} has {has} waiting. {which}")
        if task.served:
            await getattr(task.handle, verb)(ask_id, **fields)
        else:  # Temporal keeps a signal for the next worker, while an update needs one now.
            await task.handle.workflow.signal(
                APPROVE if verb == "approve" else DENY, Answer(id=ask_id, **fields)
            )
    status = {"approve": "approved", "deny": "denied"}[verb]
    out.say(f"{status.capitalize()} {waiting[ask_id].tool} ({ask_id}).")
    if not task.served:
        deadline = time.strftime("%F %T", time.localtime(waiting[ask_id].expires_at))
        out.say(
            f"The task has no worker, and the ask expires if it has none by {deadline}. {RESUME}", "yellow"
        )
    return {"task_id": id, "ask_id": ask_id, "status": status, "has_worker": task.served}
