"""Gates, asks and grants."""

import asyncio
import json
import time

import pytest

from ditto_activities import Grant
from ditto_dev import CrashPoint, WorkerProcess
from ditto_runtime import DittoError, TaskStopped
from ditto_runtime._values import fnv_digest
from tests.activities.engine.effects import guarded
from tests.activities.engine.effects.guarded import send
from tests.activities.engine.effects.plans import Call, each, one, run, start
from tests.support import until


@pytest.fixture(scope="module")
async def worker(shared_worker):
    async with shared_worker(guarded.COMPONENTS) as client:
        yield client


@pytest.fixture
def ditto(worker, tenant):
    """The module's worker, with a tenant that has no grants."""
    guarded.sent.clear()
    return type(worker)(worker.client, worker.stores, task_queue=worker.task_queue, tenant=tenant)


async def asked(handle):
    async def pending():
        return (await handle.progress(60)).approvals

    return (await until(pending, 90))[0]


def ruled(result):
    return result.gate and (result.gate.verdict, result.gate.rule_id, result.gate.rule_source)


async def test_each_ruling_and_how_they_stack(ditto):
    cases = [
        (send(1), "1", None),
        (send(2, "allow"), "2", ("allow", "first", "middleware")),
        (send(3, "allow", "allow"), "3", ("allow", "first", "middleware")),
        (send(4, "allow", "double"), "8", ("allow_modified", "second", "middleware")),
        (send(5, "double", "double"), "20", ("allow_modified", "first", "middleware")),
        (send(6, "double", "deny"), "Denied: not for ada", ("deny", "second", "middleware")),
        (send(7, "deny", "allow"), "Denied: not for ada", ("deny", "first", "middleware")),
        (
            send(8, "raise"),
            "first failed: RuntimeError: policy server is down",
            ("deny", "first", "middleware"),
        ),
        (send(9, "break"), "Invalid arguments: $.cents", ("allow_modified", "first", "middleware")),
        (
            send(10, "move", order="A"),
            "changed the call's business key",
            ("allow_modified", "first", "middleware"),
        ),
        (send(11, "allow", "ask"), "nobody is there", ("ask_unresolved", "second", "engine")),
        (send(12, ["inf"]), "at most ten years", ("deny", "first", "middleware")),
        (
            Call(tool="wipe", arguments={}),
            "nobody is there",
            ("ask_unresolved", "requires_approval", "engine"),
        ),
    ]
    began = time.time()
    results = await run(ditto, *(case[0] for case in cases), interactive=False, user_context={"user": "ada"})
    for (call, said, decision), result in zip(cases, results, strict=True):
        assert (said in result.output.payload, ruled(result)) == (True, decision), (call, result)
        assert result.is_error != said.isdigit()
        if decision:
            assert (result.gate.tool, result.gate.args_digest) == (call.tool, fnv_digest(call.arguments))
            assert began - 1 < result.gate.ts / 1000 <= time.time()
    assert (results[1].gate.reason, results[1].gate.matched_pattern) == ("looks fine", "send:*")
    assert guarded.sent == [1, 2, 3, 8, 20]


async def test_gates_bind_graphs_but_not_controller_only_tools(ditto):
    calls = send(1, "deny", by_model=False), Call(tool="publish", arguments={"first": "deny"}, by_model=False)
    handle = await start(ditto, *calls)
    assert [result.code for result in await handle.result()] == ["PERMISSION_DENIED", None]
    assert [receipt.tool for receipt in await ditto.stores.receipts(ditto.tenant).of_task(handle.id)] == [
        "publish"
    ]


async def test_a_gate_that_returns_no_ruling_lets_nothing_through(ditto):
    with pytest.raises(DittoError, match="INVALID_GATE"):
        await run(ditto, send(1, "true"))
    assert guarded.sent == []


async def test_the_client_answers(ditto, layout):
    handle = await start(
        ditto, send(1, "double", "ask"), send(3, "ask"), send(4, "ask", "deny"), layout=layout
    )
    ask = await asked(handle)
    assert (ask.tool, ask.prompt, ask.arguments["cents"], guarded.sent) == ("send", "Send 2?", 2, [])
    await handle.approve(ask.id)
    with pytest.raises(DittoError, match="NOT_WAITING"):
        await handle.deny(ask.id)
    await handle.deny((await asked(handle)).id, reason="too much")
    results = await handle.result()  # Nobody is asked about the call that the second gate denies.
    assert [ruled(result) for result in results] == [
        ("allow_modified", "first", "middleware"),
        ("ask_denied", "first", "ask_resolver"),
        ("deny", "second", "middleware"),
    ]
    assert (results[1].output.payload, guarded.sent) == ("A person denied this call: too much", [2])
    with pytest.raises(DittoError, match="TASK_ENDED"):
        await handle.approve(ask.id)


async def test_the_stock_cli_answers(ditto, temporal):
    async def scenario(layout, how, name, cents):
        handle = await start(ditto, send(cents, "ask"), layout=layout)
        answer = json.dumps({"id": (await asked(handle)).id, "reason": how})
        command = ["update", "execute"] if how == "update" else ["signal"]
        status, output = await temporal(
            "workflow", *command, "-w", handle.workflow.id, "--name", name, "-i", answer
        )
        assert status == 0, output
        [result] = await handle.result()
        assert (result.gate.verdict, result.gate.reason) == ("ask_allowed" if cents else "ask_denied", how)

    answers = ("ditto.approve", 1), ("ditto.deny", 0)
    await each(
        scenario, [(a, b, *c) for a in ("staged", "inline") for b in ("update", "signal") for c in answers]
    )
    assert guarded.sent == [1] * 4


