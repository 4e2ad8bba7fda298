"""Replies that hosted providers really sent, served again over HTTP.

The right values come from elsewhere than our readers: Anthropic's SDK, genai-prices' reading of the usage, the
deltas of a Responses stream (we read its last event), and what the recording client sent back in its next request.
"""

import json
import re
from collections import Counter
from itertools import pairwise

import anthropic
import httpx2
import pytest
from genai_prices import extract_usage

from ditto_activities._engine.models._bad_replies import Rejection
from ditto_activities._engine.models._endpoint import find_endpoint
from ditto_activities._engine.models._http_model import HttpModel
from ditto_activities._engine.models._messages import ModelRequest
from ditto_dev._json_server import Response
from ditto_runtime import DittoError
from tests.activities.engine.models.streams import PROFILES, Heard, serving
from tests.activities.engine.models.wire import HELLO
from tests.support import shared_data

# Output of features that we never ask for. The text and the calls around it are still checked.
FOREIGN = re.compile(
    r'"(server_tool_use|mcp_tool_use|\w+_search_call|mcp_call|compaction|executed_tools)"(,|\}|: ?\[)'
)


@pytest.fixture(scope="module")
def recordings():
    folder = shared_data("providers")
    return [json.loads(line) for name in PROFILES for line in (folder / f"{name}.jsonl").open()]


@pytest.fixture(scope="module")
async def outcomes(recordings):
    """What our model gives for each recording, and the pieces that it passed on."""
    now, results = {}, []

    def answer(_):
        if "reply" in now:
            return Response(now["status"], {}, json.dumps(now["reply"]).encode())
        data = now["stream"].encode()
        return (data[start : start + 997] for start in range(0, len(data), 997))

    async with serving(answer) as models:
        for recording in recordings:
            now.clear()
            now.update(recording)
            heard = Heard()
            try:
                endpoint = find_endpoint(models._settings, recording["format"])
                model = HttpModel(endpoint, models._clients)
                results.append((await model.complete(ModelRequest([HELLO], on_delta=heard)), heard))
            except DittoError as error:
                results.append((error, heard))
    return results


def events_of(recording):
    lines = recording["stream"].split("\n")
    return [json.loads(line[5:]) for line in lines if line.startswith("data:") and "[DONE]" not in line]


def error_of(recording):
    if "reply" in recording:
        return recording["reply"].get("error")
    last = events_of(recording)[-1]
    return None if "choices" in last else last.get("error")


def chat_values(recording):
    if "reply" in recording:
        body, [choice] = recording["reply"], recording["reply"]["choices"]
        calls = [(it["id"], it["function"]) for it in choice["message"].get("tool_calls") or []]
        calls = [(id, it["name"], json.loads(it["arguments"] or "{}")) for id, it in calls]
        return choice["message"].get("content") or "", calls, choice["finish_reason"] == "length", body
    events = events_of(recording)
    choices = [choice for each in events for choice in each["choices"]]
    text = "".join(choice["delta"].get("content") or "" for choice in choices)
    pieces = [piece for choice in choices for piece in choice["delta"].get("tool_calls") or []]
    calls = []
    for first in filter(lambda piece: "id" in piece, pieces):
        written = "".join(it["function"]["arguments"] for it in pieces if it["index"] == first["index"])
        calls.append((first["id"], first["function"]["name"], json.loads(written)))
    usages = [each.get("usage") or each.get("x_groq", {}).get("usage") for each in events]
    body = {"model": events[-1]["model"], "usage": next(filter(None, reversed(usages)))}
    return text, calls, any(choice.get("finish_reason") == "length" for choice in choices), body


def responses_values(recording):
    if "reply" in recording:
        body = recording["reply"]
        items = body["output"]
        text = "".join(part["text"] for it in items if it["type"] == "message" for part in it["content"])
    else:
        events = events_of(recording)
        body, items = (
            events[-1]["response"],
            [it["item"] for it in events if it["type"].endswith("item.done")],
        )
        text = "".join(it["delta"] for it in events if it["type"] == "response.output_text.delta")
    calls = [
        (it["call_id"], it["name"], json.loads(it["arguments"]))
        for it in items
        if it["type"] == "function_call"
    ]
    return text, calls, False, body


def anthropic_values(recording):
    if "reply" in recording:
        message = anthropic.types.beta.BetaMessage.construct(**recording["reply"])
    else:
        data = recording["stream"].encode()
        with (
            _served(data) as client,
            client.beta.messages.stream(model="m", max_tokens=1, messages=[]) as stream,
        ):
            message = stream.get_final_message()
    text = "".join(block.text for block in message.content if block.type == "text")
    calls = [(block.id, block.name, block.input) for block in message.content if block.type == "tool_use"]
    return text, calls, message.stop_reason == "max_tokens", message.to_dict(warnings=False)


