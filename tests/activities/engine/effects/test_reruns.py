"""Re-runs that take another path, and keys that come back after continue-as-new, counted at the target."""

import json
from itertools import product

import pytest

from ditto_dev import ScriptedModel
from ditto_runtime import DittoError, MemoryDraft, MemoryPatch, MemoryQuery
from tests.activities.engine.effects import shop
from tests.activities.engine.effects.bank import COMPONENTS
from tests.activities.engine.effects.plans import each
from tests.activities.engine.effects.shop import (
    Billing,
    BillingLoop,
    ChatLoop,
    Goals,
    GoalsLoop,
    ToggleLoop,
    goal,
)

LAYOUTS = ("staged", "inline")
LOOK, PAY, PAY_OTHER, NOTIFY = ("read", 1), ("once", 100), ("once", 200), ("idempotent", 1)


@pytest.fixture(scope="module")
async def ditto(shared_worker):
    with ScriptedModel(shop.obey) as model:
        async with shared_worker(COMPONENTS, shop, **model.settings) as client:
            client.model = model
            yield client


def sent(account):
    return [(request["kind"], request["cents"]) for request in account.requests if request["kind"] != "read"]


async def solve(ditto, id, layout, **goals):
    """Give, for each scope, whether each effect was reused."""
    hashes = await ditto.run(GoalsLoop.run, Goals(goals=goals), id=id, layout=layout)
    transcripts = [json.loads(await ditto.artifacts.get(sha256)) for sha256 in hashes]
    return [
        [outcome["reused"] for turn in turns for outcome in turn["observations"] if outcome["receipt"]]
        for turns in transcripts
    ]


async def test_another_goal_reaches_the_same_calls_at_other_steps(ditto, bank):
    paths = [
        ([LOOK, PAY], [PAY], [True], [PAY]),
        ([PAY], [LOOK, PAY], [True], [PAY]),
        ([PAY, PAY_OTHER], [PAY_OTHER, PAY], [True, True], [PAY, PAY_OTHER]),
        ([PAY], [NOTIFY, PAY], [False, True], [PAY, NOTIFY]),
        ([LOOK, PAY], [PAY, PAY], [True, False], [PAY, PAY]),
        ([PAY, PAY], [LOOK, PAY, PAY], [True, True], [PAY, PAY]),
    ]

    async def scenario(number, layout):
        (first, second, reused, effects), account, id = (
            paths[number],
            bank.account(),
            f"path{number}-{layout}",
        )
        await solve(ditto, id, layout, support=goal(account.url, *first))
        assert await solve(ditto, id, layout, support=goal(account.url, *second)) == [reused]
        assert sent(account) == effects
        assert len(set(account.payments)) == len(effects)
        again = await solve(ditto, id, layout, support=goal(account.url, *second, remark="later"))
        assert (again, sent(account)) == ([[True] * len(reused)], effects)

    await each(scenario, [(number, LAYOUTS[number % 2]) for number in range(len(paths))] + [(0, "inline")])


async def test_equal_payments_that_a_plan_means_are_two(ditto, bank, layout):
    account, id = bank.account(), f"months-{layout}"
    await solve(ditto, id, layout, january=goal(account.url, PAY))
    assert await solve(ditto, id, layout, february=goal(account.url, LOOK, PAY)) == [[False]]
    months = {month: goal(account.url, PAY, remark="later") for month in ("january", "february", "march")}
    assert await solve(ditto, id, layout, **months) == [[True], [True], [False]]
    assert sent(account) == [PAY] * 3


async def test_a_reworded_call_at_the_same_step_is_refused(ditto, bank):
    account = bank.account()
    await solve(ditto, "reworded", "inline", support=goal(account.url, PAY))
    with pytest.raises(DittoError, match="RECEIPT_CONFLICT"):
        await solve(ditto, "reworded", "inline", support=goal(account.url, PAY_OTHER))
    assert sent(account) == [PAY]


async def test_a_receipt_of_the_first_release_is_matched(ditto, bank):
    account = bank.account()
    await solve(ditto, "released", "inline", support=goal(account.url, LOOK, PAY))
    await ditto.stores._database.fetch("UPDATE receipts SET transcript = '' WHERE task = 'released'")
    assert await solve(ditto, "released", "inline", support=goal(account.url, PAY)) == [[True]]
    assert sent(account) == [PAY]


