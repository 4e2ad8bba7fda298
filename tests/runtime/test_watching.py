"""`watch` looks at a task after each change, and not in between."""

import asyncio
from contextlib import asynccontextmanager

from temporalio import workflow

from ditto_runtime import DittoError, Loop, Task
from ditto_runtime._internal import watch
from tests.support import until

IDLE_SECONDS = 1.5


@workflow.defn(name="test.board", sandboxed=False)
class Board:
    """Neither its signal nor its update makes a command."""

    def __init__(self):
        self.text = "empty"

    @workflow.run
    async def run(self, task: Task[int]) -> None:
        loop = Loop(task)
        self.text = loop.state or self.text
        await workflow.wait_condition(lambda: self.text in ("renew", "end"))
        if self.text == "renew":
            await loop.continue_as_new("renewed")

    @workflow.signal
    def post(self, text: str) -> None:
        self.text = text

    @workflow.update
    def replace(self, text: str) -> None:
        self.text = text

    @workflow.query
    def read(self) -> str:
        return self.text


@asynccontextmanager
async def watched(task):
    """Give the list of what each look has read, and a function that waits for a text."""
    seen = []

    async def look():
        seen.append(await task.query("read"))

    watching = asyncio.create_task(watch(task, look))
    try:
        yield seen, lambda text: until(lambda: seen[-1:] == [text], 60)
    finally:
        watching.cancel()


async def test_each_change_is_seen_from_before_the_start_to_a_later_run(serve):
    async with serve(Board) as ditto, watched(task := ditto.task("t")) as (seen, shows):
        await asyncio.sleep(0.1)
        await ditto.start(Board.run, 0, id="t")
        await shows("empty")
        await task.signal("post", "signalled")
        await shows("signalled")
        await task.update("replace", "updated")
        await shows("updated")
        await asyncio.sleep(IDLE_SECONDS)
        assert seen == ["empty", "signalled", "updated"]

        await task.signal("post", "renew")
        await shows("renewed")
        await task.signal("post", "end")
        await shows("end")
        await ditto.start(Board.run, 0, id="t")
        await shows("empty")


async def test_what_arrives_while_no_worker_runs_is_seen_when_one_returns(serve):
    async with serve(Board) as ditto:
        task = await ditto.start(Board.run, 0, id="t")
        await task.update("replace", "before")
    async with watched(task) as (_, shows):
        await task.signal("post", "meanwhile")
        await asyncio.sleep(IDLE_SECONDS)
        async with serve(Board):
            await shows("meanwhile")


async def test_a_look_that_fails_is_tried_again_without_a_change(serve):
    faults = ["TEMPORAL_ERROR", "PROGRESS_UNAVAILABLE"]

    async def look():
        if faults:
            raise DittoError(faults.pop(), "No answer.")
        return await task.query("read")

    async with serve(Board) as ditto:
        task = await ditto.start(Board.run, 0, id="t")
        assert await asyncio.wait_for(watch(task, look), 60) == "empty"
