"""INTERACTION.UNDO: lists what a scope has to undo, and undoes one effect."""

from ditto_runtime import DittoError, ToolDispatchResult, ToolError, ToolOutput
from ditto_runtime._internal import Dispatched, Step, nodes

from .._services import Services
from ..effects._effects import OutcomeUnknown
from ..stores._receipt import UNDO, Receipt, Settled
from ._calling import Calling

_PAGE = 200


async def list_due(services: Services, step: Step, request: nodes.UndoListRequest) -> list[nodes.Undoable]:
    """Give the newest of a scope's effects that are in doubt, or that stand and have an inverse."""
    receipts = services.stores.receipts(step.tenant)
    found = await receipts._under(step.task, request.prefix)
    for child in [each.result.task_id for each in found if each.result and each.result.task_id]:
        found += await receipts._of_tree(child)
    found.sort(key=lambda each: each.sent_at or each.created_at, reverse=True)
    due = [nodes.Undoable(receipt=each.key, tool=each.tool) for each in found if _is_due(services, each)]
    return due[:_PAGE]


def _is_due(services: Services, receipt: Receipt) -> bool:
    if receipt.key.startswith(UNDO) or receipt.state in ("failed", "undone"):
        return False
    if _is_remote(services, receipt.tool):
        return receipt.state != "done"
    if not services.tools.has(receipt.tool):  # Skipped, it might stay applied in silence.
        raise DittoError("TOOL_NOT_FOUND", services.tools.lacks(receipt.tool).message)
    tool = services.tools.get(receipt.tool)
    if tool._starts_task:  # It only names a child task, whose own effects are listed.
        return False
    return receipt.state != "done" or tool.inverse_effect is not None


def _is_remote(services: Services, tool: str) -> bool:
    """An MCP tool has no inverse, and no reconciler."""
    return not services.tools.has(tool) and "__" in tool


async def undo(services: Services, step: Step, request: nodes.UndoRequest) -> Dispatched:
    calling = Calling(services, step, request)
    return await calling.dispatched(lambda: _outcome(calling, request))


async def _outcome(calling: Calling, request: nodes.UndoRequest) -> ToolDispatchResult:
    services, key = calling.services, request.receipt
    receipt = await calling.receipts._require(key)
    if key.startswith(UNDO):
        raise DittoError("NO_INVERSE", "An undo cannot be undone. Run its task again to make the call anew.")
    if _is_remote(services, receipt.tool) and receipt.result is None:
        return calling.result(calling.unknown(receipt.tool, key, receipt.note or ""), key, "unknown")
    if _is_remote(services, receipt.tool):
        raise _no_inverse(receipt)
    if not services.tools.has(receipt.tool):
        raise DittoError("TOOL_NOT_FOUND", services.tools.lacks(receipt.tool).message)
    try:
        undoing = calling.undo(services.tools.find(receipt.tool, None))
    except ToolError as error:
        calling.attempt.hand_on(error.message)
        raise DittoError(error.code, error.message) from None
    if receipt.state in ("done", "undoing") and undoing.tool.inverse_effect is None:
        raise _no_inverse(receipt)
    try:
        settled = await undoing.perform(key)
    except ToolError as error:
        settled = await calling.outputs.keep(error)
    except OutcomeUnknown as unknown:
        if request.may_hold:
            calling.hold(undoing.tool, undoing.key)
        name = receipt.tool if undoing.key == key else f"{receipt.tool}.undo"
        return calling.result(calling.unknown(name, undoing.key, str(unknown)), undoing.key, "unknown")
    if settled is None or not settled.code:  # What an inverse returns stays in its receipt.
        settled = Settled(output=ToolOutput.text(""))
    return calling.result(settled, undoing.key)


def _no_inverse(receipt: Receipt) -> DittoError:
    return DittoError("NO_INVERSE", f"The tool {receipt.tool} declares no inverse, so {receipt.key} stands.")
