"""Plain workflows, and Loops to share their worker."""

from dataclasses import dataclass

from pydantic import BaseModel
from temporalio import workflow

from ditto_runtime import Loop, Task


@dataclass
class Signed:
    body: bytes
    parts: dict[str, list[bytes]]
    seal: bytes | None


class Form(BaseModel):
    count: int


@workflow.defn
class Countersign:
    def __init__(self) -> None:
        self.seal: bytes | None = None

    @workflow.signal
    def sign(self, other: Signed) -> None:
        self.seal = other.body

    @workflow.run
    async def run(self, signed: Signed) -> Signed:
        await workflow.wait_condition(lambda: self.seal is not None)
        return Signed(signed.body, signed.parts, self.seal)


@workflow.defn
class Careless:
    @workflow.run
    async def run(self, count: str) -> int:
        return Form(count=count).count


@workflow.defn
class Counting:
    @workflow.run
    async def run(self, task: Task[Form]) -> dict:
        Loop(task)
        return {"raw": b"text"}


@workflow.defn(sandboxed=False)
class CountingDirectly:
    @workflow.run
    async def run(self, task: Task[Form]) -> int:
        return task.input.count
