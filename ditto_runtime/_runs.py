"""Finds a task's runs in Temporal. A cron's firings share one workflow ID, and are separate tasks."""

from collections.abc import Collection
from typing import Any

from temporalio import activity
from temporalio.api.enums.v1 import ContinueAsNewInitiator, EventType
from temporalio.api.history.v1 import HistoryEvent, WorkflowExecutionStartedEventAttributes
from temporalio.api.workflowservice.v1 import GetWorkflowExecutionHistoryReverseRequest
from temporalio.client import Client, WorkflowExecution, WorkflowExecutionDescription, WorkflowHandle
from temporalio.common import TypedSearchAttributes
from temporalio.converter import WorkflowSerializationContext
from temporalio.service import RPCStatusCode

from ._errors import DittoError, ignoring
from ._firings import INHERIT_ID, PATCH, PATCHES, firing_id, is_scheduled, mark, marked

Handle = WorkflowHandle[Any, Any]

_WORK = (
    EventType.EVENT_TYPE_ACTIVITY_TASK_SCHEDULED,
    EventType.EVENT_TYPE_MARKER_RECORDED,
    EventType.EVENT_TYPE_START_CHILD_WORKFLOW_EXECUTION_INITIATED,
)


async def start_of(run: Handle) -> WorkflowExecutionStartedEventAttributes:
    event = await anext(run.fetch_history_events(page_size=1))
    return event.workflow_execution_started_event_attributes


def previous_run(started: WorkflowExecutionStartedEventAttributes) -> str:
    """Give the ID of the run that this one retries or continues, or "" if it is the task's first."""
    if started.initiator == ContinueAsNewInitiator.CONTINUE_AS_NEW_INITIATOR_CRON_SCHEDULE:
        return ""
    return started.continued_execution_run_id


async def describe(run: Handle) -> WorkflowExecutionDescription | None:
    with ignoring(RPCStatusCode.NOT_FOUND):
        return await run.describe()
    return None


async def find_firing(client: Client, tenant: str, task_id: str) -> Handle | None:
    """Find a run of the firing. Temporal lists running ones first, and then the last to close."""
    async for run in client.list_workflows(f"{PATCHES.name} = '{mark(tenant, task_id)}'"):
        if marked(run.typed_search_attributes) == (tenant, task_id):  # SQL may match without regard to case.
            return client.get_workflow_handle(run.id, run_id=run.run_id)
    return None


async def latest_run(client: Client, run: Handle) -> Handle:
    """Follow resets, retries and continue-as-new, but not a cron's next firing."""
    while (described := await run.describe()).close_time is not None:
        if reset := described.raw_description.workflow_extended_info.reset_run_id:
            run = client.get_workflow_handle(run.id, run_id=reset)
            continue
        event = await _last_event(client, run)
        ending = getattr(event, str(event.WhichOneof("attributes")))
        following = client.get_workflow_handle(run.id, run_id=getattr(ending, "new_execution_run_id", ""))
        if not following.run_id or not previous_run(await start_of(following)):
            break
        run = following
    return run


async def ended_result(client: Client, run: Handle) -> Any:
    """Give the result of a run that has ended, or raise its failure. To the SDK, a cron's has only continued as new."""
    event = await _last_event(client, run)
    converter = client.data_converter.with_context(WorkflowSerializationContext(client.namespace, run.id))
    if event.HasField("workflow_execution_failed_event_attributes"):
        raise DittoError.of(
            await converter.decode_failure(event.workflow_execution_failed_event_attributes.failure)
        )
    if event.HasField("workflow_execution_timed_out_event_attributes"):
        raise DittoError("TIMEOUT", "The run timed out. Run the task again under its ID to continue.")
    results = await converter.decode(event.workflow_execution_completed_event_attributes.result.payloads)
    return results[0] if results else None


async def failure_code(client: Client, run: WorkflowExecution) -> str:
    """Give the code of a run that failed, timed out or was terminated. A code is never encrypted."""
    event = await _last_event(client, client.get_workflow_handle(run.id, run_id=run.run_id))
    if event.HasField("workflow_execution_terminated_event_attributes"):
        return "TERMINATED"
    if event.HasField("workflow_execution_timed_out_event_attributes"):
        return "TIMEOUT"
    failure = event.workflow_execution_failed_event_attributes.failure
    while failure.HasField("cause") and not failure.HasField("application_failure_info"):
        failure = failure.cause
    if failure.HasField("timeout_failure_info"):
        return "TIMEOUT"
    kind = failure.application_failure_info.type
    return "INVALID_INPUT" if kind == "ValidationError" else kind or "EXECUTION_FAILED"


async def waits_its_turn(client: Client, run: WorkflowExecution) -> bool:
    """Tell whether a run with no mark is a cron's next firing, or a firing's next attempt, that has no ID yet."""
    if run.execution_time is None or run.execution_time <= run.start_time:
        return False
    handle = client.get_workflow_handle(run.id, run_id=run.run_id)
    started = await start_of(handle)
    retried = started.attempt > 1 and is_scheduled(run.typed_search_attributes)
    if not (retried or started.cron_schedule):
        return False
    attributes = (await handle.describe()).typed_search_attributes
    if marked(attributes):  # The listing is behind.
        return True
    # A retry asks for its ID in its first workflow task, and has it in its second.
    is_asking = started.attempt > 1 and _is_patched(attributes)
    return not await _has_events(
        handle, [EventType.EVENT_TYPE_WORKFLOW_TASK_COMPLETED], 2 if is_asking else 1
    )


@activity.defn(name=INHERIT_ID)
async def inherit_id(task_id: str) -> str | None:
    """Give a retried or reset firing the ID that its earlier runs had. None means `task_id`, as it came."""
    client, info = activity.client(), activity.info()
    run = client.get_workflow_handle(str(info.workflow_id), run_id=info.workflow_run_id)
    while True:
        started = await start_of(run)
        if started.original_execution_run_id != run.run_id:
            earlier = started.original_execution_run_id
        elif started.attempt > 1:
            earlier = started.continued_execution_run_id
        else:
            return None if previous_run(started) else firing_id(task_id, started.original_execution_run_id)
        run = client.get_workflow_handle(run.id, run_id=earlier)
        if (described := await describe(run)) is None:
            raise DittoError(
                "TASK_NOT_FOUND",
                f"Temporal has deleted run {earlier}, so this run cannot tell which task it goes on with. "
                "Start the task again under the ID that it had.",
            )
        if firing := marked(described.typed_search_attributes):
            return firing[1]
        if not _is_patched(described.typed_search_attributes) and await _has_events(run, _WORK, 1):
            return None  # The first release began it, and its receipts are under `task_id`.


async def _last_event(client: Client, run: Handle) -> HistoryEvent:
    request = GetWorkflowExecutionHistoryReverseRequest(namespace=client.namespace, maximum_page_size=1)
    request.execution.workflow_id, request.execution.run_id = run.id, run.run_id or ""
    latest = await client.workflow_service.get_workflow_execution_history_reverse(request, retry=True)
    return latest.history.events[0]


def _is_patched(attributes: TypedSearchAttributes) -> bool:
    return PATCH in (attributes.get(PATCHES) or ())


async def _has_events(run: Handle, kinds: Collection[int], count: int) -> bool:
    async for event in run.fetch_history_events(page_size=20):
        if event.event_type in kinds:
            count -= 1
        if not count:
            return True
    return False
