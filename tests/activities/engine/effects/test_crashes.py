"""Real workers are killed and frozen, and the target's own count says what happened."""

import asyncio
from itertools import product

import pytest

from ditto_dev import CrashPoint, WorkerProcess
from tests.activities.engine.effects.bank import BY_NAME, KINDS, LOCAL_BY_NAME
from tests.activities.engine.effects.plans import each, run, start
from tests.support import until

LAYOUTS = ("staged", "inline")
MOMENTS = ("before", "before_effect", "after_effect", "after")


def paid(kind, times=1):
    return 0 if kind == "read" else times


async def killed_at(bank, settings, tenant, kind, moment, layout, tools=BY_NAME):
    account = bank.account()
    call = account.call(kind, by_model=layout == "inline")
    async with WorkerProcess(
        tools, settings=settings, tenant=tenant, crash_at=CrashPoint(moment, tool=kind)
    ) as worker:
        handle = await start(worker.ditto, call, layout=layout)
        assert await worker.wait(120) == -9
        sent = int(moment.startswith("after"))
        assert (len(account.requests), len(account.payments)) == (sent, paid(kind, sent))
        await worker.start()
        [result] = await handle.result()
        receipts = await worker.ditto.stores.receipts(tenant).of_task(handle.id)

    lost = kind == "once" and moment.endswith("_effect")
    assert result.status == ("unknown" if lost else "success")
    assert lost or result.output.text_content() == "paid"
    assert len(account.payments) == paid(kind, sent if lost else 1)
    sent_again = moment == "after_effect" and kind in ("read", "idempotent")
    assert len(account.requests) == (sent if lost else 1 + sent_again)
    assert len({request["key"] for request in account.requests}) <= 1
    assert [receipt.state for receipt in receipts] == ["unknown" if lost else "done"] * (kind != "read")


async def two_equal_calls_stay_two_effects(bank, settings, tenant, tools=BY_NAME):
    account = bank.account()
    call = account.call("idempotent")
    crash = CrashPoint("before_effect")
    async with WorkerProcess(tools, settings=settings, tenant=tenant, crash_at=crash) as worker:
        handle = await start(worker.ditto, call, call, together=True)
        await worker.wait()
        await worker.start()
        assert [result.status for result in await handle.result()] == ["success", "success"]
    assert len(set(account.payments)) == len(account.payments) == 2


async def test_a_kill_at_any_moment_repeats_no_effect(bank, settings, tenant):
    # Each kind and each moment meets both layouts.
    cases = [
        (kind, moment, LAYOUTS[(KINDS.index(kind) + MOMENTS.index(moment)) % 2])
        for kind, moment in product(KINDS, MOMENTS)
    ]
    await asyncio.gather(
        each(lambda *case: killed_at(bank, settings, tenant, *case), cases),
        two_equal_calls_stay_two_effects(bank, settings, tenant),
    )


async def test_a_kill_at_any_moment_repeats_no_local_effect(bank, settings, tenant):
    cases = product(KINDS, MOMENTS, ["inline"], [LOCAL_BY_NAME])
    await asyncio.gather(
        each(lambda *case: killed_at(bank, settings, tenant, *case), cases),
        two_equal_calls_stay_two_effects(bank, settings, tenant, LOCAL_BY_NAME),
    )


async def test_a_kill_after_the_effect_on_postgresql(bank, settings, tenant, postgres):
    settings = settings.model_copy(update={"database_url": postgres.url})
    cases = product(KINDS[1:], ["after_effect"], ["inline"], [BY_NAME, LOCAL_BY_NAME])
    await each(lambda *case: killed_at(bank, settings, tenant, *case), cases)


@pytest.mark.parametrize("tools", [BY_NAME, LOCAL_BY_NAME], ids=["ordinary", "local"])
async def test_a_frozen_attempt_overlaps_its_retry(bank, settings, tenant, tools):
    is_gated = tools == BY_NAME
    layouts = LAYOUTS if is_gated else ["inline"]
    cases = {case: bank.account(case[1]) for case in product(KINDS, ("stall", "pay_and_stall"), layouts)}
    # This attempt is frozen before its claim. Its retry is refused, and the plan is told that nothing happened.
    overtaken = bank.account("refuse")
    overtaken.stall_gate = True
    options = {"settings": settings, "tenant": tenant, "task_queue": tenant}
    async with WorkerProcess(tools, **options) as frozen:
        ditto, receipts = frozen.ditto, frozen.ditto.stores.receipts(tenant)
        handles = {
            (kind, fault, layout): await start(ditto, account.call(kind), layout=layout)
            for (kind, fault, layout), account in cases.items()
        }
        if is_gated:
            refused = await start(ditto, overtaken.call("gated", by_model=False))
            await until(lambda: overtaken.at_gate, 90)
        await until(lambda: all(account.requests for account in cases.values()), 90)
        frozen.freeze()

        async with WorkerProcess(tools, **options):
            results = dict(
                zip(handles, await asyncio.gather(*(h.result() for h in handles.values())), strict=True)
            )
            assert not is_gated or (await refused.result())[0].code == "TOOL_FAILED"
            for (kind, fault, _), account in cases.items():
                [result] = results[kind, fault, _]
                assert result.status == ("unknown" if kind == "once" else "success")
                assert len(account.payments) == paid(kind, not (kind == "once" and fault == "stall"))

            for account in (*cases.values(), overtaken):
                account.release.set()
            await until(lambda: all(account.idle() for account in cases.values()), 90)
            frozen.thaw()

            async def late_result_is_kept(case):
                [receipt] = await receipts.of_task(handles[case].id)
                return receipt.state == "done"

            for case in [case for case in cases if case[0] == "once"]:
                await until(lambda case=case: late_result_is_kept(case), 90)
            assert await frozen.stop() == 0

            async def asks_again(kind, fault, layout):
                call = cases[kind, fault, layout].call(kind)
                told = await run(ditto, call, call, id=handles[kind, fault, layout].id, layout=layout)
                assert [result.status for result in told] == ["unknown", "success"]

            await each(asks_again, [case for case in cases if case[0] == "once"])

    assert {case: len(account.payments) for case, account in cases.items()} == {
        case: paid(case[0]) for case in cases
    }
    assert (len(overtaken.requests), overtaken.payments) == (int(is_gated), [])
