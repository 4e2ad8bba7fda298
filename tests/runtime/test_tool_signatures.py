"""`@tool` on the functions that people write. Annotations are strings here, on purpose."""

from __future__ import annotations

import functools
import subprocess
import sys
import threading
from datetime import date
from typing import Annotated

import pytest
from pydantic import BaseModel, Field

from ditto_runtime import Applied, DisplayHint, DittoError, ToolContext, ToolError, ToolOutput, tool

CONTEXT = ToolContext(tenant="t", task_id="task", artifacts=None, make_temp_dir=None)


class Order(BaseModel):
    id: str
    due: date | None = None
    tags: set[str] = set()


def logged(function):
    @functools.wraps(function)
    def wrapper(*args, **kwargs):
        return function(*args, **kwargs)

    return wrapper


@tool
async def one_model(order: Order, context: ToolContext) -> Order:
    """Look an order up."""
    return order.model_copy(update={"id": f"{context.task_id}/{order.id}"})


@tool
def plain(schema: str, /, json: int, *, _scale: Annotated[int, Field(gt=0)] = 2) -> list[str]:
    assert threading.current_thread() is not threading.main_thread()
    return [schema] * json * _scale


@tool
async def context_first(context: ToolContext, *, day: date) -> str:
    return f"{context.tenant} {day:%d.%m.}"


@tool
async def with_option(order: Order, dry: bool = False) -> str | None:
    return None if dry else order.id


@tool
@logged
async def decorated(context: ToolContext | None = None) -> str:
    return context.task_id


@tool
async def unannotated(text: str):
    return text


@pytest.mark.parametrize(
    ("made", "input", "arguments", "result"),
    [
        (one_model, Order(id="A"), {"id": "A", "due": None, "tags": []}, Order(id="task/A")),
        (plain, {"schema": "x", "json": 1}, {"schema": "x", "json": 1}, ["x", "x"]),
        (context_first, date(2026, 1, 2), {"day": "2026-01-02"}, "t 02.01."),
        (with_option, Order(id="7"), {"order": {"id": "7", "due": None, "tags": []}}, "7"),
        (with_option, {"order": {"id": "7"}, "dry": True}, {"order": {"id": "7"}, "dry": True}, None),
        (decorated, {}, {}, "task"),
        (unannotated, "plain text", {"text": "plain text"}, "plain text"),
    ],
)
async def test_from_a_graphs_input_to_its_result(made, input, arguments, result):
    assert made._encode(input) == arguments
    assert made._decode(await made.call(arguments, CONTEXT)) == result


def test_schemas():
    assert (one_model.name, one_model.description) == ("one_model", "Look an order up.")
    assert one_model.schema().input_schema == Order.model_json_schema()
    schema = plain.schema().input_schema
    assert (list(schema["properties"]), schema["required"]) == (
        ["schema", "json", "_scale"],
        ["schema", "json"],
    )
    assert (schema["properties"]["_scale"]["exclusiveMinimum"], schema["additionalProperties"]) == (0, False)
    assert decorated.schema().input_schema["properties"] == {}


def test_wrong_arguments_and_results_are_named():
    with pytest.raises(ToolError, match="Invalid arguments: day: "):
        context_first.validate({"day": "soon"})
    with pytest.raises(DittoError, match="INVALID_TOOL_OUTPUT: The result of one_model"):
        one_model._decode(ToolOutput.text("null"))
    with pytest.raises(TypeError, match="no option 'efect'"):
        tool(efect="read")(plain.function)


def test_calls_that_mean_the_same_are_equal():
    spelled_out = {"tags": ["b", "a", "b"], "due": None, "id": "A"}
    assert one_model._canonical_arguments(spelled_out) == one_model._canonical_arguments(
        {"id": "A", "tags": ["a", "b"]}
    )
    assert one_model._canonical_arguments(spelled_out) != one_model._canonical_arguments(
        {"id": "A", "tags": ["a"]}
    )


async def test_options():
    hint = DisplayHint(kind="json")

    @tool(
        "ship",
        effect="reconcilable",
        concurrency_safe=True,
        business_key=lambda order: order.id,
        resource_key=lambda order: order.due,
        system_prompt="Ship late.",
        retention="durable",
        display_hint=hint,
    )
    async def ship(order: Order, context: ToolContext) -> int:
        return 1

    @ship.reconciler
    def look(o: Order, c: ToolContext):
        return Applied(len(o.id))

    arguments = {"id": "abc", "due": "2026-01-02"}
    assert (ship.business_key(arguments), ship.resource_key(arguments)) == ("abc", "2026-01-02")
    assert (ship.is_safe_for_concurrent_execution(arguments), ship.system_prompt()) == (True, "Ship late.")
    assert await ship.call(arguments, CONTEXT) == ToolOutput(
        payload="1", retention="durable", display_hint=hint
    )
    assert (await ship.reconcile(arguments, CONTEXT)).result.payload == "3"


TYPED = """
from typing import Any, assert_type
from ditto_runtime import Builder, FunctionTool, Ref, ToolContext, tool

@tool("a", effect="read")
async def a(n: int, context: ToolContext) -> str: return ""
@tool(effect="read")
def b(n: int) -> bytes: return b""
@tool()
async def c(n: int, m: int) -> int: return 0
@tool()
async def d(context: ToolContext) -> int: return 0
@tool
def e(n: int) -> str: return ""

assert_type(a, FunctionTool[int, str])
assert_type(b, FunctionTool[int, bytes])
assert_type(c, FunctionTool[Any, int])
assert_type(e, FunctionTool[Any, str])
tool(effect="safe")  # type: ignore[call-overload]

def build(g: Builder[int]) -> None:
    assert_type(g.tool("a", a, g.input), Ref[str])
    assert_type(g.tool("d", d, None), Ref[int])
    g.tool("b", a, g.input).map(lambda text: text.uper())  # type: ignore[attr-defined]
    g.tool("c", a, "text")  # type: ignore
"""


def test_static_types(tmp_path, pytestconfig):
    """Under --strict an unused `type: ignore` is an error, so each one proves that a mistake is caught."""
    (tmp_path / "typed.py").write_text(TYPED)
    command = [sys.executable, "-m", "mypy", "--strict", tmp_path / "typed.py"]
    checked = subprocess.run(command, capture_output=True, text=True, cwd=pytestconfig.rootpath)
    assert checked.returncode == 0, checked.stdout + checked.stderr
