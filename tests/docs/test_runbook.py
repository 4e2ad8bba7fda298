"""Runs the runbook's commands in order, and the Python of the operators' other pages."""

import asyncio
import shlex
from datetime import timedelta

import pytest

from ditto_activities import rebuild_receipts
from ditto_dev import ScriptedReply
from ditto_runtime import Ask, DittoError, gate, tool
from ditto_workflows.agent import Agent
from tests.cli.driver import Cli
from tests.docs.pages import block, blocks, execute, find
from tests.namespaces import listed
from tests.namespaces import namespace as namespace
from tests.support import until

SAYS = {
    "list --unknown": ("ticket-7", "ticket-8"),
    "status ticket-7": ("ticket-7/action-0-0/call",),
    "list --waiting": ("ticket-7",),
    "approvals": ("Refund over $100?",),
    "result ticket-7": ("re_7",),
    "list --status failed --newer-than 2h": ("ticket-9", "PROVIDER_HTTP_ERROR"),
    "rebuild-receipts": ("Rebuilt: 0.",),
}


def commands_of(page):
    return [line.removeprefix("dittoctl ") for code in blocks(find(page), "sh") for line in code.splitlines()]


class Shop:
    """The target loses the first request for order 7, and the answer for order 8."""

    def __init__(self):
        self.ledger, self.lost, self.is_key_refused = [], False, True

        @tool
        async def refund(order: int, cents: int) -> str:
            if order == 7 and not self.lost:
                self.lost = True
                raise ConnectionError
            self.ledger.append((order, cents))
            if order == 8:
                raise ConnectionError
            return f"re_{order}"

        @refund.inverse
        async def charge(order: int, cents: int, result: str) -> None:
            self.ledger.append((order, -cents))

        self.refund, self.agent = refund, Agent("runbook.support", [refund])

    def script(self, request):
        order = int(next(each["content"] for each in request.messages if each["role"] == "user"))
        if request.messages[-1]["role"] != "tool":
            return ScriptedReply(calls=[("refund", {"order": order, "cents": 20_000 if order == 7 else 500})])
        if order == 9 and self.is_key_refused:
            return ScriptedReply(status=401)
        return request.messages[-1]["content"]


@gate
def refund_limit(call, context):
    return Ask("Refund over $100?") if call.arguments["cents"] > 10_000 else None


@pytest.fixture
def shop(model):
    model.script = (shop := Shop()).script
    return shop


async def test_from_an_alert_to_a_finished_task(
    serve, settings, shop, namespace, stack, tenant, tmp_path, caplog
):
    own = {
        "database_url": f"sqlite:///{tmp_path}/runbook.db",
        "redis_url": stack.redis_url,
        "task_queue": tenant,
    }
    cli = Cli(stack.home, tmp_path, {f"DITTO_{name.upper()}": value for name, value in own.items()})
    settings = settings.model_copy(update=own | {"context_prefix": tenant})
    commands = commands_of("runbook")
    assert SAYS.keys() <= set(commands)
    async with serve(shop.agent, refund_limit, settings=settings, tenant="default") as ditto:
        tasks = [
            await ditto.start(shop.agent.run, f"{n}", id=f"ticket-{n}", layout="inline") for n in (7, 8, 9)
        ]
        await until(ditto.approvals)
        await execute(block("approvals", "ditto.approvals()"), ditto=ditto)
        await asyncio.gather(*(each.result() for each in tasks), return_exceptions=True)
        await listed(namespace, "ExecutionStatus = 'Running'", [])
        await until(lambda: "resolve the receipt ticket-7/action-0-0/call" in caplog.text)
        shop.is_key_refused = False
        for command in commands:
            if command == "list --waiting":
                await until(ditto.approvals)
            ran = await cli.run(*shlex.split(command))
            assert ran.code == 0 and all(each in ran.stdout for each in SAYS.get(command, ())), (command, ran)
        assert [(await each.describe()).status for each in tasks] == ["completed"] * 3
        assert "re_8" in (await tasks[1].result()).answer
        assert await ditto.stores.receipts().unknown() == []
        assert sorted(shop.ledger) == [(7, 20_000), (8, 500), (9, -500), (9, 500)]
        names = {"ditto": ditto, "refund": shop.refund, "rebuild_receipts": rebuild_receipts}
        assert (await execute(block("restore", "rebuild_receipts("), **names))["rebuilt"].histories >= 6


async def test_retrying_from_python(serve, shop, tenant):
    async with serve(shop.agent) as ditto:
        with pytest.raises(DittoError, match="PROVIDER_HTTP_ERROR"):
            await ditto.run(shop.agent.run, "9", id="t", layout="inline")
        await listed(ditto.client, f"WorkflowId = 'ditto/{tenant}/t' AND ExecutionStatus = 'Failed'", ["t"])
        shop.is_key_refused = False
        await execute(block("fleets", "ditto.tasks("), ditto=ditto, timedelta=timedelta)
        assert ((await ditto.task("t").result())["answer"], shop.ledger) == ("re_9", [(9, 500)])
