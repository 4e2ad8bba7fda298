"""The database is replaced by an older copy of itself, and its receipts are rebuilt from history."""

import asyncio
import sqlite3
from contextlib import closing
from datetime import timedelta

import pytest

from ditto_activities import Stores, rebuild_receipts
from ditto_activities._engine.nodes import _calling, _claim
from ditto_runtime import DittoError
from tests.activities.engine.effects import restored, shop, trips
from tests.activities.engine.effects.bank import LOCAL
from tests.activities.engine.effects.plans import run, start
from tests.activities.engine.effects.restored import BOSS, COMPONENTS, Local
from tests.activities.engine.forks.test_forks import paying
from tests.activities.engine.forks.till import Till, clerk
from tests.cli.driver import Cli
from tests.namespaces import listed
from tests.namespaces import namespace as namespace
from tests.support import ROOT, until


class Backups:
    """Gives settings for a new database, and for a copy of one as it is now."""

    def __init__(self, settings, folder, postgres):
        self.settings, self.folder, self.postgres = settings, folder, postgres

    def new(self, name):
        url = self.postgres.new_url() if self.postgres else f"sqlite:///{self.folder}/{name}.db"
        return self.settings.model_copy(update={"database_url": url, "context_prefix": f"{name}:"})

    def copy(self, settings, name):
        old, new = settings.database_url, self.new(name)
        if self.postgres:
            self.postgres.copy(old, new.database_url)
        else:
            with closing(sqlite3.connect(old.removeprefix("sqlite:///"))) as source:
                source.execute("VACUUM INTO ?", [new.database_url.removeprefix("sqlite:///")])
        return new


@pytest.fixture
def backups(request, settings, stack, tmp_path, namespace):
    postgres = request.getfixturevalue("postgres") if getattr(request, "param", "") == "postgres" else None
    return Backups(settings.model_copy(update={"redis_url": stack.redis_url}), tmp_path, postgres)


async def facts(settings, tenant):
    async with await Stores.open(settings) as stores:
        found = await stores.receipts(tenant)._select("fence > 0", [])
    dumps = {each.key: each.model_dump(exclude={"note", "created_at", "result"}) for each in found}
    return dumps, {each.key: each.result.output for each in found if each.result and ":" not in each.key}


@pytest.mark.parametrize("backups", ["sqlite", "postgres"], indirect=True)
async def test_doctor_notices_and_after_the_rebuild_nothing_is_paid_again(
    backups, serve, bank, model, namespace, stack, tenant, tmp_path
):
    model.script = restored.script
    paying, doubted, retried = bank.account(), bank.account("pay_and_drop"), bank.account("refuse")
    agency, live = trips.Agency(tmp_path / "agency"), backups.new("live")
    agency.fault("book-hotel", "refuse")
    months = {month: shop.goal(paying.url, ("once", 1)) for month in ("january", "february")}

    async def work(ditto):
        calls = paying.call("once", cents=100), paying.call("once", cents=900, order="A", by_model=False)
        return await asyncio.gather(
            run(ditto, *calls, id="staged", layout="staged"),
            run(ditto, doubted.call("once"), id="doubted"),
            run(ditto, retried.call("once", by_model=False), id="retried"),
            ditto.run(
                shop.GoalsLoop.run, shop.Goals(goals=months, renew=True), id="continued", layout="inline"
            ),
            ditto.run(BOSS.run, shop.goal(paying.url, ("once", 2)), id="boss", layout="inline"),
            ditto.run(Local.run, paying.url, id="local", layout="inline"),
        )

    async with serve(COMPONENTS, settings=live) as ditto:
        await run(ditto, retried.call("once", by_model=False), id="retried")
        old = backups.copy(live, "old")
        await work(ditto)
        with pytest.raises(DittoError, match="No book-hotel"):
            await ditto.run(
                trips.TripLoop.run, trips.Trip(agency=str(agency.folder)), id="trip", layout="inline"
            )
        approved = await start(ditto, paying.call("once", cents=77), id="approved")
        await approved.approve((await until(approved.approvals))[0].id, by="ada")
        await approved.result()
        assert (await rebuild_receipts(ditto.client, ditto.stores)).receipts == {}
    await listed(namespace, "ExecutionStatus = 'Running'", "")
    assert [len(each.payments) for each in (paying, doubted, retried)] == [7, 1, 1]

    cli = Cli(stack.home, tmp_path, {"DITTO_DATABASE_URL": old.database_url})

    async def doctor(code):
        return {each["name"]: each for each in (await cli.json("doctor", code=code))["checks"]}["receipts"]

    noticed, dry = await asyncio.gather(doctor(1), cli.json("rebuild-receipts", "--dry-run"))
    assert "at least 13," in noticed["detail"] and "dittoctl rebuild-receipts" in noticed["detail"]
    done = await cli.json("rebuild-receipts", "--newer-than", "1h")
    assert (done["receipts"], done["problems"]) == (dry["receipts"], [])
    assert await facts(old, tenant) == await facts(live, tenant)
    cured, tree = await asyncio.gather(doctor(0), cli.json("receipts", "boss", "--tenant", tenant))
    assert (cured["status"], [each["tool"] for each in tree["receipts"]]) == ("ok", ["clerk", "once"])

    async with serve(COMPONENTS, settings=old) as ditto:
        receipts = ditto.stores.receipts(tenant)
        await receipts.resolve("doubted/s0/call", applied=True, result="paid")
        assert (await rebuild_receipts(ditto.client, ditto.stores)).receipts == {}
        await work(ditto)
        agency.fault("book-hotel", "")
        await ditto.run(trips.TripLoop.run, trips.Trip(agency=str(agency.folder)), id="trip", layout="inline")
    assert [len(each.payments) for each in (paying, doubted, retried)] == [7, 1, 1]
    assert agency.standing() == list(trips.PARTS)


