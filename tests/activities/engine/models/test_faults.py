import socket
import threading
import time
from email.utils import formatdate

import pytest

from ditto_activities._engine._settings import Settings
from ditto_activities._engine.models._models import Models
from ditto_dev._scripted import ScriptedReply
from ditto_runtime import DittoError
from tests.activities.engine.models.wire import KEY, ask, claude, completion, failure, refuse

QUOTA = "You exceeded your current quota, please check your plan and billing details."


def gemini_limit(quota):
    details = [{"violations": [{"quotaId": quota}]}, {"retryDelay": "23s"}]
    return ScriptedReply(status=429, body=[{"error": {"code": 429, "message": QUOTA, "details": details}}])


@pytest.mark.parametrize(
    "reply",
    [
        *(ScriptedReply(status=status) for status in (408, 409, 429, 500, 503, 529)),
        ScriptedReply(status=502, body="<html><title>Bad gateway</title></html>"),
        ScriptedReply(""),
        ScriptedReply("<think>Hm.</think>\n"),
        ScriptedReply(body=b""),
        ScriptedReply(body={"choices": []}),
        ScriptedReply(body={"choices": [{"message": 3}]}),
        refuse("Upstream failed", status=200),
        completion(content=None),
        completion("insufficient_system_resource", content="Half"),
    ],
)
async def test_transient_faults_are_left_to_temporal(models, server, reply):
    server.script = [reply, "unreached"]
    assert not (await failure(models)).non_retryable
    assert len(server.requests) == 1


@pytest.mark.parametrize(
    ("reply", "why"),
    [
        (refuse(QUOTA, 429, code="insufficient_quota"), "quota is exhausted"),
        (gemini_limit("GenerateRequestsPerDayPerProjectPerModel"), "quota is exhausted"),
        (refuse("Insufficient Balance", 402), "quota is exhausted"),
        (refuse("Your credit balance is too low"), "quota is exhausted"),
        (refuse("Request too large for m on tokens per min", 429), "above the account's rate limit"),
        (refuse("messages[0] is odd"), "messages[0] is odd"),
        (refuse("Bad key", 401), "OPENAI_API_KEY"),
        (refuse("No", 403), "Access was denied"),
        (refuse("No such model", 404), "model's name"),
        (ScriptedReply(status=307, headers={"Location": "/elsewhere"}), "Redirects are refused"),
        (completion(content=None, refusal="I cannot."), "I cannot."),
        (completion("content_filter", content=""), "content filter"),
        (ScriptedReply(body=b" " * (17 * 2**20)), "16 MiB"),
    ],
)
async def test_lasting_faults_are_never_retried_and_say_why(models, server, reply, why):
    server.script = [reply, "unreached"]
    error = await failure(models, request=ask(temperature=0, max_tokens=12288))
    assert error.non_retryable
    assert why in error.message
    assert len(server.requests) == 1


@pytest.mark.parametrize(("header", "seconds"), [("7", 7), ("0.5", 0.5), ("99999", 300), ("inf", 300)])
async def test_retry_after_is_honoured_within_bounds(models, server, header, seconds):
    server.script = [refuse("Slow down", 429, {"Retry-After": header})]
    assert (await failure(models)).next_retry_delay.total_seconds() == seconds


@pytest.mark.parametrize("header", ["soon", "-3", "nan", "Wed, 21 Oct 2015 07:28:00 GMT"])
async def test_a_useless_retry_after_leaves_the_usual_backoff(models, server, header):
    server.script = [refuse("Slow down", 429, {"Retry-After": header})]
    error = await failure(models)
    assert (error.next_retry_delay, error.non_retryable) == (None, False)


async def test_retry_after_as_a_date_or_in_the_body(models, server):
    date = formatdate(time.time() + 200, usegmt=True)
    server.script = [refuse("Slow", 429, {"Retry-After": date}), gemini_limit("RequestsPerMinute")]
    assert 100 < (await failure(models)).next_retry_delay.total_seconds() <= 200
    assert (await failure(models)).next_retry_delay.total_seconds() == 23


