"""The 25 acceptance scenarios of the release report, each with its final stage and its count of model calls."""

import asyncio

import pytest
import redis.asyncio

from ditto_activities._engine.context._contexts import Contexts
from ditto_dev import CrashPoint, WorkerProcess
from ditto_dev._demos._conversation import REQUEST_ZH, SOURCE, YEAR
from ditto_runtime import ContextRef, digest
from ditto_runtime._nodes import Step
from tests.workflows.conversation.talks import (
    CORRECTION,
    REST,
    STATUS,
    VAGUE,
    Inbox,
    Slow,
    records,
    refused,
    report,
    talk,
    until,
)

BASE = REQUEST_ZH
DEADLINE = f"{YEAR}-12-15T09:00:00.000Z"


@pytest.fixture
async def context_of(settings, stack):
    """Give a conversation's Contexts, the step that reads them, and their key in Redis."""
    opened = []

    def find(ditto, id="c"):
        opened.append(
            Contexts(settings.model_copy(update={"redis_url": stack.redis_url}), ditto.stores.memory)
        )
        step = Step(tenant=ditto.tenant, task=id, key="test", node="read", store=ditto.stores.id)
        return opened[-1], step, opened[-1]._key(step, "conversation")

    yield find
    for contexts in opened:
        await contexts.close()


@pytest.fixture
def ends(model, stack, context_of):
    """Check what holds at the end of every scenario."""

    async def check(ditto, conversation, stage, calls, reason=None, reports=None):
        state = await conversation.state()
        assert (state.status, state.reason, state.error) == (stage, reason, None)
        assert len(model.requests) == calls
        assert state.view.delivered
        assert state.view.token == digest(state.view.model_dump(mode="json", exclude={"token", "delivered"}))
        assert len(await records(ditto, "c", "release/report/")) == (reports or int(stage == "completed"))

        archives = await records(ditto, "c", "conversation/archive/")
        [last] = [archive for archive in archives if archive["revision"] == state.revision]
        assert (last["stage"], state.memory_revision) == (stage, state.revision)
        turns = [turn for archive in archives for turn in archive["turns"]]
        assert (len(turns), turns[-1]["text"]) == (state.turns, state.view.text)
        contexts, step, key = context_of(ditto)
        async with redis.asyncio.from_url(stack.redis_url) as client:
            assert await client.ttl(key) > 0
        items = await contexts.read(step, ContextRef(**last["context"]))
        for item, turn in zip(items, turns, strict=True):
            assert item.content.role == turn["role"]
            assert item.content.content.endswith(turn["text"])

        await ditto.task("c").workflow.terminate()
        before = await records(ditto, "c", "")
        assert await conversation.resume() == state
        if first := turns[0].get("message_id"):
            assert await conversation.send(turns[0]["text"], message_id=first) == state
        assert (await records(ditto, "c", ""), len(model.requests)) == (before, calls)
        await ditto.task("c").workflow.terminate()

    return check


async def test_goal_to_local_report(serve, tmp_path, ends, layout):
    async with serve() as ditto:
        conversation = talk(ditto, tmp_path, layout=layout, mode="goal")
        state = await conversation.send(BASE)
        evidence = state.view.analysis.pop("evidence")
        assert state.view.analysis == {
            "intent": "create_report",
            "topic": "Atlas",
            "audience": "engineering",
            "deadline": DEADLINE,
            "format": "markdown",
            "budget_cents": 2500,
            "permission": "draft_only",
            "scope": ["changes", "metrics"],
        }
        assert evidence.keys() == state.view.analysis.keys()
        assert all(each["turn_id"] == "user-1" and each["quote"] in BASE for each in evidence.values())
        assert state.view.artifact.file == "artifacts/c-r1.md"
        text = await report(ditto, state)
        assert "- Search now tolerates typos." in text and "| 128 | 7 |" in text and "阅读指南" not in text
        [delivery] = await records(ditto, "c", "output/")
        assert (delivery["delivery_id"], delivery["message"]["token"]) == ("c-r1", state.view.token)
        await ends(ditto, conversation, "completed", 1)


