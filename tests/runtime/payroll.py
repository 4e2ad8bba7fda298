"""A Loop that pays, for tests of which runs are one task."""

from collections import Counter
from dataclasses import dataclass, field

from pydantic import BaseModel
from temporalio import exceptions, workflow

from ditto_runtime import Builder, Loop, Ref, Task, ToolContext, ToolContract, graph, tool

PAY = ToolContract("payroll_pay", dict, str)
PAY_ASKING = ToolContract("payroll_pay_asking", dict, str)


@dataclass
class Bank:
    paid: Counter = field(default_factory=Counter)
    """Payments by task."""

    def tools(self):
        def pay(ctx: ToolContext) -> str:
            self.paid[ctx.task_id] += 1
            return ctx.task_id

        return tool(PAY, effect="once")(pay), tool(PAY_ASKING, effect="once", requires_approval=True)(pay)


class Payroll(BaseModel):
    failures: int = 0
    renew: bool = False
    child: bool = False
    ask: bool = False
    staff: set[str] = set()


@graph("payroll.pay")
def pay(g: Builder[dict]) -> Ref[str]:
    return g.tool("pay", PAY, g.input)


@graph("payroll.pay_asking")
def pay_asking(g: Builder[dict]) -> Ref[str]:
    return g.tool("pay", PAY_ASKING, g.input)


@workflow.defn(name="payroll")
class PayrollLoop:
    @workflow.init
    def __init__(self, task: Task[Payroll]) -> None:
        self.loop = Loop(task)

    @workflow.run
    async def run(self, task: Task[Payroll]) -> str:
        plan, attempt = task.input, workflow.info().attempt
        if not self.loop.state:
            await self.loop.run(pay_asking if plan.ask else pay, {}, key="pay")
        if attempt <= plan.failures:
            raise exceptions.ApplicationError("Try again.")
        if plan.renew and not self.loop.state:
            await self.loop.continue_as_new("paid")
        if plan.child:
            child = task.model_copy(update={"id": f"{task.id}-child", "input": Payroll(), "resume": None})
            await workflow.execute_child_workflow(PayrollLoop.run, child, id=child.workflow_id)
        return task.id