@pytest.mark.parametrize(
    "reply",
    [
        refuse("Too long", code="context_length_exceeded"),
        refuse("prompt is too long: 210000 tokens > 200000 maximum"),
        refuse("The input token count (9) exceeds the maximum number of tokens allowed (8)."),
        refuse("maximum context length is 8192 tokens (9000 in the messages, 500 in the completion)"),
    ],
)
async def test_overflow_has_its_own_code(models, server, reply):
    server.script = lambda _: reply
    error = await failure(models, request=ask(max_tokens=500))
    assert (error.code, error.non_retryable) == ("CONTEXT_WINDOW_EXCEEDED", True)


async def test_errors_hold_neither_the_key_nor_the_whole_body(models, server):
    server.script = [refuse(f"Wrong key {KEY}\n\x1b[31m\ud800" + "x" * 9000, 401)]
    message = (await failure(models)).message
    assert "Wrong key [secret]" in message
    assert message.isprintable()
    assert len(message) < 500


async def test_anthropic_empty_and_refused_replies(models, server):
    server.script = [claude(), claude(stop_reason="refusal")]
    assert not (await failure(models, "claude")).non_retryable
    assert (await failure(models, "claude")).non_retryable


async def test_a_slow_server_times_out(models, server):
    release = threading.Event()
    server.script = lambda _: str(release.wait(30))
    error = await failure(models, "hasty")
    release.set()
    assert (error.code, error.non_retryable) == ("TIMEOUT", False)


async def test_a_server_that_is_down_is_transient():
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        url = f"http://me:hunter2@127.0.0.1:{unheard.getsockname()[1]}/v1"
        models = Models(Settings(model="openai:m", openai_base_url=url))
        error = await failure(models)
        await models.aclose()
    assert not error.non_retryable
    assert "cannot be reached" in error.message
    assert "hunter2" not in error.message


@pytest.mark.parametrize(
    ("name", "code", "hint"),
    [
        (None, "MODEL_NOT_CONFIGURED", "DITTO_MODEL=openai:NAME"),
        ("gpt-5", "PROVIDER_NOT_FOUND", "Profiles: keyed"),
        ("openai:", "PROVIDER_NOT_FOUND", "openai:NAME"),
        ("openai:gpt-5", "MODEL_NOT_CONFIGURED", "OPENAI_API_KEY"),
        ("anthropic:claude", "MODEL_NOT_CONFIGURED", "ANTHROPIC_API_KEY"),
        ("keyed", "MODEL_NOT_CONFIGURED", "DITTO_TEST_KEY"),
    ],
)
def test_a_missing_model_or_key_says_how_to_set_it(name, code, hint):
    models = Models(Settings(models={"keyed": {"model": "m", "api_key_env": "DITTO_TEST_KEY"}}))
    with pytest.raises(DittoError, match=hint) as caught:
        models.profile(name)
    assert caught.value.code == code


async def test_a_profile_gets_its_own_key_and_never_another(server, tmp_path):
    (tmp_path / ".env").write_text(f"OPENAI_API_KEY={KEY}\nOTHER_KEY=other\n")
    bare = {"model": "qwen3:8b", "base_url": f"{server.url}/chat/completions/?api-version=1"}
    models = Models(Settings(models={"bare": bare, "keyed": bare | {"api_key_env": "OTHER_KEY"}}))
    server.script = ["a", "b"]
    for name in ("bare", "keyed"):
        await models.complete(name, ask())
    await models.aclose()
    assert [request.headers.get("authorization") for request in server.requests] == [None, "Bearer other"]
    assert server.requests[0].path == "/v1/chat/completions?api-version=1"
    assert models.profile("openai:qwen3:8b").model == "qwen3:8b"
