"""Servers here are model-written mocks of rules that providers are reported to have."""

import json
from dataclasses import replace

import pytest

from ditto_activities._engine.models._messages import ModelRequest
from ditto_dev._scripted import ScriptedReply
from ditto_runtime import Message, ToolCall, digest
from tests.activities.engine.models.streams import said
from tests.activities.engine.models.wire import HELLO, LOOKUP, ask, claude, completion, refuse

USE = {"type": "tool_use", "name": "lookup", "input": {}}
FOREIGN_TURN = [
    HELLO,
    Message(role="assistant", calls=[ToolCall(id=id, name="lookup") for id in "ab"]),
    *(Message(role="tool", call_id=id, content="Found") for id in "ab"),
]


def after(reply):
    turn = Message(role="assistant", content=reply.text, calls=reply.calls, vendor=reply.vendor)
    return [turn, *(Message(role="tool", content="Found", call_id=call.id) for call in reply.calls)]


def reasons_at_length(request):
    limit = request.body["max_tokens"]
    message, reason = ({"content": "42"}, "stop") if limit > 25_000 else ({"content": None}, "length")
    usage = {"prompt_tokens": 10, "completion_tokens": min(limit, 25_001)}
    return ScriptedReply(body={"choices": [{"message": message, "finish_reason": reason}], "usage": usage})


async def test_a_model_that_was_not_known_to_reason_gets_to_answer(models, server):
    server.script = reasons_at_length
    first, second = [await models.complete(None, ask(max_tokens=4096)) for _ in range(2)]
    assert (first.text, first.usage.output_tokens, second.usage.output_tokens) == ("42", 29_097, 25_001)
    assert [request.body["max_tokens"] for request in server.requests] == [4096, 36_096, 36_096]


async def test_both_tries_together_stay_under_the_ceiling(models, server):
    server.script = reasons_at_length
    reply = await models.complete(None, replace(ask(max_tokens=4096), output_ceiling=10_000))
    assert (reply.finish_reason, reply.usage.output_tokens) == ("length", 9990)


async def test_the_room_yields_to_an_accounts_credit(models, server):
    server.script = [refuse("This request requires more credits, or fewer max_tokens.", 402), "a"]
    await models.complete("openai:gpt-6.1-sol", ask(max_tokens=4096))
    assert [request.body["max_tokens"] for request in server.requests] == [36_096, 4096]


@pytest.mark.parametrize("change", ["compaction", "system prompt"])
async def test_thinking_that_is_bound_to_its_prefix_is_dropped_once(models, server, change):
    def script(request):
        system, turns = request.body["system"], request.messages
        for index, turn in enumerate(turns):
            if turn["content"][0].get("signature") not in (None, digest([system, turns[:index]])):
                return refuse(f"messages.{index}.content.0: Invalid `signature` in `thinking` block.")
        thought = {"type": "thinking", "thinking": "", "signature": digest([system, turns])}
        return claude(thought, USE | {"id": f"c{len(server.requests)}"}, stop_reason="tool_use")

    server.script = script
    messages = [Message(role="system", content="Be brief."), HELLO]
    for step in range(5):
        if step == 2 and change == "compaction":
            del messages[2:4]
        elif step == 2:
            messages[0] = Message(role="system", content="Be kind.")
        messages += after(await models.complete("claude", ModelRequest(messages, [LOOKUP])))
    signed = [json.dumps(request.body).count("signature") for request in server.requests]
    assert signed == [0, 1, 1 if change == "compaction" else 2, 0, 1, 2]


async def test_reasoning_that_the_first_release_kept_still_goes_back(models, server):
    blocks = [{"type": "thinking", "thinking": "Hm.", "signature": "c2ln"}, USE | {"id": "a"}]
    vendor = json.dumps({"provider": "anthropic", "host": "127.0.0.1", "data": {"content": blocks}})
    turn = Message(role="assistant", calls=[ToolCall(id="a", name="lookup")], vendor=vendor)
    server.script = [claude("Done")]
    await models.complete("claude", ModelRequest([HELLO, turn, FOREIGN_TURN[2]]))
    assert server.requests[0].messages[1]["content"] == blocks


async def test_gemini_and_deepseek_finish_another_models_turn(models, server):
    server.script = [
        refuse("Function call is missing a thought_signature in functionCall parts."),
        refuse("The `reasoning_content` in the thinking mode must be passed back to the API."),
        "Done",
    ]
    await models.complete(None, ModelRequest(FOREIGN_TURN, [LOOKUP]))
    turn = server.requests[-1].messages[1]
    stand_in = {"google": {"thought_signature": "skip_thought_signature_validator"}}
    assert [call.get("extra_content") for call in turn["tool_calls"]] == [stand_in, None]
    assert turn["reasoning_content"] == ""


async def test_a_paused_turn_goes_on(models, server):
    usage = {"input_tokens": 10, "output_tokens": 5}
    server.script = [claude("Half, ", stop_reason="pause_turn", usage=usage), claude("whole.", usage=usage)]
    reply = await models.complete("claude", ask())
    assert (reply.text, reply.finish_reason, reply.usage.output_tokens) == ("Half, whole.", "stop", 10)
    assert server.requests[1].messages[1] == {
        "role": "assistant",
        "content": [{"type": "text", "text": "Half, "}],
    }
    server.script = lambda _: claude("More", stop_reason="pause_turn")
    assert (await models.complete("claude", ask())).finish_reason == "length"


NEEDS_EITHER = (
    "Function tools with reasoning_effort are not supported for m in /v1/chat/completions. "
    "To use function tools, use /v1/responses or set reasoning_effort to 'none'."
)


@pytest.mark.parametrize(
    ("refusals", "tried"),
    [
        ([NEEDS_EITHER], ["chat", "none", "none", "chat"]),
        (
            [NEEDS_EITHER, "Unsupported value: 'reasoning_effort' does not support 'none'."],
            ["chat", "none", "responses", "responses", "chat"],
        ),
        (["This model takes tools only in the Responses API."], ["chat", "responses", "responses", "chat"]),
        (["This model is only supported in v1/responses."], ["chat", "responses", "responses", "responses"]),
    ],
)
async def test_a_chat_server_gets_the_setting_or_api_that_its_tools_need(models, server, refusals, tried):
    def script(request):
        if len(server.requests) <= len(refusals):
            return refuse(refusals[len(server.requests) - 1])
        return (
            ScriptedReply(body={"output": [said("Done")]})
            if "input" in request.body
            else completion(content="Done")
        )

    server.script = script
    for tools in ([LOOKUP], [LOOKUP], []):
        assert (await models.complete(None, ModelRequest(FOREIGN_TURN, tools))).text == "Done"
    assert [each.body.get("reasoning_effort") or each.path.split("/")[2] for each in server.requests] == tried


@pytest.mark.parametrize(
    ("name", "message", "gone"),
    [
        (None, "Your organization must be verified to stream this model.", {"stream", "stream_options"}),
        (None, "Unrecognized request argument supplied: stream_options", {"stream_options"}),
        ("claude", "cache_control: Extra inputs are not permitted", {"cache_control"}),
    ],
)
async def test_a_server_may_refuse_streams_or_caching(models, server, name, message, gone):
    server.script = [refuse(message), claude("a") if name else "a"]
    await models.complete(name, ask())
    assert server.requests[0].body.keys() - server.requests[1].body.keys() == gone