async def test_cut_off_calls_the_first_release_and_newer_receipts(
    backups, serve, bank, namespace, stack, tenant, tmp_path, monkeypatch
):
    async def unstamped(*_):
        return None

    paying, stalled, twice = bank.account(), bank.account("pay_and_stall"), bank.account("drop", "refuse")
    reading, live = bank.account("stall"), backups.new("live")
    async with serve(COMPONENTS, settings=live) as ditto:
        old = backups.copy(live, "old")
        await run(ditto, twice.call("once"), id="twice")
        cut = await start(
            ditto, stalled.call("idempotent", order="B"), reading.call("read"), together=True, id="cut"
        )
        await until(lambda: stalled.payments and reading.requests)
        await cut.workflow.terminate()
        for account in (stalled, reading):
            account.release.set()
        with monkeypatch.context() as released:
            released.setattr(_calling.Calling, "_stamp", unstamped)
            released.setattr(_claim, "REVISION", 1)
            await run(ditto, paying.call("once", cents=100), id="released")
    await listed(namespace, "ExecutionStatus != 'Running'", ["twice", "cut", "released"])

    async with serve(COMPONENTS, settings=old) as ditto:
        await run(ditto, twice.call("once", by_model=False), id="twice")  # Too early: it is sent again.
        receipts = ditto.stores.receipts(tenant)
        newer = await receipts.get("twice/s0/call")
        cli = Cli(stack.home, tmp_path, {"DITTO_DATABASE_URL": old.database_url, "PYTHONPATH": str(ROOT)})
        blind = await cli.json("rebuild-receipts", code=1)
        assert (blind["receipts"], len(blind["problems"])) == ({}, 3)
        assert all("--load" in each for each in blind["problems"])
        for narrower in ({"tenant": "other"}, {"newer_than": timedelta()}):
            assert not (await rebuild_receipts(ditto.client, ditto.stores, COMPONENTS, **narrower)).receipts
        done = await rebuild_receipts(ditto.client, ditto.stores, COMPONENTS)
        assert [(each.key, each.state) for each in done.receipts[tenant]] == [
            ("@idempotent/B", "unknown"),
            ("released/s0/call", "done"),
        ]
        assert (await receipts.get("twice/s0/call"), newer.state) == (newer, "failed")
        assert (await run(ditto, paying.call("once"), id="released"))[0].status == "success"
        assert (await run(ditto, stalled.call("idempotent", order="B")))[0].status == "unknown"
        assert [len(each.requests) for each in (paying, stalled)] == [1, 1]
        async with await Stores.open(backups.new("other")) as other:
            foreign = await rebuild_receipts(ditto.client, other, COMPONENTS)
        assert (foreign.receipts, foreign.elsewhere) == ({}, 3)


async def test_a_fork_and_its_parent_still_know_of_each_other(backups, serve, model, namespace, tenant):
    till, live = Till(), backups.new("live")
    async with serve(clerk, settings=live, extensions=[till]) as ditto:
        backup = backups.copy(live, "backup")
        model.script = paying(5)
        await ditto.run(clerk.run, "Refund.", id="p", layout="inline", interactive=False)
        model.script = paying(5, 7)
        await (await ditto.fork("p", "decision-0", id="f", allow_effects=True)).result()
    await listed(namespace, None, ["p", "f"])

    async with serve(clerk, settings=backup, extensions=[till]) as ditto:
        await rebuild_receipts(ditto.client, ditto.stores)
        for id in ("f", "p"):
            await ditto.run(clerk.run, "Refund.", id=id, layout="inline", interactive=False)
        assert till.paid == [5, 7]


async def test_a_local_tools_receipt_is_rebuilt_from_its_marker(backups, serve, bank, namespace, tenant):
    account, live = bank.account(), backups.new("live")
    calls = account.call("once"), account.call("idempotent", order="A", note="long " * 400, by_model=False)
    async with serve(LOCAL, settings=live) as ditto:
        old = backups.copy(live, "old")
        assert [each.status for each in await run(ditto, *calls, id="local")] == ["success"] * 2
    await listed(namespace, "ExecutionStatus = 'Completed'", ["local"])
    async with serve(LOCAL, settings=old) as ditto:
        assert (await rebuild_receipts(ditto.client, ditto.stores)).problems == []
        assert await facts(old, tenant) == await facts(live, tenant)
        await run(ditto, *calls, id="local")
    assert len(account.requests) == 2
