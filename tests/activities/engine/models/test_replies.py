import json

import pytest

from ditto_activities._engine.models._messages import ModelRequest
from ditto_dev._scripted import ScriptedReply
from ditto_runtime import Artifact, Message, ToolCall, Usage
from tests.activities.engine.models.wire import HELLO, KEY, LOOKUP, ask, claude, completion


def call(arguments, **rest):
    return {"function": {"name": "lookup", "arguments": arguments}, **rest}


def follow_up(reply):
    turn = Message(role="assistant", content=reply.text, calls=reply.calls, vendor=reply.vendor)
    results = [Message(role="tool", content="found", call_id=made.id) for made in reply.calls]
    return ModelRequest([HELLO, turn, *results], [LOOKUP])


async def test_a_plain_reply(models, server):
    server.script = ["<think>Greet.</think>\n你好"]
    reply = await models.complete(None, ask())
    assert (reply.text, reply.finish_reason, reply.scripted, reply.vendor) == ("你好", "stop", True, None)
    assert reply.usage.input_tokens > 0
    [request] = server.requests
    assert request.body == {
        "model": "scripted",
        "messages": [{"role": "user", "content": "Hello"}],
        "stream": True,
        "stream_options": {"include_usage": True},
    }
    assert (request.path, request.headers["authorization"]) == ("/v1/chat/completions", f"Bearer {KEY}")


async def test_a_plain_anthropic_reply(models, server):
    usage = {"input_tokens": 3, "output_tokens": 4, "cache_read_input_tokens": 10}
    server.script = [claude("Hi", " there", usage=usage, model="claude-1")]
    generation = ask(seed=1, stop=("END",), temperature=1.5).generation
    messages = [Message(role="system", content=("Be", "brief")), HELLO]
    reply = await models.complete("claude", ModelRequest(messages, generation=generation))
    assert (reply.text, reply.model) == ("Hi there", "claude-1")
    assert reply.usage == Usage(input_tokens=13, output_tokens=4, cache_read_tokens=10)
    [request] = server.requests
    assert (request.path, request.headers["x-api-key"]) == ("/v1/messages", KEY)
    assert request.headers["anthropic-version"] == "2023-06-01"
    assert request.body == {
        "model": "claude-test",
        "system": "Be\n\nbrief",
        "messages": [{"role": "user", "content": [{"type": "text", "text": "Hello"}]}],
        "max_tokens": 4096,
        "temperature": 1,
        "stop_sequences": ["END"],
        "stream": True,
        "cache_control": {"type": "ephemeral"},
    }


@pytest.mark.parametrize(
    ("name", "written", "text"),
    [
        (None, ScriptedReply('{"a": {"b": 1}, "c', finish_reason="length"), '{"a": {"b": 1}, "c'),
        (None, completion("length", content=None, reasoning_content="Hm"), ""),
        (None, completion("length", tool_calls=[call('{"id": ')]), ""),
        ("claude", claude("Once", stop_reason="max_tokens"), "Once"),
    ],
)
async def test_a_reply_cut_off_is_not_an_error(models, server, name, written, text):
    server.script = [written]
    reply = await models.complete(name, ask({"type": "object"}))
    assert (reply.finish_reason, reply.text, reply.calls) == ("length", text, ())


@pytest.mark.parametrize(
    ("written", "read"),
    [
        ('{"id": 1}', {"id": 1}),
        ({"id": 1}, {"id": 1}),
        ("", {}),
        (None, {}),
        ("{id: 1", "{id: 1"),
        ({"id": float("nan")}, '{"id":NaN}'),
        ('{"id": 1e999}', '{"id": 1e999}'),
        ('{"id": "\\ud800"}', {"id": "\ufffd"}),
        pytest.param("[" * 300 + "]" * 300, "[" * 300 + "]" * 300, id="deep"),
    ],
)
async def test_tool_arguments_in_any_form(models, server, written, read):
    server.script = [completion(content="\udc00", tool_calls=[call(written, id="c1")]), "done"]
    reply = await models.complete(None, ask())
    assert reply.calls == (ToolCall(id="c1", name="lookup", arguments=read),)
    assert (reply.finish_reason, reply.text) == ("action_request", "\ufffd")
    await models.complete(None, follow_up(reply))
    assert isinstance(
        json.loads(server.requests[1].messages[1]["tool_calls"][0]["function"]["arguments"]), dict
    )


