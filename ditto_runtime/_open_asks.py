"""Reads the asks that wait from a Loop's history, which takes neither a worker nor the Loop's code.

Each ask that waits has a running timer, whose summary names it. Its text came in the result of a tool's activity,
or in the signal by which a child relays it.
"""

import time
from collections.abc import Sequence
from contextlib import suppress

from temporalio.api.common.v1 import Payload
from temporalio.api.history.v1 import HistoryEvent
from temporalio.converter import DataConverter

from ._approvals import APPROVE, ASK, DENY, timer_summary
from ._gates import Answer, Approval
from ._nodes import ACT_TOOL, CHANGES, MCP_INVOKE, UNDO

TOOL_ACTIVITIES = (ACT_TOOL.name, MCP_INVOKE.name, UNDO.name)
_MAY_ASK = (*TOOL_ACTIVITIES, *(node.name for node in CHANGES))


async def open_asks(events: Sequence[HistoryEvent], converter: DataConverter) -> list[Approval]:
    now = time.time()
    return [each for each in await _waits(events, converter) if not each.receipt and each.expires_at > now]


async def open_holds(events: Sequence[HistoryEvent], converter: DataConverter) -> set[str]:
    """Give the unknown receipts that calls are held for."""
    return {each.receipt for each in await _waits(events, converter) if each.receipt}


async def _waits(events: Sequence[HistoryEvent], converter: DataConverter) -> list[Approval]:
    timers = await _running_timers(events, converter)
    if not timers:
        return []
    asks: dict[str, Approval] = {}
    calls: set[int] = set()
    for event in events:
        if event.activity_task_scheduled_event_attributes.activity_type.name in _MAY_ASK:
            calls.add(event.event_id)
        with suppress(ValueError):  # Anybody can send a signal. The Loop drops a malformed one too.
            match await converter.decode(_may_ask(event, calls)):
                case [{"approval": dict(fields)}]:
                    approval = Approval.model_validate(fields, extra="ignore")
                    asks[approval.id] = approval
            if payloads := _may_answer(event):
                [answer] = await converter.decode(payloads, [Answer])
                asks.pop(answer.id, None)
    return [
        each
        for each in asks.values()
        # The first release's summaries name only the tool.
        if timers & {timer_summary(each), f"approval of {each.tool}"}
    ]


async def _running_timers(events: Sequence[HistoryEvent], converter: DataConverter) -> set[str]:
    summaries: dict[int, Payload] = {}
    for event in events:
        if event.HasField("timer_started_event_attributes") and event.user_metadata.HasField("summary"):
            summaries[event.event_id] = event.user_metadata.summary
        summaries.pop(event.timer_fired_event_attributes.started_event_id, None)
        summaries.pop(event.timer_canceled_event_attributes.started_event_id, None)
    return set(await converter.decode(list(summaries.values())))


def _may_ask(event: HistoryEvent, calls: set[int]) -> Sequence[Payload]:
    completed = event.activity_task_completed_event_attributes
    signal = event.workflow_execution_signaled_event_attributes
    if completed.scheduled_event_id in calls:
        return completed.result.payloads
    if signal.signal_name == ASK:
        return signal.input.payloads
    marker = event.marker_recorded_event_attributes.details
    return marker["result"].payloads if "result" in marker else ()


def _may_answer(event: HistoryEvent) -> Sequence[Payload]:
    signal = event.workflow_execution_signaled_event_attributes
    if signal.signal_name in (APPROVE, DENY):
        return signal.input.payloads
    update = event.workflow_execution_update_accepted_event_attributes.accepted_request.input
    return update.args.payloads if update.name in (APPROVE, DENY) else ()
