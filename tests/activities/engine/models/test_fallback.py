import asyncio
import socket
from dataclasses import dataclass, field, replace

import pytest

from ditto_activities import ModelReply, Settings
from ditto_activities._engine.models._models import Models
from ditto_dev import ScriptedReply
from ditto_runtime import DittoError, Usage
from tests.activities.engine.models.wire import ask, failure, refuse


@pytest.fixture
async def chained(server):
    pools = []

    def chain(fallback=("second", "openai:third"), own=None, **first):
        profiles = {
            "first": {"model": "first", "fallback": fallback, **first},
            "second": {"model": "second", "fallback": ["first"]},
        }
        pools.append(Models(Settings(openai_base_url=server.url, model="first", models=profiles), own))
        return pools[-1]

    yield chain
    for pool in pools:
        await pool.aclose()


def asked(server):
    return [request.body["model"] for request in server.requests]


@pytest.mark.parametrize(
    "fault",
    [refuse("Overloaded", 529), refuse("Slow down", 429), refuse("No money", 429, code="insufficient_quota")],
)
async def test_the_next_model_answers_when_one_is_down_limited_or_out_of_quota(chained, server, fault):
    server.script, models = [fault, fault, "Hi", "Again"], chained()
    assert [(await models.complete(None, ask())).text for _ in range(2)] == ["Hi", "Again"]
    assert asked(server) == ["first", "second", "third", "first"]


async def test_a_server_that_is_not_there_is_down(chained, server):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        server.script, models = ["Hi"], chained(base_url=f"http://127.0.0.1:{closed.getsockname()[1]}/v1")
        assert (await models.complete(None, ask())).text == "Hi"


@pytest.mark.parametrize("fault", [refuse("Bad key", 401), refuse("prompt is too long"), refuse("Nonsense")])
async def test_a_fault_of_the_request_is_not_hidden_by_a_fallback(chained, server, fault):
    server.script = [fault]
    assert (await failure(chained())).non_retryable
    assert asked(server) == ["first"]


async def test_when_all_fail_the_one_that_may_recover_decides_the_retry(chained, server):
    server.script = [
        refuse("No money", 402),
        refuse("Wait", 429, {"Retry-After": "7"}),
        refuse("Bad key", 401),
    ]
    error = await failure(chained())
    assert (error.non_retryable, error.next_retry_delay.total_seconds()) == (False, 7)
    assert all(words in error.message for words in ("No money", "Wait", "Bad key"))


async def test_a_misspelt_fallback_is_refused_before_it_is_needed(chained, server):
    error = await failure(chained(["secnod"]))
    assert (error.code, "secnod" in error.message, server.requests) == ("PROVIDER_NOT_FOUND", True, [])


@dataclass
class Own:
    name: str
    outcome: object
    requests: list = field(default_factory=list)

    async def complete(self, request):
        self.requests.append(request)
        if isinstance(self.outcome, Exception):
            raise self.outcome
        return self.outcome or await asyncio.Event().wait()


async def test_a_model_of_ones_own_takes_its_price_and_limits_from_the_profile_of_its_name(chained):
    own = Own("first", ModelReply('<think>Hm.</think>Here: {"a": 1}', usage=Usage(input_tokens=500_000)))
    models = chained(own={"first": own}, price={"input": 2, "output": 2}, max_output_tokens=50)
    reply = await models.complete(None, ask({"type": "object"}, max_tokens=100))
    assert (reply.text, reply.usage.cost, reply.model) == ('{"a": 1}', 1, "first")
    assert own.requests[0].generation.max_tokens == 50


@pytest.mark.parametrize(
    "outcome",
    [None, DittoError("PROVIDER_HTTP_ERROR", "No quota."), ConnectionError("No route.")],
    ids=["hangs", "refuses", "raises"],
)
async def test_a_model_of_ones_own_falls_back_too(chained, server, outcome):
    server.script = ["Hi"]
    models = chained(own={"first": Own("first", outcome)}, timeout_seconds=0.05)
    assert (await models.complete(None, ask())).text == "Hi"


async def test_a_model_of_ones_own_gets_room_once_it_is_known_to_reason(chained):
    named, unknown = (Own("first", ModelReply("", finish_reason="length")) for _ in range(2))
    await chained(own={"first": named}, model="claude-sonnet-5-6").complete(None, ask(max_tokens=100))
    models = chained(own={"first": unknown})
    for _ in range(2):
        await models.complete(None, ask(max_tokens=100))
    assert [each.generation.max_tokens for each in named.requests + unknown.requests] == [32_100, 100, 32_100]


async def test_a_model_of_ones_own_must_give_a_reply(chained):
    error = await failure(chained(own={"first": Own("first", "Hi")}))
    assert (error.code, "not a ModelReply" in error.message) == ("INVALID_BACKEND_OUTPUT", True)
    error = await failure(chained(own={"first": Own("first", ModelReply(None))}))
    assert (error.code, "text: " in error.message) == ("INVALID_BACKEND_OUTPUT", True)


async def test_pieces_of_a_model_that_was_given_up_are_withdrawn(chained, server):
    stream = 'data: {"choices": [{"delta": {"content": "Half an ans"}}]}\n\n'
    server.script = [ScriptedReply(body=stream, headers={"content-type": "text/event-stream"}), "Whole"]
    shown = []
    request = replace(ask(), on_delta=lambda _, piece: shown.append(piece))
    await chained().complete(None, request, on_fallback=lambda: shown.append("|"))
    assert "".join(shown) == "Half an ans|Whole"