async def test_malformed_answers_change_nothing(ditto, layout):
    handle = await start(ditto, send(1, "ask"), layout=layout)
    id = (await asked(handle)).id
    malformed = [[], [id], [{"id": id}] * 2, [{"id": id, "remember": "always"}], [{"id": "other"}], [None]]
    for arguments in malformed:
        await handle.workflow.signal("ditto.approve", args=arguments)
        with pytest.raises(Exception, match="update failed") as refused:
            await handle.workflow.execute_update("ditto.approve", args=arguments)
        assert refused.value.cause.type in ("INVALID_INPUT", "NOT_WAITING")
    progress = await handle.progress(60)
    assert (len(progress.rejected_signals), len(progress.approvals), guarded.sent) == (len(malformed), 1, [])
    await handle.approve(id)
    assert ruled((await handle.result())[0]) == ("ask_allowed", "first", "ask_resolver")


async def test_a_deadline_or_cancellation_ends_an_ask(ditto, layout):
    handle = await start(ditto, send(1, "ask"), layout=layout)
    [result] = await run(ditto, send(1, [0.5]), layout=layout)
    assert (result.code, ruled(result)) == ("PERMISSION_DENIED", ("ask_expired", "first", "engine"))
    await asked(handle)
    await handle.cancel()
    with pytest.raises(DittoError, match="CANCELLED"):
        await handle.result()
    assert guarded.sent == []


async def test_a_rerun_does_not_send_at_a_denied_step_what_a_later_one_sent(ditto):
    calls = [send(1, "ask", by_model=False)] * 2
    handle = await start(ditto, *calls, until_success=True)
    await handle.deny((await asked(handle)).id)
    await handle.approve((await asked(handle)).id, remember="this_tool")
    await handle.result()
    assert [result.status for result in await run(ditto, *calls, id=handle.id)] == ["failed", "success"]
    assert guarded.sent == [1]


async def test_asks_outlive_their_worker(settings, tenant):
    components, crash = f"{guarded.__name__}:COMPONENTS", CrashPoint("after_effect")
    async with WorkerProcess(components, settings=settings, tenant=tenant) as worker:
        layouts = "staged", "inline"
        patient = [await start(worker.ditto, send(1, "ask"), layout=layout) for layout in layouts]
        asks = [await asked(handle) for handle in patient]
        hasty = await start(worker.ditto, send(2, [8]))

        async def waits_for_its_deadline():
            events = (await hasty.workflow.fetch_history()).events
            return any(event.HasField("timer_started_event_attributes") for event in events)

        await until(waits_for_its_deadline, 90)
        late = (await hasty.progress(60)).approvals
        await worker.kill()
        for handle, ask in zip(patient, asks, strict=True):
            await handle.workflow.signal("ditto.approve", {"id": ask.id, "reason": "while it was down"})
        for ask in late:
            await asyncio.sleep(ask.expires_at - time.time() + 0.1)
            await hasty.workflow.signal("ditto.approve", {"id": ask.id})
        await worker.start()
        assert (await hasty.result())[0].gate.verdict == "ask_expired"
        for handle in patient:
            [result] = await handle.result()
            assert (result.status, result.gate.reason) == ("success", "while it was down")
            [receipt] = await worker.ditto.stores.receipts(tenant).of_task(handle.id)
            assert receipt.result.gate == result.gate
        assert sum(crash._matches(point) for point in worker.passed) == 2


async def test_a_remembered_answer_is_a_grant(ditto):
    handle = await start(
        ditto, send(1, "ask"), send(1, "ask"), send(2, "ask"), send(3, "ask"), send(1, "ask")
    )
    await handle.deny((await asked(handle)).id, remember="this_call")
    await handle.approve((await asked(handle)).id, remember="this_tool")
    assert [ruled(result)[::2] for result in await handle.result()] == [
        ("ask_denied", "ask_resolver"),
        ("deny", "context"),
        ("ask_allowed", "ask_resolver"),
        ("allow", "context"),
        ("deny", "context"),
    ]
    assert (await run(ditto, send(4, "ask", "deny")))[0].code == "PERMISSION_DENIED"
    assert (await one(ditto, "wipe", interactive=False)).code == "PERMISSION_DENIED"
    assert guarded.sent == [2, 3]


async def test_a_changed_tool_asks_again(ditto):
    grants, current = ditto.stores.grants(ditto.tenant), guarded.sending()
    fitting = Grant.of(current, "Allow", "this_tool", 0)
    outdated = Grant.of(guarded.sending("Send money to anyone."), "Allow", "this_tool", 0)
    same_fnv = outdated.model_copy(update={"pinned_descriptor": current.descriptor_digest()})
    for grant, verdict in (fitting, "allow"), (outdated, "ask_unresolved"), (same_fnv, "ask_unresolved"):
        await grants.save(grant)
        assert (await run(ditto, send(1, "ask"), interactive=False))[0].gate.verdict == verdict


async def test_an_answer_is_void_if_the_tool_changed_while_it_waited(serve):
    guarded.sent.clear()
    async with serve(guarded.COMPONENTS) as ditto:
        handle = await start(ditto, send(1, "ask"), stop_after="s0")
        first = await asked(handle)
    async with serve(guarded.GATED, guarded.sending("Send money to anyone.")) as ditto:
        handle = ditto.task(handle.id)
        await handle.approve(first.id)
        second = await asked(handle)
        assert (second.id != first.id, guarded.sent) == (True, [])
        await handle.approve(second.id)
        with pytest.raises(TaskStopped):
            await handle.result()
    assert guarded.sent == [1]
