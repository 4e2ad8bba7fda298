"""The plugin beside other workers, converters and the operator's commands."""

import asyncio
import base64
import dataclasses
import json
import os
import socket
import sqlite3
import subprocess
import sys
from contextlib import closing

from temporalio import activity
from temporalio.api.common.v1 import Payload
from temporalio.contrib.pydantic import pydantic_data_converter
from temporalio.converter import PayloadCodec, WithSerializationContext
from temporalio.worker import Replayer, Worker

import ditto_runtime
from ditto_activities import EffectsPlugin, effect, idempotency_key
from ditto_activities._engine.stores._sqlite import _Session
from ditto_runtime import hook
from examples import billing
from tests.activities.engine.plain.flows import Call, Calls
from tests.cli.driver import Cli
from tests.docs.pages import block, execute
from tests.support import ROOT, until


async def test_an_effect_takes_two_commits_and_other_activities_none(new_fleet, bank, tmp_path, monkeypatch):
    fleet, account, statements = await new_fleet(home=tmp_path), bank.account(), []
    start = _Session.start

    def counted(self, sql, params=()):
        statements.append(sql.split()[0])
        return start(self, sql, params)

    calls = [
        Call(name, [account.url], local)
        for name in ("once", "idempotent", "blocking")
        for local in (False, True)
    ]
    async with fleet.worker():
        await fleet.run(calls[0])
        monkeypatch.setattr(_Session, "start", counted)
        monkeypatch.setattr("ditto_activities._engine.stores._leases.RENEW_SECONDS", 600)
        await fleet.run(*calls, calls * 2, Call("unprotected", [account.url]))
    assert len(account.payments) == 1 + 18 + 1
    assert sorted(each for each in statements if each != "SELECT") == ["INSERT"] * 18 + ["UPDATE"] * 18


async def test_only_the_worker_of_the_activity_needs_the_plugin(new_fleet, bank, temporal):
    fleet, account = await new_fleet(), bank.account()
    here = Call("keyed", [account.url])
    there = dataclasses.replace(here, options={"task_queue": f"{fleet.name}-b"})
    async with fleet.worker(plugin=False), fleet.worker(suffix="-b", workflows=()):
        refused = await fleet.run(
            [here, dataclasses.replace(here, local=True), Call("blocking", [account.url])]
        )
        assert [each["error"] for each in refused] == ["PLUGIN_MISSING"] * 3
        assert "EffectsPlugin()" in refused[0]["message"] and account.requests == []

        handle = await fleet.start(there, there)
        assert await handle.result() == account.payments
        status, said = await temporal(
            "workflow", "reset", "-w", handle.id, "-t", "FirstWorkflowTask", "--reason", "test"
        )
        assert status == 0, said
        assert await fleet.client.get_workflow_handle(handle.id).result() == account.payments
    async with fleet.worker(), fleet.worker(plugin=False, suffix="-b", workflows=()):
        assert (await fleet.run(there))[0]["error"] == "PLUGIN_MISSING"
    assert len(set(account.payments)) == len(account.requests) == 2


async def test_a_running_workflow_can_gain_the_plugin_and_its_history_shows_none(new_fleet, bank):
    fleet, account = await new_fleet(), bank.account()
    old = [Call("unprotected", [account.url], local) for local in (False, True)]
    new = [Call("once", [account.url], local) for local in (False, True)]
    async with fleet.worker(plugin=False):
        handle = await fleet.start(old, [], old, new)
        await until(lambda: len(account.payments) == 2)
        await until(lambda: _is_idle(handle))
    async with fleet.worker():
        await handle.signal("go")
        assert await handle.result() == ["paid"] * 6
    history = await handle.fetch_history()
    assert len(account.payments) == 6
    assert not any(each.activity_task_scheduled_event_attributes.header.fields for each in history.events)
    assert b"ditto-effect" not in b"".join(each.SerializeToString() for each in history.events)
    await Replayer(workflows=[Calls], data_converter=pydantic_data_converter).replay_workflow(history)


async def _is_idle(handle):
    described = (await handle.describe()).raw_description
    return not described.pending_activities and not described.HasField("pending_workflow_task")


class PerWorkflow(PayloadCodec, WithSerializationContext):
    """Its key is the workflow's ID."""

    def __init__(self, key=b"-"):
        self.key = key

    def with_context(self, context):
        return PerWorkflow(context.workflow_id.encode())

    def flipped(self, data):
        return bytes(byte ^ self.key[at % len(self.key)] ^ 0x80 for at, byte in enumerate(data))

    async def encode(self, payloads):
        return [
            Payload(metadata={"encoding": b"xor"}, data=self.flipped(p.SerializeToString())) for p in payloads
        ]

    async def decode(self, payloads):
        return [Payload.FromString(self.flipped(p.data)) for p in payloads]


async def test_a_receipt_shows_nothing_that_the_codec_hides(new_fleet, bank, tmp_path):
    converter = dataclasses.replace(pydantic_data_converter, payload_codec=PerWorkflow())
    fleet, account = await new_fleet(converter, home=tmp_path), bank.account("", "refuse", "drop")
    charge, fail = Call("charge", [account.url, "A-17"]), Call("once", [account.url])
    async with fleet.worker():
        first, *_ = await fleet.run(charge, fail, fail)
        assert await fleet.run(charge) == [first] and first["card"] == "4242-secret"
    with closing(sqlite3.connect(tmp_path / "ditto.sqlite")) as database:
        stored = "\n".join(database.iterdump())
        [(text,)] = database.execute(
            "SELECT result ->> '$.output.payload' ->> 'payloads' FROM receipts WHERE key = '@charge/A-17'"
        )
    assert b"xor" in base64.b64decode(text) and b"secret" not in base64.b64decode(text)
    assert not any(secret in stored for secret in ("secret", account.url, "bank refused", "disconnected"))


