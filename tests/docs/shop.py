"""What the manual's fragments take for granted: a payment service, and Loops around them."""

from pydantic import BaseModel
from temporalio import workflow

from ditto_runtime import Builder, Loop, Ref, Task, ToolCall, ToolDispatchResult, graph


class Order(BaseModel):
    id: str
    cents: int


class Refund(BaseModel):
    reference: str


@graph("docs.call")
def call(g: Builder[ToolCall]) -> Ref[ToolDispatchResult]:
    return g.call("call", g.input, allow=g.input.map(lambda call: [call.name]))


@workflow.defn(name="docs.calls")
class Calls:
    @workflow.run
    async def run(self, task: Task[list[ToolCall]]) -> list[ToolDispatchResult]:
        loop = Loop(task)
        return [await loop.run(call, each, key=each.id) for each in task.input]
