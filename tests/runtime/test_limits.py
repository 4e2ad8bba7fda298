"""Temporal's limits, and what a Loop knows of Graphs that did not end well."""

import asyncio
import uuid

import pytest
from temporalio.api.common.v1 import WorkflowExecution
from temporalio.api.workflowservice.v1 import ResetWorkflowExecutionRequest
from temporalio.client import WorkflowExecutionStatus

from ditto_dev import replay, save_histories
from tests.runtime import limits
from tests.support import until


@pytest.fixture
async def ditto(serve):
    async with serve(limits, passthrough=[limits.__name__]) as client:
        yield client


async def replays(handle, folder):
    return await replay((await save_histories(handle, folder / handle.id))[0], limits)


async def test_a_fan_out_of_more_than_one_workflow_task_holds_finishes(ditto, layout, tmp_path):
    for side in ("inputs", "results") if layout == "inline" else ("inputs",):
        handle = await ditto.start(limits.Wide.run, (side, 12, 400_000), layout=layout)
        assert await handle.result() == 12 * 400_000
        assert await replays(handle, tmp_path)


async def test_the_longest_keys_fit_temporals_ids(ditto, layout):
    keys = ["😀" * 399 + "a", "😀" * 399 + "b", "k" * 400]
    handle = await ditto.start(limits.Keyed.run, keys, id="t" * 80, layout=layout)
    assert await handle.result() == [400] * 3
    assert max(len(history.workflow_id.encode()) for history in await handle.histories()) <= 255


async def test_local_activities_that_overtake_each_other_replay(ditto, tmp_path):
    delays = [[0.6, 0.01, 0.3], [0.02, 0.2, 0.03], [0.1, 0.04, 0.7]]
    handle = await ditto.start(limits.Racing.run, delays, layout="inline")
    assert await handle.result() == [[*each, number] for number, each in enumerate(delays)]
    assert await replays(handle, tmp_path)


async def test_spent_counts_the_calls_of_graphs_that_failed_or_were_cancelled(ditto, model, layout):
    model.script = lambda request: "No number."
    assert await ditto.run(limits.Spending.run, "Count.", layout=layout) == [1, 2]


async def test_a_reset_ends_the_graph_that_it_leaves_behind(ditto):
    handle = await ditto.start(limits.Asking.run, "text")

    async def asks():
        return (await handle.progress()).approvals

    await until(asks)
    described = (await handle.workflow.describe()).raw_description
    left = ditto.client.get_workflow_handle(described.pending_children[0].workflow_id)
    events = (await handle.workflow.fetch_history()).events
    first = next(each for each in events if each.HasField("workflow_task_completed_event_attributes"))
    await ditto.client.workflow_service.reset_workflow_execution(
        ResetWorkflowExecutionRequest(
            namespace=ditto.client.namespace,
            workflow_execution=WorkflowExecution(workflow_id=handle.workflow.id),
            workflow_task_finish_event_id=first.event_id,
            request_id=str(uuid.uuid4()),
        )
    )
    [ask] = await until(asks)
    await handle.approve(ask.id)
    assert await handle.result() == "text"
    await asyncio.wait_for(asyncio.gather(left.result(), return_exceptions=True), 60)
    assert (await left.describe()).status == WorkflowExecutionStatus.CANCELED
