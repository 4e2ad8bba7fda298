"""`refusals` holds the providers' rules for schemas, from their documentation and their error messages."""

import json
import re
from typing import Annotated, Any, Literal

import jsonpointer
import pytest
from hypothesis import given
from hypothesis import strategies as st
from jsonschema import Draft202012Validator
from pydantic import BaseModel, Field, TypeAdapter, create_model

from ditto_activities._engine._json_schema import Schema
from ditto_activities._engine.models._messages import ModelRequest
from ditto_activities._engine.models._offer import Offer
from ditto_activities._engine.models._portable import portable
from ditto_activities._engine.models._strict_modes import ANTHROPIC, OPENAI
from ditto_activities._engine.models._structured import openai_format, strict_schema
from ditto_dev import ScriptedReply
from ditto_runtime import Message, ToolSchema
from ditto_workflows.release._application import RELEASE
from tests.activities.engine.models.wire import HELLO, ask, claude
from tests.support import shared_data


class Tree(BaseModel):
    spot: tuple[int, str]
    children: list["Tree"] = []


class Cat(BaseModel):
    kind: Literal["cat"]
    lives: int


class Dog(BaseModel):
    kind: Literal["dog"]


def of(shape):
    return TypeAdapter(shape).json_schema()


def holding(**properties):
    return {"type": "object", "properties": properties}


def objects(value):
    if isinstance(value, dict):
        yield value
        value = {key: item for key, item in value.items() if key not in ("enum", "const", "examples")}
    for child in value.values() if isinstance(value, dict) else value if isinstance(value, list) else ():
        yield from objects(child)


def refusals(schema):
    Draft202012Validator.check_schema(schema)
    found = [key for key in ("anyOf", "oneOf", "allOf", "not", "enum", "$ref") if key in schema]
    if schema.get("type") != "object" or "properties" not in schema:
        found.append("root")
    for node in objects(schema):
        if "array" in str(node.get("type")) and not isinstance(node.get("items"), dict):
            found.append("items")
        if isinstance(node.get("$ref"), str):
            assert re.fullmatch(r"#/\$defs/[\w.-]+", node["$ref"])
            jsonpointer.resolve_pointer(schema, node["$ref"][1:])
    return found


TEXT, NUMBER = {"type": "string"}, {"type": "integer"}
SHAPES = {  # A schema, a value that fits, and one that the schema which is sent still excludes.
    "empty": ({}, {}, 1),
    "recursive": (of(Tree), {"spot": [1, "a"], "children": [{"spot": [2, "b"]}]}, {"spot": ["a", 1]}),
    "union": (of(Annotated[Cat | Dog, Field(discriminator="kind")]), {"kind": "dog"}, {"lives": 1}),
    "either": (holding(a=TEXT) | {"anyOf": [{"required": ["a"]}, {"required": ["b"]}]}, {"b": 1}, {"a": 1}),
    "all": ({"allOf": [holding(a=TEXT), holding(b=TEXT) | {"required": ["b"]}]}, {"b": ""}, {"a": ""}),
    "nullable": ({"anyOf": [of(Cat), {"type": "null"}]}, {"kind": "cat", "lives": 9}, {"kind": "cat"}),
    "bare array": (holding(a={"type": ["array", "null"]}), {"a": [1, "x"]}, {"a": 1}),
    "old tuple": (holding(a={"items": [NUMBER], "additionalItems": False}), {"a": [1]}, {"a": [1, 1]}),
    "open tuple": (holding(a={"type": "array", "prefixItems": [NUMBER]}), {"a": [1, "x"]}, {"a": ["x"]}),
    "inner reference": (
        {"oneOf": [holding(a=NUMBER, b={"$ref": "#/oneOf/0/properties/a"}, c={"$ref": "#"})]},
        {"b": 1, "c": {"a": 2}},
        {"b": "x"},
    ),
    "pattern": (holding(a=TEXT | {"pattern": r"^\p{L}+$"}), {"a": "é"}, {"a": 1}),
    "keywords as names": (holding(definitions=TEXT, anyOf=TEXT), {"anyOf": ""}, {"definitions": 1}),
}


