import base64
import json
import subprocess

import pytest
from hypothesis import given
from hypothesis import strategies as st
from temporalio.api.common.v1 import Payload
from temporalio.client import Client
from temporalio.converter import DataConverter
from temporalio.worker import Worker

from ditto_activities import Settings, WorkerPlugin, data_converter
from ditto_activities._engine._programs import find_program
from ditto_activities._engine.operations._blocked import find_block
from ditto_activities._engine.operations._encryption import MissingKey
from ditto_dev import ScriptedReply, replay, save_histories
from ditto_dev._connection import connect
from ditto_runtime import Ditto, DittoError, DittoPlugin
from tests.activities.engine.operations import plans
from tests.activities.engine.operations.plans import Chore, ChoreLoop
from tests.cli.driver import Cli
from tests.runtime.test_client import Squeeze
from tests.support import until

OLD, NEW = (f"{name}:{base64.b64encode(name[0].encode() * 32).decode()}" for name in ("old", "new"))


def keyed(settings, keys):
    return Settings.load(**{**dict(settings), "encryption_keys": keys})


async def stored(task):
    return b"".join(event.SerializeToString() for each in await task.histories() for event in each.events)


async def test_keys_rotate_with_a_task_in_flight(serve, settings, model, tenant, tmp_path, monkeypatch):
    model.script = lambda request: (
        ScriptedReply("private refusal", status=400) if "fail" in request.text else "private reply"
    )
    async with serve(plans, settings=keyed(settings, OLD)) as ditto:
        task = await ditto.start(ChoreLoop.run, Chore(text="private text", wait=True), id="t")
        with pytest.raises(DittoError, match="private refusal"):
            await ditto.run(ChoreLoop.run, Chore(text="fail"), id="failed")
        await until(lambda: ditto.stores.receipts(tenant).of_task("t"))

    async def is_blocked():
        return any(
            e.HasField("workflow_task_failed_event_attributes") for e in (await task.histories())[0].events
        )

    async with serve(plans):  # A worker with no key leaves the task to others.
        await task.workflow.signal("release")
        await until(is_blocked)
    async with serve(plans, settings=keyed(settings, f"{NEW}, {OLD}")) as ditto:
        task = ditto.task("t")
        assert await task.result() == "private reply"
        held = await stored(task) + await stored(ditto.task("failed"))
        await save_histories(task, tmp_path / "saved")
    assert b"private" not in held
    assert b"key-id\x12\x03old" in held and b"key-id\x12\x03new" in held

    for keys, id, words in [(None, "t", "'new'"), (None, "failed", "'old'"), (OLD, "t", "'new'")]:
        with pytest.raises(DittoError, match=f"encrypted with key {words}") as raised:
            async with connect(keyed(settings, keys)) as connection:
                await Ditto(connection.client, tenant=tenant).task(id).result()
        assert raised.value.code == "MISSING_KEY"
    with pytest.raises(DittoError, match="encrypted with key 'old'"):
        await replay(tmp_path / "saved", plans)
    monkeypatch.setenv("DITTO_ENCRYPTION_KEYS", f"{NEW},{OLD}")
    assert len(await replay(tmp_path / "saved", plans)) == 3


async def test_the_stock_cli_starts_a_task_but_cannot_read_its_result(serve, settings, stack, model, tenant):
    model.script = ["private reply"]

    def temporal(*arguments):
        command = [find_program("temporal"), "workflow", *arguments, "--address", stack.temporal_address]
        return subprocess.run(
            [*command, "-w", f"ditto/{tenant}/t"], capture_output=True, text=True, check=True
        ).stdout

    async with serve(plans, settings=keyed(settings, OLD)) as ditto:
        task = {
            "id": "t",
            "tenant": tenant,
            "input": {"text": "plain text", "wait": True},
            "layout": "inline",
        }
        temporal("start", "--type", "ops.chore", "-t", tenant, "-i", json.dumps(task))
        temporal("signal", "--name", "release")
        assert await ditto.task("t").result() == "private reply"
        assert (await stored(ditto.task("t"))).count(b"plain text") == 1
    shown = temporal("result")
    assert "COMPLETED" in shown and "binary/ditto-aes-gcm" in shown and "private" not in shown


async def test_a_worker_with_keys_refuses_a_client_that_would_write_plain_history(
    settings, stack, tenant, caplog
):
    async def worker(converter):
        client = await Client.connect(
            stack.temporal_address, data_converter=converter, plugins=[DittoPlugin()]
        )
        return Worker(client, task_queue=tenant, plugins=[WorkerPlugin(settings=keyed(settings, OLD))])

    with pytest.raises(DittoError, match=r"INVALID_SETTINGS: .*data_converter\(\)"):
        await worker(DataConverter.default)
    own = Squeeze()
    async with await worker(DataConverter(payload_codec=own)) as kept:
        assert kept.client.data_converter.payload_codec is own
    assert "has its own codec, Squeeze" in caplog.text


async def test_a_dropped_key_is_named(serve, settings, stack, model, tenant, tmp_path):
    model.script = ["private reply"]
    async with serve(plans, settings=keyed(settings, OLD)) as ditto:
        await ditto.start(ChoreLoop.run, Chore(text="private text", wait=True), id="t", layout="inline")
        await until(lambda: ditto.stores.receipts(tenant).of_task("t"))

    async def names_the_key():
        try:
            await find_block(ditto.client, ditto.task("t").workflow.id)
        except MissingKey as error:
            return "'old'" in str(error)

    async with serve(plans, settings=keyed(settings, NEW)) as ditto:
        cli = Cli(stack.home, tmp_path, {"DITTO_ENCRYPTION_KEYS": NEW})
        error = (await cli.json("status", "t", "--tenant", tenant, code=2))["error"]
        assert error["code"] == "MISSING_KEY" and "'old'" in error["message"]
        await ditto.task("t").workflow.signal("release")
        await until(names_the_key)
        await ditto.task("t").workflow.terminate()


@given(st.binary(), st.integers(0))
async def test_a_payload_comes_back_whole_or_not_at_all(data, position):
    codec = data_converter(Settings.load(encryption_keys=OLD)).payload_codec
    payload = Payload(metadata={"encoding": b"binary/plain"}, data=data)
    sealed, again = await codec.encode([payload, payload])
    assert sealed != again and await codec.decode([sealed]) == [payload]
    altered = bytearray(sealed.data)
    altered[position % len(altered)] ^= 1
    with pytest.raises(MissingKey):
        await codec.decode([Payload(metadata=sealed.metadata, data=bytes(altered))])


@pytest.mark.parametrize("keys", [OLD[4:], OLD[:-4], f"{OLD},{OLD}", f"{OLD},", "é:é"])
def test_malformed_keys_are_refused_and_not_shown(keys):
    with pytest.raises(DittoError, match="openssl rand") as raised:
        data_converter(Settings.load(encryption_keys=keys))
    assert OLD[4:20] not in str(raised.value)


def test_keys_are_refused_in_the_yaml_file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "ditto.yaml").write_text(f"encryption_keys: {OLD}")
    with pytest.raises(DittoError, match="holds a secret"):
        Settings.load()
