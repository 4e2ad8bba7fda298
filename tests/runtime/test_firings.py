"""Which runs are one task: under Schedules and crons, through retries and resets, and across tenants."""

import asyncio
import uuid
from contextlib import asynccontextmanager
from datetime import UTC, datetime, timedelta

import pytest
from temporalio.api.common.v1 import WorkflowExecution
from temporalio.api.workflowservice.v1 import ResetWorkflowExecutionRequest
from temporalio.client import (
    Client,
    Schedule,
    ScheduleActionStartWorkflow,
    ScheduleBackfill,
    ScheduleIntervalSpec,
    ScheduleOverlapPolicy,
    ScheduleSpec,
    ScheduleState,
    WorkflowFailureError,
)
from temporalio.common import RetryPolicy
from temporalio.worker import Worker

from ditto_activities import WorkerPlugin
from ditto_runtime import Ditto, DittoError, DittoPlugin
from tests.cli.driver import Cli
from tests.histories import replayed
from tests.runtime import payroll
from tests.runtime.payroll import Bank, Payroll, PayrollLoop
from tests.support import until

LAYOUTS = ("staged", "inline")
RETRIES = RetryPolicy(initial_interval=timedelta(milliseconds=100), maximum_attempts=3)
IN_TURN = ScheduleOverlapPolicy.BUFFER_ALL


@pytest.fixture
def bank():
    return Bank()


@pytest.fixture
async def ditto(stack, tenant):
    client = await Client.connect(stack.temporal_address, plugins=[DittoPlugin()])
    return Ditto(client, task_queue=tenant, tenant=tenant)


@pytest.fixture
def working(ditto, settings, stack, bank):
    @asynccontextmanager
    async def work(**options):
        stored = settings.model_copy(update={"redis_url": stack.redis_url})
        plugin = WorkerPlugin(payroll, *bank.tools(), settings=stored, passthrough=[payroll.__name__])
        async with Worker(ditto.client, task_queue=ditto.task_queue, plugins=[plugin], **options):
            yield

    return work


def request(ditto, id, layout, **plan):
    return {"id": id, "tenant": ditto.tenant, "layout": layout, "input": plan}


async def schedule(ditto, id, layout, *, workflow_id=None, **plan):
    action = ScheduleActionStartWorkflow(
        "payroll",
        request(ditto, id, layout, **plan),
        id=workflow_id or f"ditto/{ditto.tenant}/{id}",
        task_queue=ditto.task_queue,
        retry_policy=RETRIES,
    )
    daily = ScheduleSpec(intervals=[ScheduleIntervalSpec(timedelta(days=1))])
    return await ditto.client.create_schedule(
        uuid.uuid4().hex, Schedule(action, daily, state=ScheduleState(paused=True))
    )


async def listed(ditto, prefix, count, status="completed"):
    """Wait until that many tasks are listed, and give their IDs."""

    async def found():
        await asyncio.sleep(0.5)  # Temporal limits the rate of listings.
        ids = [t.task_id async for t in ditto.tasks() if t.task_id.startswith(prefix) and t.status == status]
        return ids if len(ids) >= count else None

    return await until(found)


async def asks_of(task):
    async def asks():
        return (await task.progress()).approvals

    return await until(asks)


async def reset(ditto, history, nth=0):
    """Reset a run to one of its workflow tasks."""
    points = [e.event_id for e in history.events if e.HasField("workflow_task_completed_event_attributes")]
    answer = await ditto.client.workflow_service.reset_workflow_execution(
        ResetWorkflowExecutionRequest(
            namespace="default",
            workflow_execution=WorkflowExecution(workflow_id=history.workflow_id, run_id=history.run_id),
            workflow_task_finish_event_id=points[nth],
            request_id=uuid.uuid4().hex,
        )
    )
    return ditto.client.get_workflow_handle(history.workflow_id, run_id=answer.run_id)


async def test_each_firing_of_a_schedule_pays_once(ditto, working, bank):
    async def triggered_and_backfilled(layout):
        name = layout.ljust(80, "x")
        firing = await schedule(ditto, name, layout, workflow_id=f"elsewhere-{ditto.tenant}-{layout}")
        day = datetime(2025, 1, 1, tzinfo=UTC)
        backfill = ScheduleBackfill(day - timedelta(hours=1), day + timedelta(hours=1), IN_TURN)
        await firing.trigger()
        for count in (1, 2):  # The second backfill has the first one's workflow ID.
            await listed(ditto, name[:40], count)
            await firing.backfill(backfill)
        ids = await listed(ditto, name[:40], 3)
        assert [await ditto.task(id).result() for id in ids] == ids
        return ids

    async def retried_renewed_and_reset(layout):
        firing = await schedule(ditto, f"long-{layout}", layout, failures=1, renew=True, child=True)
        await firing.trigger()
        id, child = sorted(await listed(ditto, f"long-{layout}", 2))
        assert child == f"{id}-child"
        histories = await ditto.task(id).histories()
        for nth in (0, 1):
            assert await (await reset(ditto, histories[0], nth)).result() == id
            histories += await ditto.task(id).histories()
        await replayed(histories, payroll)
        return [id, child]

    async with working():
        cases = (triggered_and_backfilled, retried_renewed_and_reset)
        found = await asyncio.gather(*(case(layout) for case in cases for layout in LAYOUTS))
    ids = [id for each in found for id in each]
    assert bank.paid == dict.fromkeys(ids, 1) and len(bank.paid) == 10
    assert sorted([task.task_id async for task in ditto.tasks()]) == sorted(ids)
    assert [task async for task in Ditto(ditto.client, tenant=ditto.tenant.upper()).tasks()] == []


