"""Asks Temporal which stores the earlier runs of a workflow ID had."""

import asyncio
import logging
from collections.abc import Sequence
from datetime import timedelta

from temporalio import activity
from temporalio.api.common.v1 import Payload
from temporalio.api.history.v1 import HistoryEvent
from temporalio.client import Client, WorkflowExecution
from temporalio.service import RPCError, RPCStatusCode

from ditto_runtime import DittoError
from ditto_runtime._internal import Claim, ignoring, nodes

_RPC_TIMEOUT = timedelta(seconds=10)
_INDEXING_DELAYS = (0.01, 0.05, 0.2, 0.5, 1, 1)
_RUNS = 100
_PAGE = 200
_UNAVAILABLE_FOR_GOOD = (
    RPCStatusCode.PERMISSION_DENIED,
    RPCStatusCode.UNIMPLEMENTED,
    RPCStatusCode.INVALID_ARGUMENT,
)

_log = logging.getLogger("ditto.nodes")


async def earlier_claim(client: Client, info: activity.Info) -> Claim | None:
    """Give the claim of the latest other run that has one, as far as Temporal still has its history."""
    try:
        for run in await _other_runs(client, info):
            if claim := await claim_of(client, run):
                return claim
    except RPCError as error:
        if error.status not in _UNAVAILABLE_FOR_GOOD:
            message = f"Temporal did not list the task's earlier runs ({error.status.name})."
            raise DittoError("TEMPORAL_ERROR", message, retryable=True) from None
        _log.warning(
            "Temporal will not list workflows, so an earlier run on other stores would go unnoticed."
        )
    return None


async def _other_runs(client: Client, info: activity.Info) -> list[WorkflowExecution]:
    quoted = str(info.workflow_id).replace("\\", "\\\\").replace("'", "\\'")
    for delay in (*_INDEXING_DELAYS, 0):
        listed = client.list_workflows(f"WorkflowId = '{quoted}'", limit=_RUNS, rpc_timeout=_RPC_TIMEOUT)
        runs = [run async for run in listed if run.id == info.workflow_id]
        # The list lags behind. Once it has this run, it has those that started before.
        if any(run.run_id == info.workflow_run_id for run in runs):
            break
        await asyncio.sleep(delay)
    others = [run for run in runs if run.run_id != info.workflow_run_id]
    return sorted(others, key=lambda run: run.start_time, reverse=True)


async def claim_of(client: Client, run: WorkflowExecution) -> Claim | None:
    events = client.get_workflow_handle(run.id, run_id=run.run_id).fetch_history_events(
        page_size=_PAGE, rpc_timeout=_RPC_TIMEOUT
    )
    decode, task, claims = client.data_converter.decode, {}, set()
    with ignoring(RPCStatusCode.NOT_FOUND):
        async for event in events:
            if event.event_id == 1:
                match await decode(event.workflow_execution_started_event_attributes.input.payloads):
                    case [{"id": id, "resume": {"claim": {"store": store}}}]:
                        return Claim(store=store, task=id)
                    case [{"id": str(id)}]:
                        task = {"task": id}  # The first release left it out of the claim.
            if event.activity_task_scheduled_event_attributes.activity_type.name == nodes.TASK_CLAIM.name:
                claims.add(event.event_id)
            if result := _claimed(event, claims):
                return Claim.model_validate(task | (await decode(result))[0])
    return None


def _claimed(event: HistoryEvent, claims: set[int]) -> Sequence[Payload]:
    """Give the result of a claim, if the event has one. That of a local activity is in a marker."""
    completed = event.activity_task_completed_event_attributes
    marker = event.marker_recorded_event_attributes.details
    if completed.scheduled_event_id in claims:
        return completed.result.payloads
    is_claim = "result" in marker and f'"{nodes.TASK_CLAIM.name}"'.encode() in marker["data"].payloads[0].data
    return marker["result"].payloads if is_claim else ()