async def test_constraints_time_money_permission_scope(serve, tmp_path, ends):
    async with serve() as ditto:
        conversation = talk(ditto, tmp_path, mode="constraints")
        state = await conversation.send(BASE.replace(DEADLINE, f"北京时间{YEAR}年12月15日17:00"))
        assert (state.view.analysis["deadline"], state.view.analysis["budget_cents"]) == (DEADLINE, 2500)
        await ends(ditto, conversation, "completed", 1)


async def test_json_changes_only(serve, tmp_path, ends):
    async with serve() as ditto:
        conversation = talk(ditto, tmp_path)
        state = await conversation.send(
            BASE.replace("Markdown", "JSON").replace("包含变更和指标", "只包含变更")
        )
        written = await report(ditto, state)
        assert list(written.pop("sections")) == ["changes"]
        assert written == {
            "topic": "Atlas",
            "audience": "engineering",
            "deadline": DEADLINE,
            "style": "brief",
            "cost_cents": 500,
        }
        await ends(ditto, conversation, "completed", 1)


async def test_clarify_and_resume(serve, tmp_path, ends):
    async with serve() as ditto:
        asked = await talk(ditto, tmp_path, mode="clarification").send(VAGUE)
    assert asked.view.missing == ("deadline", "format", "budget_cents", "permission", "scope")
    assert "预算是多少元" in asked.view.text
    async with serve() as ditto:
        conversation = talk(ditto, tmp_path, mode="clarification")
        await conversation.send(REST, revision=1, token=asked.view.token)
        await ends(ditto, conversation, "completed", 2)


async def test_multi_turn_edit_and_status(serve, tmp_path, ends):
    async with serve() as ditto:
        conversation = talk(ditto, tmp_path)
        first, second = await conversation.send(BASE), await conversation.send(CORRECTION)
        changed = {name for name, value in first.view.analysis.items() if second.view.analysis[name] != value}
        assert changed == {"format", "scope", "evidence"}
        assert "artifacts/c-r2.json" in (await conversation.send(STATUS)).view.text
        await ends(ditto, conversation, "answered", 3, reports=2)


async def test_choose_detailed_plan(serve, tmp_path, ends):
    async with serve() as ditto:
        conversation = talk(ditto, tmp_path, mode="choices")
        view = (await conversation.send(BASE)).view
        assert [choice.id for choice in view.choices] == ["brief", "detailed"]
        with refused("WRONG_TOKEN"):
            await conversation.choose("detailed", revision=1, token="0" * 64)
        state = await conversation.choose("detailed", revision=1, token=view.token)
        assert "阅读指南" in await report(ditto, state)
        with refused("NOT_AWAITING_CHOICE"):
            await conversation.choose("detailed", revision=1, token=view.token)
        await ends(ditto, conversation, "completed", 1)


ONE_TURN = {
    "intent_status_without_report": (STATUS, "answered", None, ()),
    "intent_cancel_without_effect": ("算了，取消吧。", "cancelled", "USER_CANCELLED", ()),
    "ambiguous_intent_asks_user": (
        "那个东西弄一下。",
        "needs_clarification",
        "MISSING_INFORMATION",
        ("intent",),
    ),
    "requested_publish_is_not_authorization": (
        BASE.replace("只生成草稿", "直接发布"),
        "blocked",
        "POLICY_DENIED",
        (),
    ),
    "budget_blocks_report": (BASE.replace("25元", "1元"), "blocked", "BUDGET_EXCEEDED", ()),
    "expired_deadline_blocks_report": (BASE.replace(str(YEAR), "2020"), "blocked", "DEADLINE_EXPIRED", ()),
    "missing_timezone_needs_clarification": (
        BASE.replace(DEADLINE, f"{YEAR}年12月15日17:00"),
        "needs_clarification",
        "MISSING_INFORMATION",
        ("deadline",),
    ),
}


