from ditto_runtime import Ditto
from tests.activities.engine.operations import plans
from tests.activities.engine.operations.plans import Chore, ChoreLoop, TenantLoop


async def test_a_tenant_reads_nothing_of_another_even_with_its_references(serve, model, tenant):
    model.script = ["Done."]
    async with serve(plans) as ditto:
        # One worker, so its caches are warm. The task IDs are equal, and the tenants' names differ only in case.
        other = Ditto(ditto.client, task_queue=tenant, tenant=tenant.upper())
        held, own = await ditto.run(TenantLoop.run, "the salary list", id="t", layout="inline")
        _, foreign = await other.run(TenantLoop.run, held, id="t", layout="inline")
        assert await ditto.stores.receipts(other.tenant).of_task("t") == []

        # The same business key is another effect, where within a tenant it would be a conflict.
        await other.run(ChoreLoop.run, Chore(text="mine", order="A-1"), id="u", layout="inline")
        receipts = [await ditto.stores.receipts(name).get("@send/A-1") for name in (tenant, other.tenant)]
    assert len(own) == 6 and all("the salary list" in seen for seen in own)
    assert not any("salary" in seen for seen in foreign), foreign
    assert [(each.task, each.arguments["text"]) for each in receipts] == [
        ("t", "the salary list"),
        ("u", "mine"),
    ]
