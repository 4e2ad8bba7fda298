import json
from typing import Annotated, Any, Literal

import jsonschema
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import BaseModel, Field, TypeAdapter

from ditto_activities._engine.models._messages import ModelRequest
from ditto_activities._engine.models._structured import bare_json
from tests.activities.engine.models.wire import HELLO, LOOKUP, ask

OBJECT = {"type": "object", "required": ["a"]}


class Leaf(BaseModel):
    kind: Literal["leaf"]
    weight: int = 1


class Branch(BaseModel):
    kind: Literal["branch"]
    title: str = Field(default="", max_length=9)
    default: str | None = "unset"
    children: list[Annotated["Leaf | Branch", Field(discriminator="kind")]] = Field(default_factory=list)


class Loose(BaseModel):
    arguments: dict[str, Any]


def nodes(schema):
    yield schema
    named = [*schema.get("properties", {}).values(), *schema.get("$defs", {}).values()]
    for child in [*named, *schema.get("anyOf", ()), *([schema["items"]] if "items" in schema else ())]:
        yield from nodes(child)


async def test_a_pydantic_schema_is_made_strict_and_the_reply_mapped_back(models, server):
    leaf = {"kind": "leaf", "weight": None}
    written = {"kind": "branch", "title": None, "default": None, "children": [leaf]}
    server.script = [written]
    reply = await models.complete(None, ask(Branch.model_json_schema()))
    asked = server.requests[0].body["response_format"]["json_schema"]
    assert (asked["name"], asked["strict"], asked["schema"]["type"]) == ("Branch", True, "object")
    for node in nodes(asked["schema"]):
        assert not node.keys() & {"default", "oneOf", "discriminator", "maxLength", "const"}
        if node.get("type") == "object":
            assert (node["required"], node["additionalProperties"]) == (list(node["properties"]), False)
    jsonschema.validate(written, asked["schema"])
    expected = Branch(kind="branch", default=None, children=[Leaf(kind="leaf")])
    assert Branch.model_validate_json(reply.text) == expected


@pytest.mark.parametrize("shape", [Loose, dict[str, int], list[Leaf], tuple[int, str]])
async def test_what_strict_mode_cannot_express_is_sent_as_it_is(models, server, shape):
    server.script = [{}]
    schema = TypeAdapter(shape).json_schema()
    await models.complete(None, ask(schema))
    asked = server.requests[0].body["response_format"]["json_schema"]
    assert (asked["schema"], asked["strict"]) == (schema, False)


async def test_a_format_never_blocks_tool_calls(models, server):
    server.script = [{"kind": "leaf"}]
    await models.complete(None, ModelRequest([HELLO], [LOOKUP], Leaf.model_json_schema()))
    [request] = server.requests
    assert "response_format" not in request.body
    assert (request.schema_name, request.tools) == ("Leaf", ["lookup"])


@pytest.mark.parametrize(
    ("written", "bare"),
    [
        ('```json\n{"a": 1}\n```', '{"a": 1}'),
        ('<think>Maybe {"a": 0}, or {"</think>\n{"a": 1}', '{"a": 1}'),
        ('Maybe {"a": [0.</think>{"a": 1}', '{"a": 1}'),
        ('See [1] and {this}: {"a": "}"} Done, unlike {}.', '{"a": "}"}'),
        ('Here: {"a": "</think> ```"}', '{"a": "</think> ```"}'),
        ('{"a": 0.12345678901234567890123}', '{"a": 0.12345678901234567890123}'),
        ('{"a": "\\ud800\n"}', '{"a":"\ufffd\\n"}'),
        ('{"b": 1,, "c": {"a": 1}}', None),
        ('{"b": {"a": 1}', None),
        ('{"a": NaN}', None),
        ("I do not know.", None),
    ],
)
async def test_json_is_found_inside_a_reply(models, server, written, bare):
    server.script = [written]
    assert (await models.complete(None, ask(OBJECT))).text == (bare or written)


TEXT = st.text(st.sampled_from('a{}[]"\\`,: \n好'), max_size=8) | st.just("</think>")
VALUES = st.recursive(
    st.none() | st.integers() | st.floats(allow_nan=False, allow_infinity=False) | TEXT,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(TEXT, inner, max_size=3),
    max_leaves=6,
)


@given(VALUES, st.sampled_from(["%s", "```json\n%s\n```", "Sure {ok}: %s Bye.", "Hm [1].</think>%s"]))
def test_any_object_survives_any_wrapping(value, wrapping):
    assert json.loads(bare_json(wrapping % json.dumps({"a": value}), OBJECT)) == {"a": value}


@given(st.text(st.sampled_from('{}[]",:1a\\ '), max_size=30))
def test_any_text_gives_json_or_itself(text):
    if (bare := bare_json(text, OBJECT)) != text:
        json.loads(bare)
