"""Shows the effects that need a person. They come from the stores, so they are current whatever a result says."""

import asyncio
import json
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import asynccontextmanager
from typing import TypeVar

from ditto_activities import Receipt, Settings, Stores
from ditto_activities._internal import (
    has_begun,
    has_tasks,
    idempotency_key,
    unknown_by_task,
    unknown_by_tenant,
)
from ditto_runtime import DittoError
from ditto_runtime._internal import clipped, clipped_text, escaped

from ._errors import Done
from ._lines import Line
from ._output import Output, dittoctl

T = TypeVar("T")

_STORE_SECONDS = 10
_SHOWN = 10
_TENANTS_NAMED = 100
_NOTE_CHARACTERS = 300
_OTHER_STORES = "Give this command the workers' DITTO_DATABASE_URL or DITTO_HOME."


def describe_hold(key: str, tenant: str) -> Line:
    return [
        ("The task is held until an unknown outcome is resolved.", "bold yellow"),
        f"\n  {how_to_resolve(key, tenant)}",
    ]


def how_to_resolve(key: str, tenant: str) -> str:
    return f"Check the target, then run {dittoctl('resolve', key, tenant=tenant)} with --applied or --not-applied."


def list_unknown(out: Output, receipts: Sequence[Receipt], tenant: str, if_none: str) -> None:
    """Give each with what a person needs in order to look it up at the target."""
    if not receipts:
        out.say(if_none)
    for receipt in receipts:
        sent = time.strftime("%F %T", time.localtime(receipt.sent_at or receipt.created_at))
        arguments = escaped(json.dumps(clipped(receipt.arguments), ensure_ascii=False))
        out.say([(f"Task {receipt.task}", "bold"), f", {sent}: {receipt.tool} {arguments}"])
        out.say(f"  {_why(receipt)}")
        out.say(f"  Its idempotency key is {idempotency_key(tenant, receipt.key)}.", "dim")
        out.say(f"  {how_to_resolve(receipt.key, tenant)}", "yellow")


async def list_unknown_of_tenant(out: Output, tenant: str) -> list[Receipt]:
    async with await Stores.open() as stores:
        found, counts = await stores.receipts(tenant).unknown(), await unknown_by_tenant(stores)
        if not counts and not await has_tasks(stores, tenant):
            out.note(f"These stores know no task of the tenant {tenant}. {_OTHER_STORES}", "yellow")
    list_unknown(out, found, tenant, f"Tenant {tenant} has no unknown effects.")
    others = [f"{name} ({count})" for name, count in counts.items() if name != tenant]
    if others:
        more = f" and {len(others) - _TENANTS_NAMED} more" if len(others) > _TENANTS_NAMED else ""
        out.say(
            f"Other tenants have some: {', '.join(others[:_TENANTS_NAMED])}{more}. Name one with --tenant."
        )
    return found


def _why(receipt: Receipt) -> str:
    """A tool or its target wrote the note."""
    why = receipt.note or "The worker stopped before it stored a result."
    return escaped(clipped_text(why, _NOTE_CHARACTERS))


async def show_unknown(show: Callable[[Line], None], stores: Stores, tenant: str, id: str) -> list[str]:
    """Name a task's unknown effects, its children's included, and the calls that a resolution has left to make."""
    receipts = await stores.receipts(tenant)._of_tree(id)
    unknown = [each for each in receipts if each.state == "unknown"]
    for receipt in unknown[:_SHOWN]:
        heading = (f"The outcome of {receipt.tool} is unknown: ", "bold yellow")
        show([heading, f"{_why(receipt)}\n  {how_to_resolve(receipt.key, tenant)}"])
    if len(unknown) > _SHOWN:
        rest = dittoctl("receipts", id, "--unknown", tenant=tenant)
        show([(f"{len(unknown) - _SHOWN} more are unknown. See: {rest}", "yellow")])
    for receipt in [each for each in receipts if _is_left_to_make(each, receipts)][:_SHOWN]:
        show([(f"{receipt.key} was resolved as not applied, and has not been sent again.", "yellow")])
    return [each.key for each in unknown]


def _is_left_to_make(receipt: Receipt, others: list[Receipt]) -> bool:
    if receipt.state != "failed" or not (receipt.result and receipt.result.by_operator):
        return False
    call = (receipt.tool, receipt.arguments_digest)
    later = [each for each in others if each.created_at > receipt.created_at and each.state != "failed"]
    return all((each.tool, each.arguments_digest) != call for each in later)


async def task_unknown(
    out: Output, show: Callable[[Line], None], settings: Settings, tenant: str, id: str, *, begun: bool
) -> list[str] | None:
    """As `show_unknown`, for a command that goes on without the stores. None means that it cannot tell."""

    async def read(stores: Stores) -> list[str]:
        if begun and not await has_begun(stores, tenant, id):
            raise DittoError("WRONG_STORE", f"These stores do not know the task. {_OTHER_STORES}")
        return await show_unknown(show, stores, tenant, id)

    return await _if_readable(out, settings, read)


@asynccontextmanager
async def ending_with_unknown(out: Output, settings: Settings, tenant: str, id: str) -> AsyncIterator[None]:
    """Name a task's unknown effects after the block has given its result or its failure."""

    async def show() -> None:
        out.unknown = await task_unknown(out, out.note, settings, tenant, id, begun=False) or []

    try:
        yield
    except (DittoError, Done):
        await show()
        raise
    await show()


async def tenant_unknown(out: Output, settings: Settings, tenant: str) -> dict[str, list[str]] | None:
    """Give the unknown receipts' keys by task. None means that it cannot tell."""

    async def read(stores: Stores) -> dict[str, list[str]]:
        if not await has_tasks(stores, tenant):
            raise DittoError("WRONG_STORE", f"These stores know no task of the tenant. {_OTHER_STORES}")
        return await unknown_by_task(stores, tenant)

    return await _if_readable(out, settings, read)


async def _if_readable(out: Output, settings: Settings, read: Callable[[Stores], Awaitable[T]]) -> T | None:
    try:
        async with asyncio.timeout(_STORE_SECONDS), await Stores.open(settings) as stores:
            return await read(stores)
    except DittoError as error:
        why = error.message
    except TimeoutError:
        why = f"The stores did not answer in {_STORE_SECONDS} s."
    out.note(f"Unknown effects cannot be shown. {why}", "yellow")
    return None
