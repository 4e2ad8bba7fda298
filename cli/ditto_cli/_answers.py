"""Answers asks, with or without a worker."""

import asyncio
import time
from collections.abc import Sequence
from typing import Any, Literal

import click

from ditto_dev._internal import Connection
from ditto_runtime import Approval, Ditto, DittoError, Progress, TaskHandle
from ditto_runtime._internal import APPROVE, DENY, Answer, validating, watch

from ._asks import describe_ask
from ._options import Payload
from ._output import Output
from ._tasks import ExistingTask, existing, is_served

Verb = Literal["approve", "deny"]

_STATUS = {"approve": "approved", "deny": "denied"}
_EDIT_SECONDS = 10


async def answer(
    out: Output,
    verb: Verb,
    id: str,
    tenant: str,
    ask_id: str | None,
    every: bool,
    load: Sequence[str],
    **fields: Any,
) -> Payload:
    is_edit = fields.get("arguments") is not None
    if every and (ask_id or is_edit):
        raise click.UsageError("--all goes with neither ASK_ID nor --arguments.")
    _check(fields)
    async with existing(out, id, tenant, load) as task:
        if task.info.status != "running":
            raise DittoError("TASK_ENDED", f"Task {id} has already ended.")
        progress = await task.progress()
        waiting = {each.id: each for each in progress.approvals} if progress else {}
        if every and (asks := [(id, each) for each in waiting.values()]):
            return await answer_each(out, task.connection, tenant, verb, asks, **fields)
        if ask_id is None and len(waiting) == 1:
            [ask_id] = waiting
        if progress is None or ask_id is None or ask_id not in waiting:
            has = f"no ask {ask_id}" if ask_id else f"{len(waiting)} asks"
            which = f"Name one of: {', '.join(waiting)}." if waiting else "Nothing needs an answer."
            raise DittoError("NOT_WAITING", f"Task {id} has {has} waiting. {which}")
        await _send(task.handle, verb, ask_id, fields, served=task.served)
        following = await _next_asks(task, progress) if is_edit and task.served else []
    for ask in following:
        out.say(describe_ask(ask, id, tenant))
        if ask.refused_edit:
            raise DittoError(
                "INVALID_INPUT", f"{ask.refused_edit} Nothing was sent. The call now waits as {ask.id}."
            )
    status = _STATUS[verb]
    gated = ", with an edit that the gates rule on again" if is_edit else ""
    out.say(f"{status.capitalize()} {waiting[ask_id].tool} ({ask_id}){gated}.")
    if not task.served:
        deadline = time.strftime("%F %T", time.localtime(waiting[ask_id].expires_at))
        out.say(
            f"The task has no worker, and the ask expires if it has none by {deadline}. {task.how_to_resume}",
            "yellow",
        )
    return {"task_id": id, "ask_id": ask_id, "status": status, "has_worker": task.served}


async def answer_each(
    out: Output,
    connection: Connection,
    tenant: str,
    verb: Verb,
    asks: Sequence[tuple[str, Approval]],
    **fields: Any,
) -> Payload:
    """One that cannot be answered, say because someone else was first, does not stop the others."""
    _check(fields)
    ditto, rows = Ditto(connection.client, tenant=tenant), []
    for id, ask in asks:
        handle = ditto.task(id)
        row: dict[str, Any] = {"task_id": id, "ask_id": ask.id, "tool": ask.tool}
        try:
            await handle.describe()  # This finds a firing's run.
            served = await is_served(connection, handle)
            await _send(handle, verb, ask.id, fields, served=served)
        except DittoError as error:
            out.exit_code = 1
            out.say(f"Task {id}, {ask.tool} ({ask.id}): {error.code}: {error.message}", "red")
            rows.append(row | {"status": "failed", "error": {"code": error.code, "message": error.message}})
            continue
        remark = "" if served else " It has no worker, and needs one before the ask's deadline."
        out.say(f"Task {id}: {_STATUS[verb]} {ask.tool} ({ask.id}).{remark}")
        rows.append(row | {"status": _STATUS[verb], "has_worker": served})
    return {"answers": rows}


def _check(fields: dict[str, Any]) -> None:
    with validating():
        Answer(id="", **fields)


async def _send(
    handle: TaskHandle[Any], verb: Verb, ask_id: str, fields: dict[str, Any], *, served: bool
) -> None:
    if served:
        await getattr(handle, verb)(ask_id, **fields)
    else:  # Temporal keeps a signal for the next worker, while an update needs one now.
        given = Answer(id=ask_id, **fields).model_dump(mode="json", exclude_defaults=True)
        await handle.signal(APPROVE if verb == "approve" else DENY, given)


async def _next_asks(task: ExistingTask, before: Progress) -> list[Approval]:
    """Only a worker can judge an edit. Watch until the task asks again or moves on, for a short while at most."""
    known = {each.id for each in before.approvals}

    async def look() -> list[Approval] | None:
        now = await task.handle.progress()
        asks = [each for each in now.approvals if each.id not in known]
        return asks if asks or now.stages != before.stages else None

    try:
        return await asyncio.wait_for(watch(task.handle, look), _EDIT_SECONDS)
    except TimeoutError:
        return []
