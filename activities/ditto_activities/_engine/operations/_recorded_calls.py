"""Reads the tool calls of one run from its history. This takes neither a worker nor the run's code."""

import json
from collections.abc import AsyncIterator, Sequence
from dataclasses import dataclass
from typing import Any

from temporalio.api.common.v1 import Payload
from temporalio.api.enums.v1 import PendingActivityState
from temporalio.api.history.v1 import HistoryEvent
from temporalio.client import Client, WorkflowExecution
from temporalio.converter import ActivitySerializationContext

from ditto_runtime._internal import Dispatched, Step, ToolRequest, nodes

_BY_OPERATION = {each.operation: each for each in (nodes.ACT_TOOL, nodes.MCP_INVOKE, nodes.UNDO)}
_TYPES = [each.name for each in _BY_OPERATION.values()]
_ENDINGS = [
    f"activity_task_{end}_event_attributes" for end in ("completed", "failed", "timed_out", "canceled")
]
_BEFORE_SENDING = (
    *("DUPLICATE_KEY", "INVALID_GATE", "INVALID_INPUT", "INVALID_TOOL", "MCP_SERVER_NOT_FOUND", "NOT_FOUND"),
    *("NOT_SAVED", "NOT_SENT", "NO_INVERSE", "RECEIPT_CONFLICT", "TOOL_NOT_FOUND", "WORKER_TOO_OLD"),
    "WRONG_STORE",
)
"""The engine fails a call with these only before it claims a receipt."""


@dataclass(frozen=True)
class RecordedCall:
    """A call that a worker began. Its times are Temporal's, in seconds since the epoch."""

    began: float
    ended: float
    dispatched: Dispatched | None
    """None if it gave no outcome, and so may have been cut off after its effect."""
    step: Step | None = None
    """This and `request` are None for a local activity."""
    request: ToolRequest | None = None


async def recorded_calls(client: Client, run: WorkflowExecution) -> AsyncIterator[RecordedCall]:
    reader, handle = _Reader(client, run), client.get_workflow_handle(run.id, run_id=run.run_id)
    unfinished: dict[int, HistoryEvent] = {}
    async for event in handle.fetch_history_events():
        kind = str(event.WhichOneof("attributes"))
        attributes: Any = getattr(event, kind, None)
        if event.activity_task_scheduled_event_attributes.activity_type.name in _TYPES:
            unfinished[event.event_id] = event
        elif kind == "marker_recorded_event_attributes":
            if call := await reader.local_call(event):
                yield call
        elif kind in _ENDINGS and (scheduled := unfinished.pop(attributes.scheduled_event_id, None)):
            code = event.activity_task_failed_event_attributes.failure.application_failure_info.type
            may_have_sent = attributes.started_event_id and code not in _BEFORE_SENDING
            if may_have_sent and (call := await reader.call(scheduled, event)):
                yield call
    if not unfinished:
        return
    described = await handle.describe()
    # History says nothing of an activity's attempts until it ends.
    first_attempts = {
        each.activity_id
        for each in described.raw_description.pending_activities
        if each.attempt <= 1
        and (
            described.close_time is None
            or each.state == PendingActivityState.PENDING_ACTIVITY_STATE_SCHEDULED
        )
    }
    for scheduled in unfinished.values():
        is_broken = scheduled.activity_task_scheduled_event_attributes.activity_id not in first_attempts
        if is_broken and (call := await reader.call(scheduled, scheduled)):
            yield call


@dataclass(frozen=True)
class _Reader:
    client: Client
    run: WorkflowExecution

    async def call(self, scheduled: HistoryEvent, ending: HistoryEvent) -> RecordedCall | None:
        activity = scheduled.activity_task_scheduled_event_attributes
        where = activity.activity_id, activity.activity_type.name, activity.task_queue.name
        argument = await self._decode(activity.input.payloads, *where)
        if (kind := _BY_OPERATION.get(argument["request"].get("operation"))) is None:
            return None
        dispatched = None
        if result := ending.activity_task_completed_event_attributes.result.payloads:
            dispatched = Dispatched.model_validate(await self._decode(result, *where), extra="ignore")
        return RecordedCall(
            _time(scheduled),
            _time(ending),
            dispatched,
            Step.model_validate(argument["step"], extra="ignore"),
            kind.request.model_validate(argument["request"], extra="ignore"),
        )

    async def local_call(self, event: HistoryEvent) -> RecordedCall | None:
        details = event.marker_recorded_event_attributes.details
        if "result" not in details or not details["result"].payloads:
            return None
        about = json.loads(details["data"].payloads[0].data)
        if about.get("activity_type") not in _TYPES:
            return None
        where = about["activity_id"], about["activity_type"], self.run.task_queue
        result = await self._decode(details["result"].payloads, *where, is_local=True)
        return RecordedCall(_time(event), _time(event), Dispatched.model_validate(result, extra="ignore"))

    async def _decode(
        self, payloads: Sequence[Payload], id: str, type: str, queue: str, *, is_local: bool = False
    ) -> Any:
        context = ActivitySerializationContext(
            namespace=self.client.namespace,
            activity_id=id,
            activity_type=type,
            activity_task_queue=queue,
            workflow_id=self.run.id,
            workflow_type=self.run.workflow_type,
            is_local=is_local,
        )
        [value] = await self.client.data_converter.with_context(context).decode(payloads)
        return value


def _time(event: HistoryEvent) -> float:
    return event.event_time.ToMicroseconds() / 1e6