async def test_a_new_message_gets_a_new_reply_and_repeats_no_effect(ditto, bank, layout):
    account = bank.account()

    async def chat(**messages):
        asked = len(ditto.model.requests)
        answers = await ditto.run(ChatLoop.run, Goals(goals=messages), id=f"chat-{layout}", layout=layout)
        return [len(json.loads(answer)) for answer in answers], len(ditto.model.requests) - asked

    first = goal(account.url, PAY)
    assert await chat(m1=first, m2=goal(account.url)) == ([1, 0], 3)
    assert await chat(m1=first, m2=goal(account.url)) == ([1, 0], 0)
    # The second message asks for a payment of its own, however it is worded.
    assert await chat(m1=first, m2=goal(account.url, LOOK, PAY)) == ([1, 2], 3)
    assert await chat(m1=first, m2=goal(account.url, PAY)) == ([1, 1], 2)
    assert sent(account) == [PAY, PAY]


async def test_a_chat_of_the_first_release_is_matched(ditto, bank):
    account, database = bank.account(), ditto.stores._database

    async def chat(*steps):
        goals = Goals(goals={"m1": goal(account.url, *steps)})
        await ditto.run(ChatLoop.run, goals, id="old-chat", layout="inline")

    await chat(LOOK, PAY)
    # That release left the transcript out of its receipts, and out of its decisions' names.
    await database.fetch("UPDATE receipts SET transcript = '' WHERE task = 'old-chat'")
    engine, query = f"{ditto.tenant}.engine", MemoryQuery(filter={"key_prefix": "ditto/old-chat/decision/"})
    saved = (await ditto.stores.memory.query(engine, query)).items
    drafts = [MemoryDraft(key=each.key.rpartition("/")[0], content=each.content) for each in saved]
    await ditto.stores.memory.write(engine, drafts)
    await ditto.stores.memory.delete(engine, [each.id for each in saved])

    await chat(PAY)
    assert sent(account) == [PAY]


async def test_a_key_with_an_effect_stays_used_after_continue_as_new(ditto, bank):
    async def scenario(case, layout):
        keys, tool, renewal = case
        account = bank.account()
        billing = Billing(call=account.call(tool), keys=keys, renewal=renewal)
        handle = await ditto.start(BillingLoop.run, billing, layout=layout)
        for _ in range(2):  # A re-run takes the same keys, and ends in the same way.
            if tool == "read" or keys == ["a", "b", "c"]:
                assert await handle.result() == len(keys)
            else:
                with pytest.raises(DittoError, match=r"DUPLICATE_KEY.*'a'"):
                    await handle.result()
            assert len(account.requests) == len(set(keys))
            await ditto.start(BillingLoop.run, billing, id=handle.id, layout=layout)
        await handle.workflow.cancel()

    cases = [
        (["a", "b", "c"], "once", "loop"),
        (["a", "b", "a"], "once", "loop"),
        (["a", "a"], "read", "loop"),
        (["a"], "once", "temporal"),
    ]
    await each(scenario, list(product(cases, LAYOUTS)))


async def test_an_agents_scope_stays_used_after_continue_as_new(ditto, bank, layout):
    account = bank.account()
    goals = Goals(goals={"bill": goal(account.url, PAY), "bill+": goal(account.url, PAY)}, renew=True)
    with pytest.raises(DittoError, match="DUPLICATE_KEY"):
        await ditto.run(GoalsLoop.run, goals, layout=layout)
    assert sent(account) == [PAY]


async def test_a_rerun_does_not_update_memory_again(ditto, layout):
    memory, tenant = ditto.stores.memory, ditto.tenant
    [record] = await memory.write(tenant, [MemoryDraft(content="new")])

    async def content():
        return (await memory.get(tenant, ids=[record.id]))[0].content

    await ditto.run(ToggleLoop.run, (record.id, ["open"], 1), id=f"ticket-{layout}", layout=layout)
    assert await content() == "open"
    await memory.update(tenant, [MemoryPatch(id=record.id, content="closed by someone else")])
    await ditto.run(ToggleLoop.run, (record.id, ["open"], 1), id=f"ticket-{layout}", layout=layout)
    assert await content() == "closed by someone else"

    # The task's next run means its update anew, though the key and the patch are the same.
    await ditto.run(ToggleLoop.run, (record.id, ["busy", "idle"], 2), layout=layout)
    assert await content() == "busy"
    log = await memory.query(tenant, MemoryQuery(filter={"metadata": {"of": record.id}}))
    assert [each.content for each in log.items] == ["open", "busy", "idle", "busy"]
