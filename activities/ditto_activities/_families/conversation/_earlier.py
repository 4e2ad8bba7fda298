"""Tells a conversation what its revisions did. Archives and receipts hold all of it, so nothing is stored twice."""

import json
import re
from collections import defaultdict

from ditto_activities._engine._services import Services
from ditto_activities._engine.stores._receipt import UNDO, Receipt
from ditto_runtime import ToolContext, tool
from ditto_workflows.conversation import Earlier, Effect
from ditto_workflows.conversation._internal import (
    EARLIER,
    SUPERSEDED,
    WAITING,
    Record,
    Revisions,
    Worked,
    child_id,
    cut,
)

from ._folder import read_archives

_REVISIONS = 10
_EFFECTS = 10
_ARGUMENT_CHARACTERS = 500
_TEXT_CHARACTERS = 1000


@tool(EARLIER, effect="read", controller_only=True, fresh=True)
async def read_earlier(wanted: Revisions, context: ToolContext) -> Worked:
    stores, id = Services.of(context).stores, context.task_id
    receipts = stores.receipts(context.tenant)
    own: dict[int, list[Receipt]] = defaultdict(list)
    for receipt in await receipts.of_task(id):
        if step := re.match(r"r(\d+)/work/", receipt.step):
            own[int(step[1])].append(receipt)

    found: list[Earlier] = []
    archives = read_archives(stores.memory, context.tenant, id, "-key")
    newest = await anext(archives, None)
    for revision in range(wanted.last, wanted.first - 1, -1):
        while newest is not None and newest.revision > revision:
            newest = await anext(archives, None)
        record = newest if newest is not None and newest.revision == revision else None
        if record is not None and record.stage in (*WAITING, "answered"):
            continue
        calls = [*own[revision], *await receipts._of_tree(child_id(id, revision))]
        sent = [
            each for each in calls if each.state not in ("failed", "undone") and not each.key.startswith(UNDO)
        ]
        if sent or (record is not None and record.settled == revision and record.stage != "cancelled"):
            found.append(_describe(revision, record, sent))
        if len(found) == _REVISIONS:
            break
    return Worked(revisions=tuple(reversed(found)))


def _describe(revision: int, record: Record | None, sent: list[Receipt]) -> Earlier:
    """A revision has no archive if a fault interrupted its work and a message then outdated it."""
    earlier = Earlier(
        revision=revision,
        status="cancelled",
        reason=SUPERSEDED,
        effects=tuple(map(_effect, sent[:_EFFECTS])),
        effect_count=len(sent),
    )
    if record is None or record.view is None:
        return earlier
    ending = {
        "status": record.stage,
        "reason": record.reason,
        "text": cut(record.view.text, _TEXT_CHARACTERS),
    }
    return earlier.model_copy(update={**ending, "needs": record.needs, "choice": record.choice})


def _effect(receipt: Receipt) -> Effect:
    text = json.dumps(receipt.arguments, ensure_ascii=False)
    return Effect(
        tool=receipt.tool,
        arguments=receipt.arguments if len(text) <= _ARGUMENT_CHARACTERS else cut(text, _ARGUMENT_CHARACTERS),
        state="done" if receipt.state == "done" else "unknown",
    )
