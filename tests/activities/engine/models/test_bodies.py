"""What we would send to the vendors' own hosts, checked against their descriptions. Nothing is sent."""

import json
from collections.abc import Iterator

import jsonschema
import pytest
from anthropic.types.message_create_params import MessageCreateParamsStreaming
from pydantic import BaseModel, ConfigDict, TypeAdapter, ValidationError

from ditto_activities._engine._settings import Settings
from ditto_activities._engine.models._bodies import FORMATS, greatest_output, write_in
from ditto_activities._engine.models._dialect import Dialect
from ditto_activities._engine.models._endpoint import find_endpoint
from ditto_activities._engine.models._messages import ModelRequest
from ditto_activities._engine.models._offer import Offer
from ditto_runtime import Artifact, Generation, Message, ToolCall
from tests.activities.engine.models.streams import said
from tests.activities.engine.models.wire import HELLO, KEY, LOOKUP, ask
from tests.support import shared_data

IMAGE = Artifact(sha256="0" * 64, size=3, media_type="image/png")
PDF = Artifact(sha256="1" * 64, size=3, media_type="application/pdf")
PROFILES = {
    "chat": {"api": "chat"},
    "responses": {},
    "messages": {"provider": "anthropic", "model": "claude-sonnet-5-6"},
}
THOUGHT = {"type": "reasoning", "id": "rs_1", "summary": [], "encrypted_content": "c2VjcmV0"}
CALL = {"type": "function_call", "id": "fc_1", "call_id": "c1", "name": "lookup", "arguments": "{}"}
REPLIES = {
    "chat": {"choices": [{"message": {"tool_calls": [{"id": "c1", "function": CALL}]}}]},
    "responses": {"output": [THOUGHT, said("Looking.") | {"phase": "commentary"}, CALL]},
    "messages": {
        "content": [
            {"type": "thinking", "thinking": "Hm.", "signature": "c2ln"},
            {"type": "tool_use", "id": "c1", "name": "lookup", "input": {}},
        ]
    },
}


class Answer(BaseModel):
    total: int
    note: str | None = None


def write_body(endpoint, request):
    """Give the body that a server gets for a request, before it has refused anything."""
    offered = Offer(request, endpoint.profile.provider).request
    return write_in(Dialect.expected_of(endpoint, offered), endpoint, offered)


def endpoint(**profile):
    settings = Settings(openai_api_key=KEY, anthropic_api_key=KEY, models={"it": {"model": "m"} | profile})
    return find_endpoint(settings, "it")


def turn_by(api):
    reply = FORMATS[api].read(endpoint(**PROFILES[api]), ask(), REPLIES[api])
    return Message(role="assistant", content=reply.text, calls=reply.calls, vendor=reply.vendor)


def requests():
    yield ask()
    yield ask(Answer.model_json_schema(), max_tokens=5, temperature=0.5)
    yield ModelRequest([Message(role="system", content="Be brief."), HELLO], output_ceiling=100)
    for api in PROFILES:  # A task may have begun in any format.
        messages = [
            Message(role="system", content="Be brief."),
            Message(role="user", content=("Look", IMAGE, PDF)),
            turn_by(api),
            Message(role="tool", call_id="c1", content=("Found", IMAGE, PDF)),
            Message(
                role="assistant",
                content="Again.",
                calls=[ToolCall(id="x." * 60, name="lookup", arguments="{")],
            ),
            Message(role="tool", call_id="x." * 60, is_error=True),
            Message(role="assistant", content="Done."),
            HELLO,
        ]
        files = {IMAGE.sha256: b"png", PDF.sha256: b"pdf"}
        yield ModelRequest(messages, [LOOKUP], Answer.model_json_schema(), Generation(max_tokens=4096), files)


@pytest.mark.parametrize(
    ("api", "name"), [("chat", "CreateChatCompletionRequest"), ("responses", "CreateResponse")]
)
def test_bodies_fit_the_openapi_file(api, name):
    text = shared_data("providers", "openai-openapi.json").read_text()
    # Its alternatives overlap, so that a plain user message is two of them.
    components = json.loads(text.replace('"oneOf"', '"anyOf"'))["components"]
    schema = {
        "$ref": f"#/components/schemas/{name}",
        "components": components,
        "unevaluatedProperties": False,
    }
    validator = jsonschema.Draft202012Validator(schema)
    for request in requests():
        body = write_body(endpoint(**PROFILES[api]), request)
        validator.validate(body)
    assert not validator.is_valid(body | {"unknown": 1})
    assert not validator.is_valid(body | {"tools": [{"type": "function"}]})