async def test_missing_and_repeated_ids_are_made_up_the_same_way_each_time(models, server):
    server.script = lambda _: completion(
        tool_calls=[call({}), call({}, id=""), call({}, id="x"), call({}, id="x")]
    )
    first, again = [await models.complete(None, ask()) for _ in range(2)]
    later = await models.complete(None, follow_up(first))
    assert first.calls == again.calls
    assert len({made.id for made in first.calls}) == 4
    assert later.calls[0].id != first.calls[0].id


async def test_deepseek_and_gemini_reasoning_goes_back_unchanged_and_only_there(models, server):
    signature = {"google": {"thought_signature": "c2lnbmVk"}}
    calls = [call("{}", id="a.1", extra_content=signature), call("{}", id="b")]
    server.script = [completion(reasoning_content="Look it up.", tool_calls=calls), "done", claude("done")]
    request = follow_up(await models.complete(None, ModelRequest([HELLO], [LOOKUP])))
    await models.complete(None, request)
    await models.complete("claude", request)
    _, same, other = server.requests
    assert same.messages[1]["reasoning_content"] == "Look it up."
    assert [made.get("extra_content") for made in same.messages[1]["tool_calls"]] == [signature, None]
    assert [block["id"] for block in other.messages[1]["content"]] == ["a_1", "b"]
    assert [block["tool_use_id"] for block in other.messages[2]["content"]] == ["a_1", "b"]


async def test_anthropic_thinking_goes_back_unchanged_and_only_there(models, server):
    blocks = [
        {"type": "thinking", "thinking": "Hm.", "signature": "c2ln"},
        {"type": "text", "text": "Looking."},
        {"type": "redacted_thinking", "data": "c2VjcmV0"},
        {"type": "tool_use", "id": "toolu_1", "name": "lookup", "input": {"id": 1}},
    ]
    server.script = [claude(*blocks, stop_reason="tool_use"), claude("done"), "done"]
    reply = await models.complete("claude", ModelRequest([HELLO], [LOOKUP]))
    assert reply.calls == (ToolCall(id="toolu_1", name="lookup", arguments={"id": 1}),)
    await models.complete("claude", follow_up(reply))
    await models.complete(None, follow_up(reply))
    assert server.requests[1].messages[1] == {"role": "assistant", "content": blocks}
    assert server.requests[2].messages[1].keys() == {"role", "content", "tool_calls"}


async def test_images_from_users_and_tools(models, server):
    image = Artifact(sha256="0" * 64, size=3, media_type="image/png")
    messages = [
        Message(role="user", content=("Look", image)),
        Message(role="assistant", calls=[ToolCall(id=name, name="lookup") for name in "ab"]),
        Message(role="tool", call_id="a", content=image),
        Message(role="tool", call_id="b", content="No such order", is_error=True),
    ]
    server.script = ["seen", claude("seen")]
    for name in (None, "claude"):
        await models.complete(name, ModelRequest(messages, images={image.sha256: b"png"}))
    openai, anthropic = (request.messages for request in server.requests)
    assert [turn["role"] for turn in openai] == ["user", "assistant", "tool", "tool", "user"]
    assert openai[0]["content"][1] == openai[4]["content"][1]
    assert openai[0]["content"][1]["image_url"] == {"url": "data:image/png;base64,cG5n"}
    shown, failed = anthropic[2]["content"]
    assert shown["content"][0]["source"] == {"type": "base64", "media_type": "image/png", "data": "cG5n"}
    assert failed["is_error"]
