"""A tool gets the values that were sent, and says which values it got."""

import itertools
import json
import uuid
from collections import deque
from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from enum import Enum
from fractions import Fraction
from ipaddress import IPv4Address
from pathlib import Path
from typing import Annotated, Any, NamedTuple

import pytest
from pydantic import (
    AfterValidator,
    AliasChoices,
    Base64Bytes,
    BaseModel,
    ConfigDict,
    Field,
    HttpUrl,
    Json,
    PlainSerializer,
    RootModel,
    SecretBytes,
    SecretStr,
    computed_field,
    model_validator,
)
from pydantic.alias_generators import to_camel
from typing_extensions import TypedDict

from ditto_activities._engine.effects._registry import Registry
from ditto_runtime import ToolContext, tool

MONEY = Decimal("12345678901234567.89")


@dataclass(frozen=True)
class Span:
    x0: int
    p0: int = 5


@dataclass
class Crate:
    row: int
    key: SecretStr
    area: int = field(init=False, default=0)


class Address(TypedDict):
    street: str
    rent: Decimal


class Point(NamedTuple):
    x: int
    y: int = 0


class Colour(Enum):
    RED = "red"


class Awkward(BaseModel):
    model_config = ConfigDict(extra="forbid")

    read: int = Field(0, validation_alias=AliasChoices("in", "other"))
    written: int = Field(0, serialization_alias="out")
    hidden: int = Field(0, exclude=True)
    key: SecretStr = SecretStr("from the worker")
    price: Annotated[Decimal, PlainSerializer(float)] = Decimal(0)
    nested: Json[list[int]] = Field("[]", validate_default=True)
    packed: Base64Bytes = b""

    @computed_field
    @property
    def total(self) -> int:
        return self.read + self.written


class Camel(BaseModel):
    model_config = ConfigDict(alias_generator=to_camel, extra="allow")

    due_date: date
    scan: bytes = b""


AWKWARD = {"in": 1, "written": 2, "hidden": 3, "key": "k", "price": MONEY, "nested": "[4]", "packed": "/w=="}
VALUES = [
    (Span, Span(10, 50)),
    (list[Span], [Span(1)]),
    (frozenset[Span], frozenset({Span(1), Span(2)})),
    (Crate, Crate(2, SecretStr("k"))),
    (Address, {"street": "High", "rent": MONEY}),
    (Point, Point(1, 2)),
    (Decimal, MONEY),
    (Decimal, Decimal("1.50E+3")),
    (dict[int, Decimal], {7: Decimal("0.10")}),
    (int, 10**40 + 1),
    (Fraction, Fraction(1, 3)),
    (bytes, "né".encode()),
    (bytes, bytes(range(256))),
    (str, "ditto+base64:aGk="),
    (SecretStr, SecretStr("hunter2")),
    (list[SecretBytes], [SecretBytes(b"\xff")]),
    (set[str], {"b", "a", "c"}),
    (deque[int], deque([1])),
    (tuple[int, date], (1, date(2026, 1, 2))),
    (Colour, Colour.RED),
    (datetime, datetime(2026, 1, 2, 3, 4, 5, 6, UTC)),
    (timedelta, timedelta(days=400, microseconds=1)),
    (uuid.UUID, uuid.UUID(int=7)),
    (Path, Path("a/b")),
    (IPv4Address, IPv4Address("192.0.2.1")),
    (HttpUrl, HttpUrl("https://example.com/a")),
    (Annotated[int, Field(alias="from")], 3),
    (Annotated[int, Field(validation_alias="from")], 3),
    (Awkward, Awkward.model_validate(AWKWARD)),
    (Camel, Camel(dueDate=date(2026, 1, 2), scan=b"\xfe", more=1)),
    (RootModel[list[SecretStr]], RootModel[list[SecretStr]]([SecretStr("k")])),
]


def taking(kind, *, option=False):
    got = []

    def alone(value: kind) -> None:
        got.append(value)

    def with_option(value: kind, dry: bool = Field(default=False)) -> None:
        got.append(value)

    return tool("take")(with_option if option else alone), got