def test_bodies_fit_the_types_of_anthropics_sdk():
    def consumed(value):
        """pydantic checks an Iterable only as it is read."""
        if isinstance(value, dict):
            return {key: consumed(item) for key, item in value.items()}
        return [consumed(item) for item in value] if isinstance(value, list | Iterator) else value

    config = ConfigDict(extra="forbid", arbitrary_types_allowed=True)
    adapter = TypeAdapter(list[MessageCreateParamsStreaming], config=config)
    for request in requests():
        body = write_body(endpoint(**PROFILES["messages"]), request)
        assert consumed(adapter.validate_python([body])) == [body]
    with pytest.raises(ValidationError):
        consumed(
            adapter.validate_python([body | {"messages": [{"role": "user", "content": [{"type": "pdf"}]}]}])
        )


@pytest.mark.parametrize(
    ("profile", "generation", "field"),
    [
        ({}, {}, "input"),
        ({"base_url": "https://example.test/v1"}, {}, "messages"),
        ({"base_url": "https://example.test/v1", "api": "responses"}, {}, "input"),
        ({"provider_options": {"user": "u"}}, {}, "messages"),
        ({"token_field": "max_tokens"}, {}, "messages"),
        ({}, {"stop": ("END",)}, "messages"),
        ({}, {"seed": 0}, "messages"),
        ({"api": "responses", "provider_options": {"user": "u"}}, {"seed": 0}, "input"),
    ],
)
def test_which_of_openais_apis_is_used(profile, generation, field):
    assert field in write_body(endpoint(**profile), ask(**generation))


def test_responses_keeps_no_state_and_gets_its_reasoning_back():
    request = ModelRequest([HELLO, turn_by("responses"), Message(role="tool", call_id="c1", content="Found")])
    body = write_body(endpoint(), request)
    assert (body["store"], body["include"]) == (False, ["reasoning.encrypted_content"])
    result = {"type": "function_call_output", "call_id": "c1", "output": "Found"}
    assert body["input"][1:] == [*REPLIES["responses"]["output"], result]
    for other in (endpoint(model="another"), endpoint(api="chat")):
        text = json.dumps(write_body(other, request))
        assert ("rs_1" in text, "fc_1" in text, text.count('"c1"')) == (False, False, 2)


@pytest.mark.parametrize(
    ("api", "part"), [("chat", "file"), ("responses", "input_file"), ("messages", "document")]
)
def test_a_pdf_goes_as_the_providers_own_part(api, part):
    *_, request = requests()
    text = json.dumps(write_body(endpoint(**PROFILES[api]), request))
    assert (text.count(f'"type": "{part}"'), text.count("cGRm")) == (2, 2)


def test_only_claude_is_asked_to_cache_and_each_turn_begins_with_the_last():
    *_, request = requests()
    claude = endpoint(provider="anthropic")
    earlier = write_body(
        claude, ModelRequest(request.messages[:4], request.tools, request.schema, images=request.images)
    )
    later = write_body(claude, request)
    assert later | {"messages": later["messages"][:3]} == earlier
    routed = endpoint(model="anthropic/claude-sonnet-5-6", base_url="https://example.test/v1")
    off = endpoint(provider="anthropic", provider_options={"cache_control": None})
    asked = ["cache_control" in write_body(each, request) for each in (claude, routed, off, endpoint())]
    assert asked == [True, True, False, False]


@pytest.mark.parametrize(
    ("profile", "ceiling", "sent", "reserved"),
    [
        ({"model": "gpt-6.1-sol"}, None, 36_096, 36_096),
        ({"model": "gpt-6.1-sol"}, 500, 500, 500),
        ({"model": "gpt-6.1-sol", "max_output_tokens": 8000}, None, 8000, 8000),
        ({"api": "responses", "provider_options": {"reasoning": {"effort": "low"}}}, None, 36_096, 36_096),
        ({"api": "responses", "provider_options": {"max_output_tokens": 90_000}}, 500, 500, 500),
        ({"api": "responses", "provider_options": {"max_output_tokens": None}}, 500, 500, 500),
        ({}, None, 4096, 40_192),
    ],
)
def test_room_for_reasoning_stays_under_every_cap(profile, ceiling, sent, reserved):
    request = ModelRequest([HELLO], generation=Generation(max_tokens=4096), output_ceiling=ceiling)
    assert write_body(endpoint(**profile), request)["max_output_tokens"] == sent
    assert greatest_output(endpoint(**profile), request) == reserved