@pytest.mark.parametrize(("schema", "fitting", "other"), SHAPES.values(), ids=SHAPES)
def test_a_tools_schema_is_sent_in_a_form_that_providers_take(schema, fitting, other):
    before = json.dumps(schema)
    sent = portable(schema)
    assert refusals(sent) == []
    assert [Draft202012Validator(sent).is_valid(value) for value in (fitting, other)] == [True, False]
    assert json.dumps(schema) == before


def test_what_is_taken_out_is_described_and_a_plain_schema_stays():
    assert '{"required":["b"]}' in portable(SHAPES["either"][0])["description"]
    assert r"\p{L}" in portable(SHAPES["pattern"][0])["properties"]["a"]["description"]
    assert portable(of(list[Cat]) | holding(a={"$ref": "#/$defs/Cat"}))["$defs"] == {"Cat": of(Cat)}
    assert json.dumps(portable(of(Cat))) == json.dumps(of(Cat))


def test_references_that_double_at_each_level_are_read_once():
    levels = {f"d{n}": {"anyOf": [{"$ref": f"#/$defs/d{n + 1}"} for _ in "ab"]} for n in range(60)}
    sent = portable({"$ref": "#/$defs/d0", "$defs": levels | {"d60": holding(a=TEXT)}})
    assert sent["properties"] == {"a": TEXT}


def test_no_value_of_the_draft_07_suite_is_excluded_by_rewriting():
    count = 0
    for file in sorted(shared_data("jsonschema", "draft7").glob("*.json")):
        for group in json.loads(file.read_text(encoding="utf-8")):
            [tool] = Offer(ModelRequest([], offering(t=holding(a=group["schema"]))), "openai").request.tools
            assert refusals(tool.input_schema) == [], group["description"]
            if "$ref" not in json.dumps(group["schema"]):  # Nesting the schema has moved its root.
                sent = Draft202012Validator(tool.input_schema)
                fitting = [case["data"] for case in group["tests"] if case["valid"]]
                assert all(sent.is_valid({"a": value}) for value in fitting), group["description"]
                count += len(fitting)
    assert count > 400


async def test_a_schema_that_is_none_goes_as_it_is(models, server):
    server.script, schema = ["Done."], {"type": "object", "required": True}
    await models.complete(None, ModelRequest([HELLO], offering(t=schema)))
    assert server.requests[0].body["tools"][0]["function"]["parameters"] == schema


NAMES = st.sampled_from("ab")
SCHEMAS = st.recursive(
    st.sampled_from([{}, TEXT, NUMBER, {"type": "array"}, {"required": ["a"]}, {"$ref": "#/$defs/n"}]),
    lambda inner: st.one_of(
        st.dictionaries(NAMES, inner).map(lambda named: holding(**named)),
        st.dictionaries(
            st.sampled_from(["anyOf", "oneOf", "allOf"]), st.lists(inner, min_size=1, max_size=2)
        ),
        st.fixed_dictionaries({"prefixItems": st.lists(inner, min_size=1), "items": st.booleans()}),
    ),
    max_leaves=5,
)
VALUES = st.recursive(
    st.sampled_from([1, "x"]), lambda inner: st.lists(inner) | st.dictionaries(NAMES, inner), max_leaves=3
)


@given(SCHEMAS, st.lists(st.dictionaries(NAMES, VALUES), max_size=4))
def test_the_schema_that_is_sent_allows_what_the_full_one_does(schema, values):
    schema = schema | {"$defs": {"n": holding(a={"$ref": "#/$defs/n"})}}
    sent, full = portable(schema), Schema.of_mcp(schema)
    assert refusals(sent) == []
    assert all(Draft202012Validator(sent).is_valid(value) for value in values if not full.problems(value))


