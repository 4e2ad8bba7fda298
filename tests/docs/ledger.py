"""A refund whose target, a folder, deduplicates by key."""

from ditto_runtime import ToolContext, tool
from examples.refund import Order


@tool(effect="idempotent")
async def refund(order: Order, context: ToolContext) -> Order:
    (context.cwd / f"{order.id}.{context.idempotency_key}.paid").touch()
    return order
