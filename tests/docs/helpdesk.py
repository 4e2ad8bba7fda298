"""The reader's own code, which the manual calls `shop.py`, `my_tools.py` or `app.py`."""

from temporalio import workflow

from ditto_runtime import Ask, Builder, Loop, Ref, Task, ToolContext, gate, graph, tool


@tool
async def refund(order: str, cents: int, context: ToolContext) -> str:
    """Send money back. While the file `offline` exists, the connection drops."""
    if (context.cwd / "offline").exists():
        raise ConnectionError
    with (context.cwd / "refunds.txt").open("a") as refunds:
        print(order, cents, file=refunds)
    return f"${cents / 100:.2f}"


@tool
async def email(text: str) -> str:
    """Write to the customer."""
    return "sent"


@gate
def refund_limit(call, context):
    return Ask("Refund over $100?") if call.arguments.get("cents", 0) > 10_000 else None


@graph("payroll.notify")
def notify(g: Builder[str]) -> Ref[str]:
    return g.tool("mail", email, g.input)


@workflow.defn(name="payroll")
class Payroll:
    @workflow.run
    async def run(self, task: Task[dict]) -> str:
        return await Loop(task).run(notify, "You have been paid.", key="notify")
