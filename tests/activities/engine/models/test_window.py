"""Errors here are model-written after what each server is reported to say."""

import pytest

from ditto_activities._engine._settings import Settings
from ditto_activities._engine.models._faults import read_fault
from ditto_activities._engine.models._messages import ModelRequest
from ditto_activities._engine.models._models import Models
from ditto_dev._scripted import ScriptedReply
from ditto_runtime import Message
from tests.activities.engine.models.wire import HELLO, failure, refuse

PAGE = "The parcel left the depot on Monday, and it should be with you by the end of the week. " * 40


@pytest.mark.parametrize(
    "message",
    [
        "Trying to keep the first 9000 tokens when context the overflows. However, the model is loaded with "
        "context length of only 8192 tokens, which is not enough.",
        "The number of tokens to keep from the initial prompt is greater than the context length",
        "Input is too long for requested model.",
        "This model's maximum prompt length is 131072 but the request contains 537812 tokens.",
        "Please reduce the length of the messages or completion.",
        "prompt token count of 9000 exceeds the limit of 8192",
        "invalid params, context window exceeds limit",
        "Your request exceeded model token limit: 8192 (requested: 9000)",
        "Prompt contains 40000 tokens and 0 draft tokens, too large for model with 32768 maximum context length",
        "Input validation error: `inputs` tokens + `max_new_tokens` must be <= 4096.",
        "The decoder prompt (length 9000) is longer than the maximum model length of 8192.",
        "The input (9000 tokens) is longer than the model's context length (8192 tokens).",
        "Range of input length should be [1, 30720]",
        "too many tokens: total number of tokens in the prompt cannot exceed 4081",
        "Context size has been exceeded.",
        "Prompt exceeds max length",
        "Requested tokens (9000) exceed context window of 8192",
    ],
)
def test_an_overflow_in_any_words(message):
    assert read_fault(400, {}, {"error": message}).overflow


@pytest.mark.parametrize(
    ("status", "error"),
    [
        (400, "Too many tokens, please wait before trying again."),
        (
            413,
            "Request too large for model m on tokens per minute (TPM): Limit 6000, please reduce your message size",
        ),
        (500, "context deadline exceeded"),
        (400, "max_tokens is too large: 12288. This model supports at most 8192 completion tokens."),
        (400, "Invalid 'tools[0].function.description': string too long."),
        (422, [{"msg": "Field required", "input": {"content": "The prompt is too long"}}]),
    ],
)
def test_other_limits_are_no_overflow(status, error):
    assert not read_fault(status, {}, {"error": error}).overflow


async def test_a_cause_inside_a_routers_error_is_shown_and_understood(models, server):
    raw = '{"type":"error","error":{"message":"prompt is too long: 9 tokens > 8 maximum"}}'
    server.script = [refuse("Provider returned error", metadata={"raw": raw})]
    error = await failure(models)
    assert error.code == "CONTEXT_WINDOW_EXCEEDED"
    assert "Provider returned error: prompt is too long" in error.message


async def test_azures_content_filter_is_a_refusal(models, server):
    server.script = [refuse("The response was filtered.", code="content_filter", param="prompt")]
    error = await failure(models)
    assert (error.code, error.non_retryable, error.billed) == ("MODEL_ERROR", True, False)


def counted(tokens):
    usage = {"prompt_tokens": tokens, "completion_tokens": 1}
    return ScriptedReply(body={"choices": [{"message": {"content": "Go on."}}], "usage": usage})


def pages(count):
    return ModelRequest(
        [HELLO, *[Message(role="assistant", content="Go on."), Message(role="user", content=PAGE)] * count]
    )


async def test_the_first_turn_that_a_server_cuts_is_noticed(models, server):
    def drops_the_oldest(request):
        sizes = [len(message["content"]) // 4 for message in request.messages]
        while sum(sizes) > 4096:
            del sizes[0]
        return counted(sum(sizes))

    server.script = drops_the_oldest
    for count in range(5):
        await models.complete(None, pages(count))
    error = await failure(models, request=pages(5))
    assert (error.code, error.billed, "OLLAMA_CONTEXT_LENGTH" in error.message) == (
        "CONTEXT_WINDOW_EXCEEDED",
        True,
        True,
    )


async def test_a_cut_is_noticed_in_a_first_request_unless_the_profile_distrusts_the_count(server):
    server.script = lambda _: counted(4096)
    models = Models(Settings(**server.settings, models={"odd": {"model": "m", "check_prompt_tokens": False}}))
    error, reply = await failure(models, request=pages(10)), await models.complete("odd", pages(10))
    await models.aclose()
    assert (error.code, reply.text) == ("CONTEXT_WINDOW_EXCEEDED", "Go on.")


@pytest.mark.parametrize(
    ("text", "tokens"),
    [(PAGE * 10, 0), (PAGE * 10, 10), ("-" * 90_000, 1500), (" information" * 3000, 3000)],
    ids=range(4),
)
async def test_a_placeholder_or_a_thrifty_tokenizer_is_no_cut(models, server, text, tokens):
    server.script = [counted(tokens)]
    assert (await models.complete(None, ModelRequest([Message(role="user", content=text)]))).text == "Go on."


async def test_a_template_that_drops_earlier_reasoning_is_no_cut(models, server):
    first = pages(3).messages
    first[1] = first[1].model_copy(update={"vendor": PAGE})
    server.script = [counted(3500), counted(2700)]
    await models.complete(None, ModelRequest(first))
    later = [*first, Message(role="assistant", content="Go on."), HELLO]
    assert (await models.complete(None, ModelRequest(later))).text == "Go on."
