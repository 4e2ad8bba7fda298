"""A user's Loop, for the test kit's own tests. Its target is a file for each tenant."""

from dataclasses import dataclass
from pathlib import Path

from temporalio import workflow

from ditto_runtime import Builder, Loop, Ref, Sample, Task, ToolContext, graph, tool


@dataclass
class Ledger:
    folder: Path

    def lines(self, tenant):
        file = self.folder / tenant
        return file.read_text().splitlines() if file.exists() else []

    def append(self, tenant, line):
        with (self.folder / tenant).open("a") as file:
            print(line, file=file)


@tool("charge", effect="idempotent")
def honest(order: str, context: ToolContext) -> str:
    """Charge an order."""
    ledger = context.get_extension(Ledger)
    if order not in ledger.lines(context.tenant):
        ledger.append(context.tenant, order)
    return order


@tool("charge", effect="idempotent")
def liar(order: str, context: ToolContext) -> str:
    context.get_extension(Ledger).append(context.tenant, order)
    return order


careful = tool("charge", effect="once")(liar.function)


@graph("shop.checkout")
def checkout(g: Builder[str]) -> Ref[Sample]:
    charged = g.tool("pay", honest, g.input)
    return g.sample("thank", charged.map(lambda order: f"Be brief.\nThank them for {order}."))


@workflow.defn(name="shop")
class Shop:
    @workflow.run
    async def run(self, task: Task[str]) -> str:
        return f"{task.input}: {(await Loop(task).run(checkout, task.input, key='checkout')).text}"