def _served(data):
    reply = httpx2.Response(200, headers={"content-type": "text/event-stream"}, content=data)
    http = httpx2.Client(transport=httpx2.MockTransport(lambda _: reply))
    return anthropic.Anthropic(api_key="unused", base_url="http://127.0.0.1", http_client=http)


def counts_of(recording, body):
    provider, flavor = (
        ("anthropic", "default") if recording["format"] == "anthropic" else ("openai", recording["format"])
    )
    usage = extract_usage(
        body | {"model": "gpt-4o" if provider == "openai" else "claude-sonnet-5"},
        provider_id=provider,
        api_flavor=flavor,
    ).usage
    raw = body["usage"]
    details = raw.get("completion_tokens_details") or raw.get("output_tokens_details") or {}
    return {
        "input_tokens": usage.input_tokens,
        "output_tokens": usage.output_tokens,
        "cache_read_tokens": usage.cache_read_tokens or raw.get("num_cached_tokens") or 0,
        "cache_write_tokens": usage.cache_write_tokens or 0,
        "reasoning_tokens": details.get("reasoning_tokens") or details.get("thinking_tokens") or 0,
    }


async def test_every_recording_is_read_to_the_right_value(recordings, outcomes):
    values = {"chat": chat_values, "responses": responses_values, "anthropic": anthropic_values}
    kinds = Counter()
    for recording, (outcome, heard) in zip(recordings, outcomes, strict=True):
        where = recording["file"]
        if error := error_of(recording):
            kinds["error"] += 1
            words = error.get("metadata", {}).get("raw", error["message"]).rstrip(".")[:200]
            if error["code"] == "tool_use_failed":
                assert (type(outcome), words in outcome.text) == (Rejection, True), where
            else:
                assert (outcome.code, words in outcome.message) == ("PROVIDER_HTTP_ERROR", True), where
                assert outcome.non_retryable == (recording["status"] != 429), where
        elif recording.get("reply", {}).get("status") == "queued":
            kinds["left out: a background response with no output yet"] += 1
            assert outcome.code == "INCOMPLETE_MODEL_OUTPUT", where
        else:
            kinds["stream" if "stream" in recording else "plain"] += 1
            kinds["with a server's own tools"] += bool(
                FOREIGN.search(recording.get("stream") or json.dumps(recording["reply"]))
            )
            text, calls, is_cut, body = values[recording["format"]](recording)
            assert outcome.text == text, where
            assert heard.of("text") == re.sub(r"(?s)\A<think>.*?</think>\s*", "", text), where
            assert [(call.id, call.name, call.arguments) for call in outcome.calls] == calls, where
            assert (outcome.finish_reason == "length", outcome.model) == (is_cut, body["model"]), where
            counts = counts_of(recording, body)
            assert outcome.usage.model_dump(include=set(counts)) == counts, where
    assert kinds == {
        "plain": 388,
        "stream": 32,
        "error": 14,
        "left out: a background response with no output yet": 3,
        "with a server's own tools": 29,
    }


async def test_calls_and_signed_reasoning_are_what_the_recording_client_sent_back(recordings, outcomes):
    """The provider accepted that next request, so it shows what must be kept of a reply."""
    checked = Counter()
    for (earlier, (reply, _)), (later, _) in pairwise(zip(recordings, outcomes, strict=True)):
        if earlier["file"] != later["file"] or later["status"] != 200 or isinstance(reply, DittoError):
            continue
        sent, got = json.dumps(later["request"]), earlier.get("stream") or json.dumps(earlier["reply"])
        for call_id in re.findall(r'"(?:tool_call_id|tool_use_id|call_id)": "([\w-]{8,})"', sent):
            if call_id in got and not FOREIGN.search(got):
                checked["calls"] += 1
                assert call_id in [call.id for call in reply.calls], earlier["file"]
        if earlier["format"] == "responses" and "stream" in earlier:  # Each event encrypts the item anew.
            got = json.dumps(events_of(earlier)[-1])
        for secret in re.findall(r'"(?:signature|encrypted_content|data)": "([\w+/=-]{100,})"', sent):
            if secret in got and not FOREIGN.search(got):
                checked["signatures"] += 1
                assert secret in reply.vendor, earlier["file"]
    assert checked == {"calls": 123, "signatures": 15}
