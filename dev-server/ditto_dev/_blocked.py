"""Finds out why a task stands still. Temporal retries a failing workflow task for ever, and tells no client."""

import re
from typing import NamedTuple

from temporalio.api.common.v1 import WorkflowExecution
from temporalio.api.enums.v1 import WorkflowTaskFailedCause as Cause
from temporalio.api.workflowservice.v1 import GetWorkflowExecutionHistoryReverseRequest
from temporalio.client import Client
from temporalio.service import RPCError

_PASSING = (
    Cause.WORKFLOW_TASK_FAILED_CAUSE_UNHANDLED_COMMAND,
    Cause.WORKFLOW_TASK_FAILED_CAUSE_RESET_WORKFLOW,
    Cause.WORKFLOW_TASK_FAILED_CAUSE_FORCE_CLOSE_COMMAND,
)


class Blocked(NamedTuple):
    """`since` is when the first attempt failed, in seconds since the epoch. Later attempts leave no event."""

    reason: str
    attempt: int
    since: float

    def describe(self) -> str:
        return f"The task cannot go on: {self.reason} Temporal retries it, so it continues once its worker is mended."


async def find_block(client: Client, workflow_id: str) -> Blocked | None:
    """Look at the workflow and its running children. This needs no worker."""
    try:
        described = (await client.get_workflow_handle(workflow_id).describe()).raw_description
        if (attempt := described.pending_workflow_task.attempt) > 1:
            request = GetWorkflowExecutionHistoryReverseRequest(
                namespace=client.namespace,
                execution=WorkflowExecution(workflow_id=workflow_id),
                maximum_page_size=100,
            )
            latest = await client.workflow_service.get_workflow_execution_history_reverse(request)
            for event in latest.history.events:
                failed = event.workflow_task_failed_event_attributes
                if event.HasField("workflow_task_completed_event_attributes"):
                    break
                if failed.cause and failed.cause not in _PASSING:
                    reason = why_it_fails(failed.failure.message or Cause.Name(failed.cause))
                    return Blocked(reason, attempt, event.event_time.ToMilliseconds() / 1000)
    except RPCError:
        return None
    for child in described.pending_children:
        if blocked := await find_block(client, child.workflow_id):
            return blocked
    return None


def why_it_fails(failure: str) -> str:
    """Shorten the SDK's account of a failed workflow task, and name the fix."""
    if missing := re.search(r"Workflow class (\S+) is not registered", failure):
        return f"the workflow {missing[1]} is not loaded. Name its file with --load."
    quoted = re.search(r'message: "((?:[^"\\]|\\.)+)"', failure)
    reason = " ".join((quoted[1] if quoted else failure).split())[:600].rstrip(".")
    if "Nondeterminism" in failure or "TMPRL1100" in failure:
        return f"{reason}. The code has changed since the task began: restore it, or use a new ID."
    return f"{reason}."