async def test_each_firing_of_a_cron_pays_once(ditto, working, bank):
    async def cron(layout, failures, status):
        running = await ditto.client.start_workflow(
            "payroll",
            request(ditto, layout, layout, failures=failures),
            id=f"ditto/{ditto.tenant}/{layout}",
            task_queue=ditto.task_queue,
            cron_schedule="@every 1s",
            retry_policy=RETRIES,
        )
        ids = await listed(ditto, layout, 2, status)
        await ditto.client.get_workflow_handle(running.id).terminate()
        histories = await ditto.task(ids[0]).histories()
        starts = [h.events[0].workflow_execution_started_event_attributes for h in histories]
        assert [each.attempt for each in starts if each.workflow_type.name == "payroll"] == [1, 2, 3]
        return ids

    async with working():
        staged, inline = await asyncio.gather(cron("staged", 2, "completed"), cron("inline", 3, "failed"))
    assert [await ditto.task(id).result() for id in staged] == staged
    with pytest.raises(DittoError, match="Try again"):
        await ditto.task(inline[0]).result()
    assert set(bank.paid.values()) == {1} and {*staged, *inline} <= set(bank.paid)
    assert not {task.task_id async for task in ditto.tasks()} & set(LAYOUTS)


async def test_commands_take_the_ids_that_list_shows(ditto, working, bank, stack, tmp_path):
    cli = Cli(stack.home, tmp_path)

    def run(*arguments, code=0):
        return cli.json(*arguments, "--tenant", ditto.tenant, code=code)

    async def waiting(layout):
        await (await schedule(ditto, layout, layout, ask=True)).trigger()
        [name] = await listed(ditto, layout, 1, "running")
        await asks_of(ditto.task(name))
        return ditto.task((await ditto.task(name).progress()).task_id)

    async with working():
        with stack.serving(ditto.task_queue):
            paid, dropped = await asyncio.gather(*map(waiting, LAYOUTS))
            await listed(ditto, paid.id, 1, "running")
            joined = await ditto.start(PayrollLoop.run, Payroll(ask=True), id=paid.id)
            assert joined.workflow.run_id == (await paid.histories())[0].run_id
            with pytest.raises(DittoError, match="TASK_CONFLICT"):
                await ditto.start(PayrollLoop.run, Payroll(), id=paid.id)
            await asyncio.gather(run("approve", paid.id), dropped.cancel())
            assert await paid.result() == paid.id
            by_workflow_id = paid.workflow.id.removeprefix(f"ditto/{ditto.tenant}/")
            status, result, receipts, same, empty = await asyncio.gather(
                run("status", dropped.id),
                run("result", paid.id),
                run("receipts", paid.id),
                run("receipts", by_workflow_id),
                run("agent", "Go.", "--id", "", code=2),
            )
            # Under its own ID a firing is run again like any task, and its receipts answer it.
            assert await ditto.run(PayrollLoop.run, Payroll(ask=True), id=paid.id) == paid.id
    assert (status["status"], result["result"]) == ("cancelled", paid.id)
    assert [each["state"] for each in receipts["receipts"]] == ["done"]
    assert same["receipts"] == receipts["receipts"]
    assert "--id" in empty["error"]["message"]
    assert bank.paid == {paid.id: 1}


async def test_a_new_task_is_refused_if_its_workflow_id_names_another_tenant(ditto, working, bank):
    async def start(layout):
        with pytest.raises(WorkflowFailureError) as failure:
            await ditto.client.execute_workflow(
                "payroll",
                {"id": layout, "input": {}, "layout": layout},
                id=f"ditto/{ditto.tenant}/{layout}",
                task_queue=ditto.task_queue,
            )
        assert failure.value.cause.type == "INVALID_INPUT"
        assert f'Add "tenant": "{ditto.tenant}"' in failure.value.cause.message

    async with working():
        await asyncio.gather(*map(start, LAYOUTS))
    assert not bank.paid


async def test_runs_that_began_without_the_checks_keep_their_ids(ditto, working, bank):
    """A worker that takes no patch starts a task as the first release did."""

    async def begin(layout):
        plan = {"ask": True, "failures": 1, "renew": True}
        await (await schedule(ditto, f"fired-{layout}", layout, **plan)).trigger()
        [fired] = await listed(ditto, f"fired-{layout}", 1, "running")
        await ditto.client.start_workflow(
            "payroll",
            request(ditto, f"astray-{layout}", layout, **plan) | {"tenant": f"{ditto.tenant}-other"},
            id=f"ditto/{ditto.tenant}/astray-{layout}",
            task_queue=ditto.task_queue,
            retry_policy=RETRIES,
        )
        return [(task, await asks_of(task)) for task in map(ditto.task, (fired, f"astray-{layout}"))]

    async def finish(task, asks):
        await task.approve(asks[0].id)
        id = await task.result()
        assert await (await reset(ditto, (await task.histories())[0])).result() == id
        return id

    async with working(patch_activation_callback=lambda patch: False):
        staged, inline = await asyncio.gather(*map(begin, LAYOUTS))
    async with working():
        ids = await asyncio.gather(*(finish(*each) for each in staged + inline))
    assert ids == ["fired-staged", "astray-staged", "fired-inline", "astray-inline"]
    assert bank.paid == dict.fromkeys(ids, 1)