async def test_the_hook_and_the_commands(new_fleet, bank, stack, tmp_path):
    fleet, account, notices = await new_fleet(), bank.account("", "pay_and_drop"), []
    cli, tenant = Cli(stack.home, tmp_path), ("--tenant", fleet.name)
    prune = ("prune", "--older-than", "0s", *tenant)
    calls = [Call("once", [account.url]), Call("charge", [account.url, "A-1"]), Call("keyed", [account.url])]
    async with fleet.worker(hook=hook(notices.append)):
        handle, running = (
            await fleet.start(*calls, id=f"bill/{fleet.name} 7"),
            await fleet.start(Call("once", [bank.account().url]), []),
        )
        await handle.result()
        [notice] = await until(lambda: notices)
        assert (notice.kind, notice.task_id, notice.tool) == ("unknown", handle.id, "charge")
        listed = (await cli.json("receipts", handle.id, *tenant))["receipts"]
        assert [(each["tool"], each["state"]) for each in listed] == [
            ("once", "done"),
            ("charge", "unknown"),
            ("keyed", "done"),
        ]

        await cli.json("resolve", notice.receipt, "--applied", "--result", '{"card": 7}', *tenant)
        assert (await fleet.run(calls[1]))[0]["error"] == "INVALID_TOOL_OUTPUT"
        charge = {"at": "2026-01-02T00:00:00", "card": "7"}
        await cli.json("resolve", notice.receipt, "--applied", "--result", json.dumps(charge), *tenant)
        assert (await (await fleet.reset(handle)).result())[:2] == ["paid", charge]

        doubted = await fleet.start(Call("once", [bank.account("drop").url]))
        await doubted.result()
        [pruned] = (await cli.json(*prune))["tenants"]
        assert pruned["tasks"] == [handle.id]
        assert pruned["kept"] == {
            running.id: "it is running",
            doubted.id: "it has an effect whose outcome is unknown",
        }
        first, second, third = await (await fleet.reset(handle)).result()
        assert (first["error"], second, third["error"]) == ("TASK_PRUNED", charge, "TASK_PRUNED")
        await running.terminate()
    assert len(account.requests) == 3


async def test_the_manuals_reconciler(new_fleet):
    class Payments(list):
        async def refund(self, order, cents, reference):
            self.append(reference)
            raise ConnectionError("The answer was lost.")

        async def find(self, reference):
            return "found" if reference in self else None

    fleet, payments = await new_fleet(), Payments()
    names = {"activity": activity, "effect": effect, "idempotency_key": idempotency_key, "payments": payments}
    scope = await execute(block("activities", "@refund.reconciler"), ditto_runtime, **names)
    async with fleet.worker(activities=[scope["refund"]]):
        assert [await fleet.run(Call("refund", ["A-17", 5])) for _ in range(2)] == [["found"]] * 2
    assert len(payments) == 1


async def test_nothing_is_sent_while_the_database_is_down(new_fleet, bank):
    with socket.create_server(("127.0.0.1", 0)) as closed:
        url = f"postgresql://nobody@127.0.0.1:{closed.getsockname()[1]}/none"
    fleet, account = await new_fleet(database_url=url), bank.account()
    async with fleet.worker():
        handle = await fleet.start(
            Call("once", [account.url], attempts=2), Call("unprotected", [account.url])
        )
        down, paid = await handle.result()
    events = (await handle.fetch_history()).events
    assert max(each.activity_task_started_event_attributes.attempt for each in events) == 2
    assert (down["error"], paid, account.payments) == ("MEMORY_BACKEND_ERROR", "paid", ["none"])


async def test_a_module_with_an_effect_loads_in_the_stock_sandbox(new_fleet):
    fleet = await new_fleet()
    plugin = EffectsPlugin(settings=fleet.settings)
    async with (
        Worker(fleet.client, task_queue=fleet.name, workflows=[billing.Billing], build_id="test"),
        Worker(
            fleet.client, task_queue=fleet.name, activities=[billing.pay], plugins=[plugin], build_id="test"
        ),
    ):
        ran = fleet.client.execute_workflow(billing.Billing.run, "B", id=fleet.name, task_queue=fleet.name)
        assert await asyncio.wait_for(ran, 120) == "paid B"


def test_the_readmes_worker_needs_only_sql(stack, tmp_path):
    code = "import asyncio, sys; from examples.billing import main; asyncio.run(main()); print(*sys.modules)"
    env = os.environ | {"DITTO_HOME": str(tmp_path), "TEMPORAL_ADDRESS": stack.temporal_address}
    done = subprocess.run(
        [sys.executable, "-c", code], cwd=ROOT, env=env, capture_output=True, text=True, timeout=120
    )
    *said, modules = done.stdout.splitlines()
    assert said == ["Paying 1250 cents for A-17", "paid A-17"], done.stderr
    assert {"redis", "httpx", "ditto_workflows", "ditto_dev"}.isdisjoint(modules.split())
    assert {path.stem for path in tmp_path.iterdir()} == {"ditto"}
