"""A request is the same one in every process, whatever order its sets have there."""

import os
import subprocess
import sys
from collections import deque
from dataclasses import dataclass
from typing import Any, NamedTuple

import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import BaseModel, ConfigDict, Field, field_serializer
from pydantic_core import to_jsonable_python

from ditto_runtime import DittoError, Task, digest
from ditto_runtime._sets import sort_sets
from ditto_runtime._task import fingerprint, unsorted_fingerprints
from tests.runtime.payroll import Bank, Payroll, PayrollLoop
from tests.support import ROOT

NAMES = {"ada", "bo", "cy", "di", "ed", "flo"}


@dataclass(frozen=True, slots=True)
class Team:
    names: frozenset[str]


class Pair(NamedTuple):
    left: set[str]
    right: int


class Roster(BaseModel):
    model_config = ConfigDict(frozen=True, extra="allow")
    teams: set[Team] = Field(default=set(), serialization_alias="Teams")
    joined: set[str] = set()
    anything: Any = None

    @field_serializer("joined")
    def join(self, names):
        return ",".join(names)


class Dumped(Roster):
    def identity(self):
        return self.model_dump(mode="json")


class Derived(BaseModel):
    names: list[str]

    def identity(self):
        return {"names": set(self.names)}


def requests(names):
    teams = {Team(frozenset(names)), Team(frozenset(sorted(names)[:1]))}
    return [
        names,
        {"deep": [(frozenset(names), 1)]},
        Team(frozenset(names)),
        Pair(names, 1),
        Roster(teams=teams),
        Roster(joined=names),
        Roster(anything={"a": names}),
        Roster(extra=names),
        Dumped(joined=names),
        Derived(names=sorted(names)),
    ]


def task(input):
    return Task[Any](id="t", input=input)


def released_fingerprint(input):
    if hasattr(input, "identity"):
        input = input.identity()
    elif isinstance(input, BaseModel):
        input = input.model_dump(mode="json", exclude_defaults=True)
    plain = to_jsonable_python(input, inf_nan_mode="strings")
    return digest({"version": 1, "workflow": "w", "input": plain, "user_context": {}})


def report():
    print(*[fingerprint("w", task(each)) for each in requests(NAMES)])
    print(*[released_fingerprint(each) for each in requests({"ada", "bo", "cy"})])


def test_other_processes_agree_and_their_released_fingerprints_are_recognised():
    command = [sys.executable, "-c", "from tests.runtime.test_sets import report; report()"]
    others = [
        subprocess.Popen(command, cwd=ROOT, env=os.environ | {"PYTHONHASHSEED": seed}, stdout=subprocess.PIPE)
        for seed in "12"
    ]
    ours = [fingerprint("w", task(each)) for each in requests(NAMES)]
    for other in others:
        theirs, released = (line.split() for line in other.communicate()[0].decode().splitlines())
        assert theirs == ours
        for stored, input in zip(released, requests({"ada", "bo", "cy"}), strict=True):
            assert stored[:16] in unsorted_fingerprints("w", task(input))
    assert not set(ours) & {fingerprint("w", task(each)) for each in requests(NAMES - {"flo"})}


leaves = st.none() | st.booleans() | st.integers() | st.text(max_size=3)
plain = st.recursive(
    leaves, lambda inner: st.lists(inner) | st.dictionaries(st.text(max_size=3), inner), max_leaves=8
)


@given(plain)
def test_an_input_without_a_set_has_its_released_fingerprint(value):
    for input in (value, Roster.model_construct(anything=value), Dumped(anything=value)):
        assert fingerprint("w", task(input)) == released_fingerprint(input)
    assert sort_sets(value) is value and unsorted_fingerprints("w", task(value)) == ()


@given(
    st.lists(st.integers() | st.text(max_size=3) | st.frozensets(st.integers(0, 64)), unique=True), st.data()
)
def test_sorting_sets_changes_only_their_order(items, data):
    first, second = ([deque([set(each)])] for each in (items, data.draw(st.permutations(items))))
    assert sort_sets(first) == first and type(first[0][0]) is set
    assert to_jsonable_python(sort_sets(first)[0][0]) == to_jsonable_python(sort_sets(second)[0][0])


async def test_a_task_with_a_set_runs_again_whoever_claimed_it(serve, layout):
    bank, staff = Bank(), ["cy", "ada", "bo"]
    async with serve(PayrollLoop, *bank.tools()) as ditto:
        await ditto.run(PayrollLoop.run, Payroll(staff=staff), id="t", layout=layout)
        released = digest(
            {"version": 1, "workflow": "payroll", "input": {"staff": staff}, "user_context": {}}
        )
        await ditto.stores._database.fetch(
            "UPDATE tasks SET fingerprint = ? WHERE tenant = ? RETURNING id", [released, ditto.tenant]
        )
        assert await ditto.run(PayrollLoop.run, Payroll(staff=staff), id="t", layout=layout) == "t"
        for _ in range(2):  # By its name, the client cannot know that the Loop takes a set.
            assert await ditto.run("payroll", {"staff": NAMES}, id="named", layout=layout) == "named"
        with pytest.raises(DittoError, match="TASK_CONFLICT"):
            await ditto.run(PayrollLoop.run, Payroll(staff=staff[:2]), id="t", layout=layout)
    assert bank.paid == {"t": 1, "named": 1}
