"""A parent sends `ditto.withdraw` once, so it must outlast continue-as-new."""

import sys
from contextlib import suppress

import pytest
from temporalio import workflow

from ditto_runtime import Builder, DittoError, Loop, Ref, Task, graph, tool
from ditto_runtime._internal import WITHDRAW

sent: list[str] = []


@tool(effect="once")
async def mail(to: str) -> str:
    sent.append(to)
    return "sent"


@tool(effect="once", requires_approval=True)
async def wire(to: str) -> str:
    sent.append(to)
    return "sent"


@graph("withdrawal.send")
def sending(g: Builder[str]) -> Ref[str]:
    chosen = g.input.map(lambda name: wire if name == "wire" else mail)
    return g.tool("send", chosen, g.input)


@workflow.defn
class Renewing:
    @workflow.run
    async def run(self, task: Task[list[str]]) -> str:
        loop, (before, after) = Loop(task), task.input
        if not loop.state:
            with suppress(DittoError):
                await loop.run(sending, before, key="before")
            await loop.continue_as_new("renewed")
        return await loop.run(sending, after, key="after")


@pytest.mark.parametrize(("calls", "made"), [(["mail", "wire"], ["mail"]), (["wire", "mail"], [])])
async def test_a_task_stays_unwanted_in_its_next_run(serve, layout, calls, made):
    sent.clear()
    async with serve(sys.modules[__name__], passthrough=[__name__]) as ditto:
        task = Task(id="t", tenant=ditto.tenant, input=calls, layout=layout)
        await ditto.client.start_workflow(
            Renewing.run, task, id=task.workflow_id, task_queue=ditto.task_queue, start_signal=WITHDRAW
        )
        with pytest.raises(DittoError, match="WITHDRAWN"):
            await ditto.task("t").result()
    assert sent == made
