from temporalio import workflow

from ditto_runtime import Task

with workflow.unsafe.imports_passed_through():
    import pytest
    from pydantic import PydanticSchemaGenerationError

    from ditto_runtime import Value
    from tests.runtime.depot import Letter, Shipment

Posting = Task[list[Letter]]


@workflow.defn
class Dispatch:
    @workflow.run
    async def run(self, task: Task[str]) -> list[int]:
        shipment = Shipment(parcel={"sent": task.input})
        posting = Posting(id="p", input=[{"sent": task.input}])
        return [shipment.parcel.sent.year, posting.input[0].sent.year]


async def test_a_users_shapes_work_when_their_first_use_is_in_the_sandbox(serve):
    async with serve(Dispatch) as ditto:
        assert await ditto.run(Dispatch.run, "2031-01-02") == [2031, 2031]


def test_a_users_faulty_shape_fails_where_it_is_defined():
    with pytest.raises(PydanticSchemaGenerationError):

        class Faulty(Value):
            workflow: Dispatch
