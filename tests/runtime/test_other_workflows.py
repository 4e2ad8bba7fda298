"""Workflows that know nothing of Ditto, on a client and a worker that have its plugins."""

import asyncio
import enum
import uuid
from dataclasses import dataclass, field
from datetime import UTC, date, datetime
from decimal import Decimal

import pytest
from hypothesis import given
from hypothesis import strategies as st
from temporalio.client import Client, WorkflowFailureError
from temporalio.contrib.pydantic import PydanticPayloadConverter
from temporalio.converter import DefaultPayloadConverter
from temporalio.worker import UnsandboxedWorkflowRunner, Worker

from ditto_activities import WorkerPlugin
from ditto_activities._engine.operations._blocked import find_block
from ditto_runtime import DittoError, DittoPlugin
from ditto_runtime._converter import PayloadConverter
from tests.runtime.outsiders import Careless, Countersign, Counting, CountingDirectly, Form, Signed
from tests.support import until


class Level(enum.IntEnum):
    LOW = 1
    HIGH = 2


@dataclass
class Record:
    id: uuid.UUID
    at: datetime
    level: Level
    tags: frozenset[str]
    checked: bool = field(init=False, default=False)


@dataclass
class Invoice:
    """Only pydantic's converter takes it."""

    due: date
    total: Decimal
    share: int | float
    note: bytes


def checked(record):
    record.checked = True
    return record


records = st.builds(Record, at=st.datetimes(timezones=st.just(UTC)))
for_default = st.builds(Signed) | records | records.map(checked)
text = st.text().map(str.encode)
for_pydantic = (
    st.builds(Signed, text, st.dictionaries(st.text(), st.lists(text)), st.none() | text)
    | st.builds(Invoice, total=st.decimals(-9, 9, places=2), share=st.floats(0, 2), note=text)
    | st.builds(Form)
    | records
)


def passed(value, writer, reader):
    return reader().from_payload(writer().to_payload(value), type(value))


@given(for_default)
def test_values_pass_to_and_from_the_default_converter(value):
    assert passed(value, DefaultPayloadConverter, PayloadConverter) == value
    assert passed(value, PayloadConverter, DefaultPayloadConverter) == value
    assert passed(value, PayloadConverter, PayloadConverter) == value


@given(for_pydantic)
def test_what_pydantics_converter_wrote_still_decodes(value):
    assert passed(value, PydanticPayloadConverter, PayloadConverter) == value
    assert passed(value, PayloadConverter, PayloadConverter) == value


@pytest.mark.parametrize("options", [{}, {"workflow_runner": UnsandboxedWorkflowRunner()}])
async def test_only_loops_fail_on_a_validation_error(stack, settings, tenant, options):
    stock = await Client.connect(stack.temporal_address)
    ours = await Client.connect(stack.temporal_address, plugins=[DittoPlugin()])

    def start(kind, argument):
        return stock.start_workflow(kind, argument, id=uuid.uuid4().hex, task_queue=tenant)

    async def countersigned():
        running = await start(Countersign.run, Signed(b"\xff\x01", {"a": [b"\x00"]}, None))
        await ours.get_workflow_handle(running.id).signal(Countersign.sign, Signed(b"\xfe", {}, None))
        assert await running.result() == Signed(b"\xff\x01", {"a": [b"\x00"]}, b"\xfe")

    async def blocked():
        running = await start(Careless.run, "many")
        assert "validation error" in (await until(lambda: find_block(stock, running.id))).reason
        await running.terminate()

    async def refused(loop):
        with pytest.raises(WorkflowFailureError) as failure:
            await (await start(loop, {"id": "t", "input": {"count": "many"}})).result()
        assert DittoError.of(failure.value).code == "INVALID_INPUT"

    async def loop_result():
        assert await (await start("Counting", {"id": "t", "input": {"count": 1}})).result() == {"raw": "text"}

    workflows = [Countersign, Careless, Counting, CountingDirectly]
    plugin = WorkerPlugin(settings=settings)
    async with Worker(ours, task_queue=tenant, workflows=workflows, plugins=[plugin], **options):
        await asyncio.gather(
            countersigned(), blocked(), refused("Counting"), refused("CountingDirectly"), loop_result()
        )