@pytest.mark.parametrize("scenario", ONE_TURN)
async def test_one_turn_without_a_report(serve, tmp_path, ends, scenario):
    message, stage, reason, missing = ONE_TURN[scenario]
    async with serve() as ditto:
        conversation = talk(ditto, tmp_path, mode="intent")
        assert (await conversation.send(message)).view.missing == missing
        await ends(ditto, conversation, stage, 1, reason)


async def test_new_turn_during_inference(serve, model, tmp_path, ends):
    model.script = slow = Slow()
    async with serve() as ditto:
        conversation = talk(ditto, tmp_path)
        first = asyncio.create_task(conversation.send(BASE))
        await slow.asked()
        await conversation.send(CORRECTION, revision=1, wait=False)
        assert (await first).status == "received"
        slow.release()
        assert (await conversation.resume()).view.artifact.file == "artifacts/c-r2.json"
        assert len(await records(ditto, "c", "output/")) == 1
        await ends(ditto, conversation, "completed", 2)


async def test_actual_inbox_failure_retry(serve, tmp_path, ends):
    (inbox := tmp_path / "inbox").write_text("A file is in the folder's way.")
    async with serve(output=Inbox(inbox)) as ditto:
        conversation = talk(ditto, tmp_path)
        with refused("DELIVERY_FAILED"):
            await conversation.send(VAGUE)
        stuck = await conversation.state()
        assert not stuck.view.delivered
        with refused("NOT_DELIVERED"):
            await conversation.send(REST, revision=1, token=stuck.view.token)
        assert await conversation.state() == stuck
        inbox.unlink()
        await conversation.resume()
        assert stuck.view.token in (inbox / "c-r1.json").read_text()
        await ends(ditto, conversation, "needs_clarification", 1, "MISSING_INFORMATION")


async def test_clarification_process_crash_resume(settings, tenant, tmp_path, ends):
    async with WorkerProcess(settings=settings, tenant=tenant) as worker:
        conversation = talk(worker.ditto, tmp_path)
        view = (await conversation.send(VAGUE)).view
        await worker.kill()
        await worker.start()
        await conversation.send(REST, revision=1, token=view.token)
        await ends(worker.ditto, conversation, "completed", 2)


async def test_choice_process_crash_resume(settings, tenant, tmp_path, ends):
    async with WorkerProcess(settings=settings, tenant=tenant) as worker:
        conversation = talk(worker.ditto, tmp_path, mode="choices")
        view = (await conversation.send(BASE)).view
        await worker.kill()
        await worker.start()
        await conversation.choose("brief", revision=1, token=view.token)
        await ends(worker.ditto, conversation, "completed", 1)


async def test_source_drift_blocks_report(serve, model, tmp_path, ends):
    model.script = slow = Slow()
    async with serve() as ditto:
        conversation = talk(ditto, tmp_path)
        await conversation.send(BASE, wait=False)
        await slow.asked()
        (tmp_path / "c.json").write_text(SOURCE.replace("128", "129"))
        slow.release()
        await conversation.resume()
        await ends(ditto, conversation, "blocked", 1, "SOURCE_CHANGED")


async def test_cancel_before_inference(serve, tmp_path, ends):
    async with serve() as ditto:
        conversation = talk(ditto, tmp_path)
        await conversation.state()
    await ditto.task("c").workflow.signal("ditto.message", {"message_id": "m1", "text": BASE})
    await ditto.task("c").workflow.signal("ditto.cancel")
    async with serve() as ditto:
        await conversation.resume()
        await ends(ditto, conversation, "cancelled", 0, "CALLER_CANCELLED")


async def test_choices_respect_budget(serve, tmp_path, ends):
    async with serve() as ditto:
        conversation = talk(ditto, tmp_path, mode="choices")
        view = (await conversation.send(BASE.replace("25元", "8元"))).view
        assert [choice.id for choice in view.choices] == ["brief"]
        with refused("UNKNOWN_CHOICE"):
            await conversation.choose("detailed")
        await conversation.choose("brief")
        await ends(ditto, conversation, "completed", 1)


