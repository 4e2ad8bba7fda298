"""Today's code must replay what every earlier version recorded. A failure here would strand running tasks."""

import functools

import pytest
from temporalio.api.enums.v1 import EventType
from temporalio.client import WorkflowHistory
from temporalio.worker import Replayer

from ditto_activities import WorkerPlugin
from ditto_activities._families import FAMILIES
from ditto_runtime._components import Components
from ditto_runtime._plugin import task_type
from tests.upgrades.archives import CURRENT, LAYOUTS, VERSIONS, read_histories
from tests.upgrades.office import CLERK

versions = pytest.mark.parametrize("version", VERSIONS, ids=lambda path: path.name)


@functools.cache
def recorded(version, layout):
    histories = [each for task in read_histories(version, layout).values() for each in task]
    parsed = [WorkflowHistory.from_json("", each) for each in histories]
    return [WorkflowHistory(started(each).workflow_id, each.events) for each in parsed]


def started(history):
    return history.events[0].workflow_execution_started_event_attributes


def type_of(history):
    return started(history).workflow_type.name


def ending(history):
    name = EventType.Name(history.events[-1].event_type).removeprefix("EVENT_TYPE_WORKFLOW_EXECUTION_")
    return name if name in ("COMPLETED", "FAILED", "CANCELED", "CONTINUED_AS_NEW") else "RUNNING"


def mid_flight(history):
    """Give what a new worker would be sent if the old one had stopped at the middle workflow task."""
    ends = [
        event.workflow_task_completed_event_attributes.started_event_id
        for event in history.events
        if event.event_type == EventType.EVENT_TYPE_WORKFLOW_TASK_COMPLETED
    ]
    return WorkflowHistory(history.workflow_id, history.events[: ends[len(ends) // 2]])


async def mismatches(histories):
    async def each():
        for history in histories:
            yield history

    replayer = Replayer(workflows=[], plugins=[WorkerPlugin(CLERK)])
    async with replayer.workflow_replay_iterator(each()) as results:
        return [f"{it.history.workflow_id}: {it.replay_failure}" async for it in results if it.replay_failure]


@versions
async def test_finished_and_waiting_histories_replay(version, layout):
    assert await mismatches(recorded(version, layout)) == []


@versions
async def test_histories_that_are_cut_in_the_middle_replay(version, layout):
    one_of_each = {type_of(each): each for each in recorded(version, layout) if ending(each) == "COMPLETED"}
    cut = [mid_flight(each) for each in one_of_each.values()]
    assert {ending(each) for each in cut} == {"RUNNING"}
    assert await mismatches(cut) == []


async def test_a_history_with_another_step_does_not_replay(layout):
    history = next(each for each in recorded(CURRENT, layout) if type_of(each) == "ditto.query")
    altered = WorkflowHistory.from_json(history.workflow_id, history.to_json())
    for event in altered.events:
        if event.HasField("activity_task_scheduled_event_attributes"):
            event.activity_task_scheduled_event_attributes.activity_type.name = "SOMETHING.ELSE"
    assert "Nondeterminism" in "".join(await mismatches([altered]))


def test_every_bundled_workflow_has_a_fixture():
    workflows = Components().add(FAMILIES).workflows
    loops = {name for name, each in workflows.items() if task_type(each.run)}
    assert len(loops) >= 15
    for layout, expected in zip(LAYOUTS, (set(workflows), loops), strict=True):
        histories = recorded(CURRENT, layout)
        missing = expected - {type_of(each) for each in histories if ending(each) == "COMPLETED"}
        assert not missing, (
            f"Add a task to scenarios.py that runs these in the {layout} layout, and record it."
        )
        waiting = {type_of(each) for each in histories if ending(each) == "RUNNING"}
        assert {"ditto.agent", "ditto.agent.session", "ditto.chat.release"} <= waiting
        assert {"FAILED", "CANCELED", "CONTINUED_AS_NEW"} <= set(map(ending, histories))
    # An inline Graph leaves no history of its own. It is covered because both layouts ran the same tasks.
    assert read_histories(CURRENT, "inline").keys() == read_histories(CURRENT, "staged").keys()