def offering(**schemas):
    return [ToolSchema(tool=name, description="Do it.", input_schema=it) for name, it in schemas.items()]


async def test_a_tool_that_takes_no_object_is_given_one(models, server):
    tools = offering(ids=of(list[Tree]), tree=of(Tree))
    use = {"type": "tool_use", "id": "c", "name": "ids", "input": {"value": []}}
    server.script = [claude(use), claude("Done.")]
    [call] = (await models.complete("claude", ModelRequest([HELLO], tools))).calls
    await models.complete("claude", ModelRequest([HELLO, Message(role="assistant", calls=(call,))], tools))
    body = server.requests[1].body
    assert call.arguments == []
    assert [refusals(tool["input_schema"]) for tool in body["tools"]] == [[], []]
    assert body["messages"][1]["content"][0]["input"] == {"value": []}


async def test_tools_past_128_are_reached_through_one(models, server):
    tools = offering(**{f"t{n}": of(Tree if n % 2 else list[Cat]) for n in range(131)})
    written = {"tool": "t129", "arguments": {"spot": [1, "a"]}}
    server.script = [ScriptedReply(calls=[("ditto_more_tools", written)]), "Done.", "Done.", claude("Done.")]
    [call] = (await models.complete(None, ModelRequest([HELLO], tools))).calls
    await models.complete(None, ModelRequest([HELLO, Message(role="assistant", calls=(call,))], tools))
    await models.complete(None, ModelRequest([HELLO], tools[:128]))
    await models.complete("claude", ModelRequest([HELLO], tools))
    _, folded, whole, anthropic = [request.body for request in server.requests]
    more = folded["tools"][-1]["function"]["parameters"]
    assert (call.name, call.arguments) == ("t129", {"spot": [1, "a"]})
    assert [len(body["tools"]) for body in (folded, whole, anthropic)] == [128, 128, 131]
    assert whole["tools"][-1]["function"]["name"] == "t127"
    assert (refusals(more), more["properties"]["tool"]["enum"]) == ([], ["t127", "t128", "t129", "t130"])
    assert Draft202012Validator(more).is_valid(written)
    assert json.loads(folded["messages"][1]["tool_calls"][0]["function"]["arguments"]) == written


def form(count, kind=int | None):
    return create_model("Form", **{f"f{n}": (kind, ...) for n in range(count)})


class Chain(BaseModel):
    links: list["Chain"]


def nested(depth):
    return holding(a=nested(depth - 1) if depth > 1 else TEXT)


@pytest.mark.parametrize(
    ("schema", "on_openai", "on_anthropic"),
    [
        (of(form(16)), True, True),
        (of(form(17)), True, False),
        (of(form(2, form(9))), True, False),
        (holding(**{f"f{n}": TEXT for n in range(17)}), True, False),
        (of(Chain), True, False),
        (nested(10), True, True),
        (nested(11), False, True),
        (holding(a=TEXT | {"enum": list(map(str, range(1001)))}), False, True),
    ],
)
def test_strict_mode_is_asked_for_only_within_its_limits(schema, on_openai, on_anthropic):
    assert [bool(strict_schema(schema, mode)) for mode in (OPENAI, ANTHROPIC)] == [on_openai, on_anthropic]


async def test_the_bundled_conversations_form_goes_to_anthropic_in_the_prompt(models, server):
    server.script = [claude('Here: {"intent": "unknown"}')]
    assert (await models.complete("claude", ask(RELEASE._form.schema))).text == '{"intent": "unknown"}'
    [request] = server.requests
    assert ("output_config" in request.body, "evidence" in str(request.body["system"])) == (False, True)


def test_openai_gets_an_object_or_no_format():
    for shape in (Tree, dict[str, list[Any]]):
        asked = openai_format(of(shape), first_party=True)
        assert (asked["strict"], refusals(asked["schema"])) == (False, [])
    assert [openai_format(of(shape), first_party=True) for shape in (list[Cat], Cat | Dog)] == [None, None]
