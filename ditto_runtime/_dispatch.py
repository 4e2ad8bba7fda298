"""Calls a tool's activity, and waits in the workflow for each person that it needs."""

import asyncio
from typing import Any

from temporalio import workflow

from ._errors import DittoError
from ._execution import Executor
from ._gates import Resolution
from ._nodes import ACT_TOOL, LOCAL_TOOL, UNDO, Node
from ._plan import given_only
from ._tool_output import Dispatched, ToolDispatchResult

_FIRST_LOOK_SECONDS, _LONGEST_LOOK_SECONDS = 5, 6 * 3600


async def dispatch(
    executor: Executor, node: Node[Any, Dispatched], id: str, given: dict[str, Any], queue: str
) -> ToolDispatchResult:
    scope = executor.scope
    resolutions: list[Resolution] = []
    held, seconds = None, _FIRST_LOOK_SECONDS
    while True:
        fields = given | {
            "operation": node.operation,
            "resolutions": resolutions or None,
            "interactive": None if scope.interactive else False,
            "user_context": scope.user_context or None,
            "held": held,
        }
        request = node.request(**given_only(fields))
        is_first = not (resolutions or held or queue or scope.claim.origin)
        is_local = is_first and node is ACT_TOOL and request.call.name in scope.claim.local_tools
        dispatched = await executor.call(LOCAL_TOOL if is_local else node, id, request, queue=queue)
        if dispatched.result is not None:
            executor.had_effect |= dispatched.result.receipt is not None
            if scope.claim.searchable and (key := dispatched.result.receipt):
                is_unknown = dispatched.result.status == "unknown"
                executor.outcomes[key] = dispatched.result.resolved_tool_name if is_unknown else ""
            return dispatched.result
        approval = dispatched.approval
        assert approval is not None
        # An activity that finishes before it hears of a cancellation swallows it, and the ask would wait on.
        if scope.claim.revision >= 3 and workflow.cancellation_reason() is not None and node is not UNDO:
            raise asyncio.CancelledError
        if held := approval.receipt:
            # A receipt can be resolved with no word to Temporal, so the wait also ends by itself, to look again.
            answer = await executor.ask(approval.model_copy(update={"expires_at": workflow.time() + seconds}))
            seconds = min(seconds * 2, _LONGEST_LOOK_SECONDS)
            if answer.withdrawn:
                raise DittoError("WITHDRAWN", f"The wait for {held} was withdrawn. Its outcome is unknown.")
            continue
        resolutions.append(await executor.ask(approval))
        if resolutions[-1].withdrawn:
            raise DittoError("WITHDRAWN", f"The ask for {approval.tool} was withdrawn. It was not sent.")
