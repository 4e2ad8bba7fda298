"""Finds out what a running task's nodes are waiting for. This needs no worker."""

import time

from temporalio.api.workflow.v1 import PendingActivityInfo
from temporalio.client import Client
from temporalio.service import RPCError

from ditto_runtime._internal import RetryState, Wait

_WORKFLOWS_READ = 20


async def find_waits(client: Client, workflow_id: str) -> list[Wait]:
    """Look at the workflow and its first running children, and give each fault once."""
    waits: dict[str, Wait] = {}
    workflows = [workflow_id]
    for id in workflows:
        try:
            described = (await client.get_workflow_handle(id).describe()).raw_description
        except RPCError:
            continue
        workflows += [child.workflow_id for child in described.pending_children][
            : _WORKFLOWS_READ - len(workflows)
        ]
        for pending in described.pending_activities:
            if wait := await _wait_of(client, pending):
                waits.setdefault(wait.code, wait)
    return list(waits.values())


def describe_wait(wait: Wait) -> str:
    since, until = (time.strftime("%T", time.localtime(moment)) for moment in (wait.since, wait.until or 0))
    limit = f", until {until} at most" if wait.until else ""
    return f"Waiting since {since}{limit}. {wait.code}: {wait.message}"


async def _wait_of(client: Client, pending: PendingActivityInfo) -> Wait | None:
    converter = client.data_converter
    if pending.heartbeat_details.payloads:
        [state] = await converter.decode(pending.heartbeat_details.payloads, [RetryState])
        wait: Wait | None = state.wait
        return wait
    if not pending.last_failure.HasField("application_failure_info"):
        return None
    # The worker that took it could not even begin, as when it lacks the key or the node.
    failure = await converter.decode_failure(pending.last_failure)
    return Wait(code="WRONG_WORKER", message=str(failure), since=pending.scheduled_time.seconds)
