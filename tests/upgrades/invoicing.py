"""A plain workflow with an `@effect` activity. Stored receipts are pinned to the activity's name and arguments."""

from datetime import timedelta

from temporalio import activity, workflow
from temporalio.worker import Worker

from ditto_activities import EffectsPlugin, effect


class Invoices(list):
    """The orders that were invoiced."""

    @activity.defn(name="invoice")
    @effect("once", business_key=lambda order: order)
    async def invoice(self, order: str) -> str:
        self.append(order)
        return f"invoice {len(self)} for {order}"


@workflow.defn(name="invoicing", sandboxed=False)
class Invoicing:
    @workflow.run
    async def run(self, orders: list[str]) -> list[str]:
        timeout = timedelta(seconds=60)
        return [
            await workflow.execute_activity("invoice", order, start_to_close_timeout=timeout)
            for order in orders
        ]


async def invoice(ditto, settings, id, orders):
    """Give the workflow's result, and the orders for which the activity's body ran."""
    sent, queue = Invoices(), f"{ditto.tenant}-{id}"
    plugins = [EffectsPlugin(settings=settings, tenant=ditto.tenant)]
    async with Worker(
        ditto.client, task_queue=queue, workflows=[Invoicing], activities=[sent.invoice], plugins=plugins
    ):
        return await ditto.client.execute_workflow(Invoicing.run, orders, id=queue, task_queue=queue), sent