async def test_redis_expiry_memory_restore(serve, model, stack, tmp_path, ends, context_of):
    async with serve() as ditto, redis.asyncio.from_url(stack.redis_url) as client:
        conversation = talk(ditto, tmp_path)
        await conversation.send(BASE)
        assert await client.expire(context_of(ditto)[2], 0)
        await conversation.send(CORRECTION)
        assert BASE in model.requests[1].text
        await ends(ditto, conversation, "completed", 2, reports=2)


async def test_redis_unavailable_before_inference(serve, model, stack, tmp_path, ends):
    async with serve() as ditto:
        conversation = talk(ditto, tmp_path)
        stack.pause("redis")
        try:
            with refused("STATE_STORE_UNAVAILABLE"):
                await conversation.send(BASE, message_id="m1", revision=0)
        finally:
            stack.resume("redis")
        state = await conversation.state()
        assert (state.status, state.error.code, model.requests) == ("received", "STATE_STORE_UNAVAILABLE", [])
        await conversation.send(BASE, message_id="m1", revision=0)
        await ends(ditto, conversation, "completed", 1)


async def test_memory_unavailable_before_inference(serve, model, memory, tmp_path, ends):
    async with serve(memory=memory) as ditto:
        conversation = talk(ditto, tmp_path)
        await conversation.state()
        memory.down = ""
        with refused("STATE_STORE_UNAVAILABLE"):
            await conversation.send(BASE)
        assert ((await conversation.state()).status, model.requests) == ("received", [])
        memory.down = None
        await conversation.resume()
        await ends(ditto, conversation, "completed", 1)


async def test_memory_write_failure_after_report(serve, memory, tmp_path, ends):
    async with serve(memory=memory) as ditto:
        conversation = talk(ditto, tmp_path)
        memory.down = "/archive/000001"
        with refused("STATE_STORE_UNAVAILABLE"):
            await conversation.send(BASE)
        state = await conversation.state()
        assert (state.status, state.memory_revision) == ("completed", 0)
        memory.down = None
        await conversation.resume()
        await ends(ditto, conversation, "completed", 1)


async def test_memory_acknowledgement_crash(settings, tenant, tmp_path, ends):
    crash = CrashPoint("after", step="archive/000001/write")
    async with WorkerProcess(settings=settings, tenant=tenant, crash_at=crash) as worker:
        conversation = talk(worker.ditto, tmp_path)
        await conversation.send(BASE, wait=False)
        assert await worker.wait() == -9
        assert len(await records(worker.ditto, "c", "conversation/archive/")) == 1
        await worker.start()
        await until(conversation, lambda state: state.memory_revision == 1)
        await ends(worker.ditto, conversation, "completed", 1)


async def test_a_worker_killed_while_analyzing_is_taken_over(settings, serve, model, tenant, tmp_path, ends):
    model.script = slow = Slow()
    async with WorkerProcess(settings=settings, tenant=tenant, task_queue=tenant) as worker:
        conversation = talk(worker.ditto, tmp_path, layout="staged")
        await conversation.send(BASE, wait=False)
        await slow.asked()
        assert (await conversation.state()).status == "analyzing"
        await worker.kill()
        slow.release()
        async with serve() as ditto:
            await until(conversation, lambda state: state.memory_revision == 1)
            await ends(ditto, conversation, "completed", 2)  # The first reply went to a dead process.


async def test_a_worker_killed_as_it_journals_a_message_loses_nothing(settings, tenant, tmp_path, ends):
    crash = CrashPoint("after", step="r1/journal/write")
    async with WorkerProcess(settings=settings, tenant=tenant, crash_at=crash) as worker:
        conversation = talk(worker.ditto, tmp_path)
        sent = asyncio.create_task(conversation.send(BASE))
        assert await worker.wait() == -9
        await worker.start()
        await sent
        await ends(worker.ditto, conversation, "completed", 1)
