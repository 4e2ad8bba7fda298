"""Asks Temporal which stores the earlier runs of a workflow ID had."""

import asyncio
import logging
from collections.abc import Iterator
from datetime import timedelta
from typing import Any

from temporalio import activity
from temporalio.api.common.v1 import Payload
from temporalio.api.history.v1 import HistoryEvent
from temporalio.client import Client, WorkflowExecution
from temporalio.service import RPCError, RPCStatusCode

from ditto_runtime import DittoError
from ditto_runtime._task import Claim

_RPC_TIMEOUT = timedelta(seconds=10)
_INDEXING_DELAYS = (0.01, 0.05, 0.2, 0.5, 1, 1)
_RUNS = 100
_EVENTS = 200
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
            if claim := await _claim_of(client, run):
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


async def _claim_of(client: Client, run: WorkflowExecution) -> Claim | None:
    handle = client.get_workflow_handle(run.id, run_id=run.run_id)
    task: str | None = None
    try:
        async for event in handle.fetch_history_events(page_size=_EVENTS, rpc_timeout=_RPC_TIMEOUT):
            for payload in _results_and_input(event):
                values: list[Any] = await client.data_converter.decode([payload])
                match values:
                    case [{"id": str(id), "resume": {"claim": {"store": str(store)}}}]:
                        return Claim(store=store, task=id)
                    case [{"id": str(id), "input": _}] if task is None:
                        task = id
                    case [{"store": str(store)} as claim]:  # The first release left the task out.
                        return Claim(store=store, task=claim.get("task", task))
            if event.event_id >= _EVENTS:
                break
    except RPCError as error:
        if error.status != RPCStatusCode.NOT_FOUND:
            raise
    return None


def _results_and_input(event: HistoryEvent) -> Iterator[Payload]:
    yield from event.workflow_execution_started_event_attributes.input.payloads
    yield from event.activity_task_completed_event_attributes.result.payloads
    if "result" in event.marker_recorded_event_attributes.details:
        yield from event.marker_recorded_event_attributes.details["result"].payloads
