"""Heartbeats and failures that are not the engine's own."""

from dataclasses import replace
from types import SimpleNamespace

import pytest
from temporalio.api.workflowservice.v1 import DescribeWorkflowExecutionResponse
from temporalio.exceptions import ApplicationError
from temporalio.testing import ActivityEnvironment

from ditto_activities import Settings, data_converter
from ditto_activities._engine._attempts import Attempt
from ditto_activities._engine._retries import Limits
from ditto_activities._engine.operations._waits import find_waits
from ditto_runtime import NodePolicy

TOOL = "INTERACTION.ACT.TOOL"


async def waits_of(activity_type, details=(), failure=None):
    converter, raw = data_converter(), DescribeWorkflowExecutionResponse()
    pending = raw.pending_activities.add(activity_type={"name": activity_type})
    pending.heartbeat_details.payloads.extend(await converter.encode(details))
    if failure:
        await converter.encode_failure(ApplicationError(failure), pending.last_failure)

    async def describe():
        return SimpleNamespace(raw_description=raw)

    handle = SimpleNamespace(describe=describe)
    client = SimpleNamespace(data_converter=converter, get_workflow_handle=lambda _: handle)
    return [wait.code for wait in await find_waits(client, "ditto/default/t")]


@pytest.mark.parametrize("details", [["page 3"], [3, 10], [{"wait": True}], [None]])
async def test_a_tools_own_heartbeat_stops_neither_status_nor_the_retry(details):
    assert await waits_of(TOOL, details) == []
    environment = ActivityEnvironment()
    environment.info = replace(environment.info, heartbeat_details=details)
    assert environment.run(Attempt, Limits.of(TOOL, NodePolicy(), Settings.load()), {}).may_retry(2)


async def test_only_nodes_wait():
    state = {"wait": {"code": "MEMORY_BACKEND_ERROR", "message": "Down.", "since": 1}}
    assert await waits_of(TOOL, [state]) == ["MEMORY_BACKEND_ERROR"]
    assert await waits_of(TOOL, failure="Not registered.") == ["WRONG_WORKER"]
    assert await waits_of("upload", ["50%"]) == []
    assert await waits_of("upload", failure="The server is busy.") == []