async def call(made, arguments, prepared=None):
    context = ToolContext(tenant="t", task_id="task", artifacts=None, make_temp_dir=None)
    if prepared:
        context.set_extension(prepared)
    Registry([made]).check(made, arguments)
    await made.call(arguments, context)


@pytest.mark.parametrize("option", [False, True])
@pytest.mark.parametrize(("kind", "value"), VALUES)
async def test_a_graphs_value_arrives_as_it_was(kind, value, option):
    made, got = taking(kind, option=option)
    arguments = json.loads(json.dumps(made._encode(value)))
    await call(made, arguments)
    assert (got, type(got[0])) == ([value], type(value))
    assert json.dumps(made._canonical_arguments(arguments))
    if kind is not Awkward:  # Its text of JSON becomes a list.
        assert made._prepare(arguments).effective == arguments


def test_a_dataclass_is_offered_under_its_own_names():
    assert list(taking(Span)[0].schema().input_schema["$defs"]["Span"]["properties"]) == ["x0", "p0"]


def test_a_default_secret_stays_out_of_the_arguments():
    assert "key" not in taking(Awkward)[0]._encode(Awkward())


def test_parameters_are_named_by_name_or_alias():
    @tool
    def move(source: Annotated[str, Field(alias="from")], to: str = Field(min_length=1)) -> None: ...

    assert move._encode({"source": "a", "to": "b"}) == move._encode({"from": "a", "to": "b"})
    assert move._encode({"source": "a", "to": "b"}) == {"from": "a", "to": "b"}


class Rushed(BaseModel):
    boxes: int
    rush: bool = False

    @model_validator(mode="after")
    def _many_are_rushed(self):
        self.rush = self.boxes > 10
        return self


@pytest.mark.parametrize(
    ("kind", "sent", "shown", "changed"),
    [
        (Decimal, 12.5, 12.5, False),
        (float, 1, 1, False),
        (datetime, "2026-01-02T00:00:00+00:00", "2026-01-02T00:00:00+00:00", False),
        (set[int], [3, 1, 3], [3, 1, 3], False),
        (Span, {"x0": 1}, {"x0": 1, "p0": 5}, False),
        (Point, [1], [1, 0], False),
        (SecretStr, "k", "**********", False),
        (Iterable[int], [1, 2], [1, 2], False),
        (dict[str, Any], {"a": [None, 1.5]}, {"a": [None, 1.5]}, False),
        (Annotated[int, AfterValidator(lambda n: n * 2), PlainSerializer(lambda n: n // 2)], 4, 8, True),
        (Annotated[Decimal, AfterValidator(lambda n: round(n, 1))], 1.26, "1.3", True),
        (Annotated[list[str], AfterValidator(lambda to: [*to, "boss"])], ["ada"], ["ada", "boss"], True),
        (Rushed, {"boxes": 11}, {"boxes": 11, "rush": True}, True),
    ],
)
def test_what_is_shown_and_what_counts_as_a_change(kind, sent, shown, changed):
    prepared = taking(kind, option=True)[0]._prepare({"value": sent})
    assert prepared.shown == {"value": shown, "dry": False}
    assert (prepared.effective != {"value": sent}) == changed


async def test_values_that_differ_each_time_run_as_they_were_shown():
    counter = itertools.count(1)

    @dataclass(frozen=True)
    class Line:
        price: Annotated[Decimal, AfterValidator(lambda price: price + next(counter))]
        id: uuid.UUID = field(default_factory=uuid.uuid4)

    class Order(BaseModel):
        lines: dict[str, tuple[Line, ...]]
        at: datetime = Field(default_factory=datetime.now)

    made, got = taking(Order)
    arguments = {"lines": {"a": [{"price": "1.50"}]}}
    shown = made._prepare(arguments).shown
    await call(made, arguments, made._prepare(arguments, shown))
    assert got[0].model_dump(mode="json") == shown
    assert got[0].lines["a"][0].price == Decimal("2.50")
