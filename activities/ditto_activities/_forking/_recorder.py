"""Gathers from the stores what a rehearsal needs of a task."""

from collections.abc import Sequence
from typing import Any

from pydantic import JsonValue

from ditto_runtime import (
    DittoError,
    MemoryRecord,
    ModelStep,
    TaskHandle,
    ToolDispatchResult,
    ToolOutput,
    ToolStep,
    digest,
)
from ditto_runtime._internal import RunSummary, clipped, nodes, whole_numbers

from .._engine.effects._superseding import SAVED_CALL
from .._engine.forks import _changes
from .._engine.forks._changes import Change
from .._engine.forks._rehearsing import RecordedEffect, Recording, shown_digest
from .._engine.stores._bundle import Stores
from .._engine.stores._memos import records_of
from .._engine.stores._origins import tree_of
from .._engine.stores._receipt import UNDO, Receipt, Settled
from .._engine.transcript._reader import read_steps, spent_in
from .._engine.transcript._records import AnyStep
from .._families.agent._session_forks import read_turns
from ._fork import read_prefix
from ._launch import read_launch

_NOT_APPROVED = ("ask_denied", "ask_unresolved", "ask_expired")


async def record_task(handle: TaskHandle[Any], stores: Stores) -> Recording:
    launch, tenant = await read_launch(handle, stores), handle._tenant
    id = launch.task["id"]
    turns = [*(await read_turns(stores, tenant, id)).values()]
    steps = await read_steps(stores, tenant, id, requests=False)
    calls = [each for each in steps if isinstance(each, ToolStep)]
    tree = await tree_of(stores._database, tenant, id)
    earlier = (await read_prefix(stores, tenant, launch.origin)).spent
    changes, memory = await _changes_of(stores, tenant, tree)
    if turns:
        last = turns[-1][1]
        outcome: Any = last.model_dump(mode="json") if last else _last_reply(steps)
    else:
        outcome = await _outcome(handle, steps)
    return Recording(
        version=1,
        workflow=launch.workflow,
        task=launch.task,
        messages=tuple(message for message, _ in turns),
        summary=summarize(id, outcome, steps),
        effects=(*await _effects_of(stores, tenant, tree, calls, earlier), *changes),
        reads=await _reads_of(stores, tenant, tree),
        refusals={
            shown_digest(each.tool, each.arguments): Settled(
                output=ToolOutput.error(each.output), code=each.code, gate=each.gate
            )
            for each in calls
            if each.gate and each.gate.verdict in _NOT_APPROVED
        },
        memory=memory,
    )


def summarize(id: str, outcome: JsonValue | DittoError, steps: Sequence[AnyStep]) -> RunSummary:
    spent = spent_in(steps)
    cost = spent.usage.cost if spent.model_calls else 0
    if isinstance(outcome, DittoError):
        return RunSummary(task_id=id, error_code=outcome.code, error=outcome.message, cost=cost)
    if isinstance(outcome, dict) and outcome.keys() >= {"stop_reason", "turns"}:  # An agent's result.
        outcome = outcome.get("detail") if outcome.get("answer") is None else outcome["answer"]
    return RunSummary(task_id=id, answer=outcome, cost=cost)


async def _outcome(handle: TaskHandle[Any], steps: Sequence[AnyStep]) -> JsonValue | DittoError:
    try:
        status = (await handle.describe()).status
    except DittoError as error:
        if error.code != "TASK_NOT_FOUND":
            raise
        return _last_reply(steps)
    if status == "running":
        raise DittoError("INVALID_INPUT", f"Task {handle.id} is running. Only an ended one can be rehearsed.")
    try:
        result: JsonValue = await handle.result()
    except DittoError as error:
        if error.code == "TEMPORAL_ERROR":
            raise
        return error
    return result


def _last_reply(steps: Sequence[AnyStep]) -> str | None:
    replies = [each.reply for each in steps if isinstance(each, ModelStep) and each.reply and not each.depth]
    return replies[-1].text if replies else None


async def _effects_of(
    stores: Stores, tenant: str, tree: Sequence[str], calls: Sequence[ToolStep], earlier: frozenset[str]
) -> list[RecordedEffect]:
    """Receipts of other tasks count too where they answered this one: a fork's parent's, or a business key's."""
    receipts = stores.receipts(tenant)
    found = {each.key: each for each in await receipts._of_tasks(tree)}
    shown = {each.receipt: each.arguments for each in calls if each.receipt}
    for key in {*shown, *earlier} - found.keys():
        if receipt := await receipts.get(key):
            found[key] = receipt
    return [
        _effect(each, shown.get(each.key))
        for each in sorted(found.values(), key=lambda each: each.created_at)
        if each.fence
        and each.arguments_digest
        and not each.key.startswith(UNDO)
        and not (each.result and each.result.task_id)
    ]


def _effect(receipt: Receipt, shown: JsonValue) -> RecordedEffect:
    result = receipt.result
    return RecordedEffect(
        key=receipt.key,
        tool=receipt.tool,
        digests=(receipt.arguments_digest, digest(whole_numbers(receipt.arguments))),
        arguments=shown if result is None or result.arguments is None else result.arguments,
        state=receipt.state,
        edited=any(each.edited for each in receipt.approvals),
        result=result.model_dump(mode="json", exclude_defaults=True) if result else None,
    )


async def _reads_of(
    stores: Stores, tenant: str, tree: Sequence[str]
) -> dict[str, tuple[ToolDispatchResult, ...]]:
    reads: dict[str, list[ToolDispatchResult]] = {}
    for task in tree:
        async for record in records_of(stores.memory, tenant, task, "call/"):
            result = ToolDispatchResult.model_validate(record.content, extra="ignore")
            named = SAVED_CALL.fullmatch(str(record.key))
            if (
                named
                and result.receipt is None
                and result.code not in ("PERMISSION_DENIED", "TOOL_NOT_FOUND")
            ):
                reads.setdefault(named["digest"], []).append(result)
    return {name: tuple(results) for name, results in reads.items()}


async def _changes_of(
    stores: Stores, tenant: str, tree: Sequence[str]
) -> tuple[list[RecordedEffect], dict[str, MemoryRecord | None]]:
    effects, memory = [], dict[str, MemoryRecord | None]()
    for task in tree:
        async for record in records_of(stores.memory, tenant, task, _changes.PREFIX):
            change = Change.model_validate(record.content, extra="ignore")
            arguments = change.arguments
            if change.node == nodes.MEMORY_WRITE.name and isinstance(change.result, list):
                ids = [str(each) for each in change.result]
                written = await stores.memory.get(tenant, ids=ids)
                drafts = [
                    each.model_dump(mode="json", exclude={"id"}, exclude_defaults=True) for each in written
                ]
                arguments = clipped({"memories": [*drafts]})
                memory = dict.fromkeys(ids) | memory
            memory = {each.id: each for each in change.before} | memory
            effects.append(
                RecordedEffect(
                    key=str(record.key),
                    tool=change.node,
                    digests=(change.likeness or change.digest,),
                    arguments=arguments,
                    result=change.result,
                )
            )
    return effects, memory
