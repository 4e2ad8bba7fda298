import asyncio

from pydantic import BaseModel
from temporalio import workflow

from ditto_dev import ScriptedModel, embedded
from ditto_runtime import Builder, Loop, Ref, Sample, Task, ToolContext, graph, tool


class Order(BaseModel):
    id: str
    cents: int


@tool("refund", effect="idempotent")
async def refund(order: Order, ctx: ToolContext) -> Order:
    print(f"Refunding {order.id} with key {ctx.idempotency_key}")  # Call your payment API here.
    return order


@graph("refund.settle")
def settle(g: Builder[Order]) -> Ref[Sample]:
    paid = g.tool("pay", refund, g.input)
    return g.sample("explain", paid.map(lambda order: f"Explain a {order.cents} cent refund."))


@workflow.defn(name="refund")
class RefundLoop:
    @workflow.run
    async def run(self, task: Task[Order]) -> str:
        return (await Loop(task).run(settle, task.input, key="settle")).text


async def main() -> None:
    async with embedded(RefundLoop, refund, model=ScriptedModel(["We refunded $12.50."])) as ditto:
        print(await ditto.run(RefundLoop.run, Order(id="A-17", cents=1250), id="refund-A-17"))


if __name__ == "__main__":
    asyncio.run(main())
