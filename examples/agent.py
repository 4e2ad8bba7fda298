import asyncio

from pydantic import BaseModel

from ditto_dev import ScriptedModel, ScriptedReply, embedded
from ditto_runtime import ToolContext, ToolError, tool
from ditto_workflows.agent import Agent, Budget

ORDERS = {"A-17": 1250}


class Refund(BaseModel):
    order: str
    cents: int


@tool(effect="read", concurrency_safe=True)
async def amount_paid(order: str) -> int:
    """Give what was paid for an order, in cents."""
    if order not in ORDERS:
        raise ToolError(f"There is no order {order}.")
    return ORDERS[order]


@tool(effect="idempotent")
async def send_refund(refund: Refund, ctx: ToolContext) -> str:
    """Send money back to the customer."""
    print(f"Refunding {refund.order} with key {ctx.idempotency_key}")  # Call your payment API here.
    return "sent"


@tool(effect="read", controller_only=True)
async def check_refund(refund: Refund) -> None:
    if refund.cents != ORDERS.get(refund.order):
        raise ToolError("That is not what was paid for the order.")


support = Agent(
    "support",
    [amount_paid, send_refund],
    "You refund orders in full.",
    answer=Refund,
    verifier=check_refund,
    budget=Budget(max_steps=10),
)


async def main() -> None:
    refund = {"order": "A-17", "cents": 1250}
    look, send = ("amount_paid", {"order": "A-17"}), ("send_refund", refund)
    model = ScriptedModel([ScriptedReply(calls=[look]), ScriptedReply(calls=[send]), refund])
    async with embedded(support, model=model) as ditto:
        result = await ditto.run(support.run, "Refund order A-17.", id="support-A-17")
        print(result.status, result.answer)


if __name__ == "__main__":
    asyncio.run(main())
