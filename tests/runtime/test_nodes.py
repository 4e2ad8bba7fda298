import pytest
import redis

from ditto_activities import Stores
from ditto_dev import ScriptedReply
from ditto_runtime import DeliveryReceipt, DittoError, MemoryQuery
from tests.runtime import plans
from tests.runtime.plans import Plans, steps

TRANSCRIPT = [("system", "New rule."), ("user", "yes"), ("user", "yes"), ("user", "Well?")]


def said(request):
    return [(message["role"], message["content"]) for message in request.messages]


async def test_memory_nodes(ditto, layout):
    [found] = await ditto.run(Plans.run, steps(["memory", "k"]), layout=layout)
    assert found == {"contents": [["k Straße c", None], [None], ["k Straße c"]], "deleted": 1}


async def test_a_rerun_writes_no_memory_twice(ditto):
    for _ in range(2):
        await ditto.run(Plans.run, steps(["lattice", None]), id="t", layout="inline")
    assert len((await ditto.stores.memory.query(ditto.tenant, MemoryQuery())).items) == 10


async def test_context_is_edited_in_place_and_sent_in_order(ditto, model, layout):
    model.script = ["ok"]
    context, _ = await ditto.run(Plans.run, steps(["converse", None], ["reply", "$"]), layout=layout)
    assert context["revision"] == 3
    assert said(model.requests[0]) == TRANSCRIPT
    assert not (await ditto.stores.memory.query(ditto.tenant, MemoryQuery())).items


@pytest.mark.parametrize("damage", ["expired", "altered"])
async def test_context_is_rebuilt_from_memory(serve, settings, stack, model, probe, tenant, damage):
    model.script = ["ok"]
    cache = redis.from_url(stack.redis_url)
    own = settings.model_copy(update={"context_prefix": f"{tenant}:"})
    async with serve(plans, settings=own, extensions=[probe]) as ditto:
        order = plans.Order(plan="reply_later")
        task = await ditto.start(Plans.run, order)
        await probe.started.wait()
        [key] = cache.keys(f"{tenant}:*")
        assert 0 < cache.ttl(key) <= 3600
        if damage == "expired":
            cache.pexpire(key, 0)
        else:
            cache.hset(key, mapping={k: v.replace(b"yes", b"no") for k, v in cache.hgetall(key).items()})
        probe.release.set()
        await task.result()
    assert said(model.requests[0]) == TRANSCRIPT
    assert cache.hlen(key) == 3


async def test_a_context_serves_only_its_own_task(ditto):
    [context] = await ditto.run(Plans.run, steps(["converse", None]))
    with pytest.raises(DittoError, match="CONTEXT_NOT_FOUND"):
        await ditto.run(Plans.run, steps(["reply", context]))


async def test_a_reply_that_was_cut_short_is_not_reused(ditto, model):
    model.script = [ScriptedReply("Once upon", finish_reason="length"), "The end.", "unused"]
    runs = [await ditto.run(Plans.run, steps(["ask", "a"]), id="t") for _ in range(3)]
    assert [(reply["finish_reason"], reply["message"]["content"]) for [reply] in runs] == [
        ("length", "Once upon"),
        ("stop", "The end."),
        ("stop", "The end."),
    ]


async def test_extract_parses_and_does_not_reuse_a_rejected_reply(ditto, model, layout):
    model.script = [{"city": "Oslo"}, '```json\n{"city": "Oslo", "day": "2027-01-02"}\n```']
    with pytest.raises(DittoError, match=r"INVALID_MODEL_OUTPUT.*day: Field required"):
        await ditto.run(Plans.run, steps(["trip", "a"]), id="t", layout=layout)
    assert await ditto.run(Plans.run, steps(["trip", "a"]), id="t") == [{"city": "Oslo", "day": "2027-01-02"}]


async def test_temporal_waits_for_retry_after(ditto, model):
    model.script = [ScriptedReply("Slow down.", status=429, headers={"retry-after": "3"}), "ok"]
    task = await ditto.start(Plans.run, steps(["ask", "a"]), layout="inline")
    await task.result()
    [history] = await task.histories()
    [scheduled] = [e for e in history.events if e.HasField("activity_task_scheduled_event_attributes")]
    [started] = [e for e in history.events if e.HasField("activity_task_started_event_attributes")]
    assert started.activity_task_started_event_attributes.attempt == 2
    assert started.event_time.ToMilliseconds() - scheduled.event_time.ToMilliseconds() >= 3000


@pytest.mark.parametrize(
    ("fault", "why"),
    [
        (ScriptedReply("Incorrect API key.", status=401), "401.*Incorrect API key"),
        (ScriptedReply("No such field.", status=400), "400.*No such field"),
        (
            ScriptedReply(status=429, body={"error": {"code": "insufficient_quota", "message": "Pay up."}}),
            "quota",
        ),
        (ScriptedReply(calls=[("launch", {})]), "UNDECLARED_ACTION"),
    ],
)
async def test_a_lasting_fault_is_not_retried(ditto, model, fault, why):
    model.script = [fault, "unused"]
    with pytest.raises(DittoError, match=why):
        await ditto.run(Plans.run, steps(["ask", "a"]))
    assert len(model.requests) == 1


async def test_output_goes_to_memory_once_or_to_the_workers_sink(serve):
    async with serve(plans) as ditto:
        receipts = await ditto.run(Plans.run, steps(["say", "hi"], ["say", "hi"], ["say", "bye"]), id="t")
        [record] = await ditto.stores.memory.get(ditto.tenant, keys=["ditto/t/output/greeting"])
    assert [receipt["status"] for receipt in receipts] == ["accepted", "accepted", "rejected"]
    assert record.content["message"] == "hi"

    class Sink(list):
        async def deliver(self, tenant, task_id, delivery):
            self.append((task_id, delivery.message))
            return DeliveryReceipt(delivery_id=delivery.delivery_id, status="accepted")

    async with serve(plans, output=(sink := Sink())) as ditto:
        await ditto.run(Plans.run, steps(["say", "hi"]), id="u")
    assert sink == [("u", "hi")]


async def test_a_users_memory_store_is_used_and_held_to_the_contract(serve, settings, tmp_path, model):
    model.script = ["ok"]
    async with await Stores.open(settings.model_copy(update={"home": tmp_path})) as elsewhere:
        async with serve(plans, memory=elsewhere.memory) as ditto:
            await ditto.run(Plans.run, steps(["memory", "k"]))
        assert len((await elsewhere.memory.query(ditto.tenant, MemoryQuery())).items) == 2

    class Forgetful:
        async def write(self, tenant, drafts, *, token=None):
            return []

    async with serve(plans, memory=Forgetful()) as ditto:
        with pytest.raises(DittoError, match=r"INVALID_BACKEND_OUTPUT.*0 records for 3"):
            await ditto.run(Plans.run, steps(["memory", "k"]))


async def test_a_worker_with_other_stores_says_so(serve, settings, tmp_path, probe):
    async with serve(plans, extensions=[probe]) as ditto:
        task = await ditto.start(Plans.run, steps(["one", "wait"]))
        await probe.started.wait()
    other = settings.model_copy(update={"database_url": f"sqlite:///{tmp_path}/other.sqlite"})
    async with serve(plans, settings=other, extensions=[probe]):
        with pytest.raises(DittoError, match=r"WRONG_STORE.*DITTO_DATABASE_URL"):
            await task.result()
