"""Reaches a task that exists, without ever running its activities."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any, Literal, NamedTuple

from ditto_dev._connection import Connection
from ditto_runtime import Ditto, DittoError, TaskHandle, TaskInfo

from ._options import Payload
from ._output import Output
from ._session import connected

RESUME = "Run its command again with the same --id, or start a worker on its queue."


class Found(NamedTuple):
    connection: Connection
    handle: TaskHandle[Any]
    info: TaskInfo
    served: bool


@asynccontextmanager
async def existing(out: Output, id: str, tenant: str) -> AsyncIterator[Found]:
    async with connected(out) as connection:
        handle = Ditto(connection.client, tenant=tenant).task(id)
        info = await handle.describe()
        yield Found(connection, handle, info, await connection.has_worker(info.task_queue))


async def answer(
    out: Output, verb: Literal["approve", "deny"], id: str, tenant: str, ask_id: str | None, **fields: Any
) -> Payload:
    async with existing(out, id, tenant) as task:
        if task.info.status != "running":
            raise DittoError("TASK_ENDED", f"Task {id} has already ended.")
        if not task.served:
            raise DittoError("NO_WORKER", f"Task {id} has no worker to take the answer. {RESUME}")
        waiting = [each.id for each in (await task.handle.progress()).approvals]
        if ask_id is None and len(waiting) != 1:
            which = f"Name one of: {', '.join(waiting)}." if waiting else "Nothing needs an answer."
            raise DittoError("NOT_WAITING", f"Task {id} has {len(waiting)} asks waiting. {which}")
        ask_id = ask_id or waiting[0]
        await getattr(task.handle, verb)(ask_id, **fields)
    status = {"approve": "approved", "deny": "denied"}[verb]
    out.say(f"{status.capitalize()} {ask_id}.")
    return {"task_id": id, "ask_id": ask_id, "status": status}
