"""An application whose work is a Graph with an effect."""

import asyncio
from dataclasses import dataclass, field

from pydantic import BaseModel, Field

from ditto_runtime import Builder, Ref, ToolContext, ToolError, graph, tool
from ditto_workflows.conversation import Application, CheckedRequest, Done, Setup


class Order(BaseModel):
    item: str = Field(description="What would you like?")


@dataclass
class Shop:
    orders: list[str] = field(default_factory=list)
    open: asyncio.Event = field(default_factory=asyncio.Event)


@tool("order")
async def order(item: str, context: ToolContext) -> str:
    if item == "unicorn":
        raise ToolError("There are none.", code="SOLD_OUT")
    shop = context.get_extension(Shop)
    shop.orders.append(item)
    await shop.open.wait()
    return f"Ordered {item}."


@graph("orders.place")
def place(g: Builder[CheckedRequest[Order, Setup]]) -> Ref[Done]:
    ordered = g.tool("order", order, g.input.map(lambda request: request.needs.item))
    return ordered.map(lambda text: Done(text=text))


ORDERS = Application(
    name="orders",
    purpose="It orders things.",
    needs=Order,
    work=place,
    rules=[lambda request: 1 / 0 if request.needs.item == "bug" else None],
)
