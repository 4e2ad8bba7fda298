"""The shell blocks that answer, find, retry, resolve, fork and undo tasks."""

import asyncio

import pytest
from temporalio import activity
from temporalio.client import WorkflowFailureError
from temporalio.worker import Worker

from ditto_activities import EffectsPlugin, effect
from ditto_dev import ScriptedReply
from ditto_workflows.agent import Agent
from examples import billing, booking
from tests.docs import helpdesk
from tests.docs.replies import reply
from tests.docs.terminal import own_stores
from tests.namespaces import listed
from tests.support import until

support = Agent("helpdesk", [helpdesk.refund, helpdesk.email])


async def start(ditto, order, *ids):
    return [await ditto.start(support.run, f"Refund order {order}", id=id, layout="inline") for id in ids]


async def results(tasks):
    return [(await each.result()).answer for each in tasks]


async def asks(tasks):
    return [(await until(each.approvals))[0].id for each in tasks]


async def test_approvals(reader, worker, folder, namespace):
    async with worker(support, helpdesk) as ditto:
        tasks = await start(ditto, "Z-1", "ticket-7", "ticket-8")
        await asks(tasks)
        await listed(namespace, "ExecutionStatus = 'Running'", ["ticket-7", "ticket-8"])
        await reader.enter("fleets", "list --waiting", "ticket-7")
        await reader.enter("approvals", "dittoctl deny", "Refund over $100?")
        paid, denied = await results(tasks)
        assert paid == "I refunded $200.00." and "It was refunded in May." in denied

        tasks = await start(ditto, "Z-2", "ticket-9")
        await asks(tasks)
        await reader.enter("approvals", "--arguments", swap={"ticket-7": "ticket-9"})
        await results(tasks)
    assert (folder / "refunds.txt").read_text() == "Z-1 20000\nA-17 15000\n"


async def test_three_ways_to_answer(reader, worker):
    async with worker(support, helpdesk) as ditto:
        tasks = await start(ditto, "Z-1", "a", "b", "c")
        _, second, third = await asks(tasks)
        swap = {
            "approve ID": "approve a",
            "execute -w ditto/TENANT/ID": "execute -w ditto/default/b",
            '"ASK"}': f'"{second}"}}',
            "TENANT/ID": "default/c",
            "ASK": third,
        }
        await reader.enter("tools", "ditto.deny", swap=swap)
        *paid, denied = await results(tasks)
    assert paid == ["I refunded $200.00."] * 2 and "too much" in denied


async def test_retrying_and_rebuilding(reader, worker, model, folder, namespace):
    await reader.enter("fleets", "search-attribute create")
    await reader.type("temporal operator search-attribute list", "DittoWaiting … Keyword")
    model.script = lambda request: ScriptedReply(status=401)
    async with worker(support, helpdesk) as ditto:
        ids = ["ticket-7", "ticket-8", "ticket-9"]
        tasks = await start(ditto, "A-17", *ids)
        await asyncio.gather(*(each.result() for each in tasks), return_exceptions=True)
        await listed(namespace, "ExecutionStatus = 'Failed'", ids)
        await reader.enter("fleets", "list --waiting", "ticket-9 … failed")
    await reader.type("cp -r home backup")
    model.script = reply
    async with worker(support, helpdesk) as ditto:
        await reader.enter("fleets", "dittoctl retry", "ticket-7\nticket-9")
        assert [(await ditto.task(id).result())["answer"] for id in ids] == ["I refunded $12.50."] * 3
    await listed(namespace, "ExecutionStatus = 'Completed'", ids)
    await reader.type("rm -r home && mv backup home")
    await reader.enter("restore", "--dry-run", "Would rebuild: 3.\nRebuilt: 3.\nno unknown effects")


async def test_resolving(reader, worker, folder):
    (folder / "offline").touch()
    async with worker(support, helpdesk) as ditto:
        tasks = await start(ditto, "A-17", "ticket-7", "ticket-8")
        await results(tasks)
        (folder / "offline").unlink()
        await reader.enter("unknown", "dittoctl resolve")
        assert await results(tasks) == ["I refunded re_7.", "I refunded $12.50."]
    assert (folder / "refunds.txt").read_text() == "A-17 1250\n"


async def test_resolving_an_activity(reader, settings, stack, folder, namespace):
    @activity.defn
    @effect("once")
    async def pay(order: str, cents: int) -> str:
        raise ConnectionError

    plugin = EffectsPlugin(settings=own_stores(settings, stack, folder)[0])
    async with Worker(
        namespace, task_queue="billing", workflows=[billing.Billing], activities=[pay], plugins=[plugin]
    ):
        for order in ("A-17", "B-42"):
            with pytest.raises(WorkflowFailureError):
                await namespace.execute_workflow(
                    billing.Billing.run, order, id=f"bill-{order}", task_queue="billing"
                )
    await reader.type("keys=($(dittoctl receipts --unknown --json | jq -r '.receipts[].key'))")
    swap = {"OTHER_KEY": "${keys[1]}", "KEY": "${keys[0]}"}
    await reader.enter("activities", "dittoctl resolve", "pay … unknown", swap=swap)
    await reader.type("dittoctl receipts bill-A-17; dittoctl receipts bill-B-42", "pay … done\npay … failed")


async def test_transcripts_forks_and_rehearsals(reader, folder):
    await reader.type("export DITTO_MODEL=openai:gpt-6.1-sol")
    for id in ("r1", "r2"):
        await reader.type(f"dittoctl agent 'Refund order A-17' --tools shop.py --id {id} --layout inline")
    await reader.enter("transcripts", "r1.html", 'decision-0/sample\n"messages"')
    assert "Refund order A-17" in (folder / "r1.html").read_text()
    await reader.enter("forks", "dittoctl fork", "decision-1/sample\nr1-b\nI refunded $12.50.")
    failing = {"shop.py": 'shop.py || echo "Exit code $?"'}
    varying = dict.fromkeys(["93f151944373", "0.001533", "0.002188"], "…")
    await reader.enter("forks", "dittoctl rehearse", "Exit code 1", swap=failing | varying)
    await reader.enter("commands", "dittoctl fork", "I refunded $12.50.", swap={"r1-b": "r1-c"})
    assert (folder / "refunds.txt").read_text() == "A-17 1250\n" * 2


async def test_undoing(reader, worker):
    await reader.type("cp examples/booking.py my_tools.py")
    async with worker(booking, task_queue="ditto-task/default/trip-7") as ditto:
        await ditto.run(booking.TripLoop.run, ["hotel"], id="trip-7", layout="inline")
    await reader.enter("undo", "dittoctl undo", "trip-7/trip/hotel/book … done")
    await reader.type("dittoctl receipts trip-7", "trip-7/trip/hotel/book … undone")


async def test_schedules(reader, worker, namespace):
    async with worker(helpdesk, tenant="acme") as ditto:
        await reader.enter("schedules", "schedule create")
        await namespace.get_schedule_handle("nightly").trigger()

        async def completed():
            return [each.task_id async for each in ditto.tasks(status="completed")]

        [firing] = await until(completed)
        swap = {"nightly-49b440433a8ee633": firing}
        await reader.enter("schedules", "dittoctl receipts", f"{firing} … completed\nemail … done", swap=swap)
