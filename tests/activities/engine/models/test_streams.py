import json
import threading
import time
from itertools import repeat

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ditto_activities._engine.models._messages import ModelRequest
from ditto_activities._engine.models._thinking import ThinkTags, without_thought
from ditto_dev._json_server import Response
from tests.activities.engine.models.streams import PROFILES, Heard, chunk, event, serving, stream_of
from tests.activities.engine.models.wire import HELLO, LOOKUP, ask, failure

every_format = pytest.mark.parametrize("name", PROFILES)


@every_format
async def test_pieces_are_passed_on_before_the_reply_ends(name):
    *start, last = stream_of(name, "<thi", "nk>Hm.</th", "ink>\n你", "好\u2028!")
    heard, arrived = Heard(), threading.Event()

    def on_delta(kind, piece):
        heard(kind, piece)
        if piece.endswith("!"):
            arrived.set()

    def answer(_):
        yield from (
            bytes([byte]) for byte in b"\xef\xbb\xbf: hi\n\n" + b"".join(start).replace(b"\n", b"\r\n")
        )
        if arrived.wait(30):
            yield last.rstrip()

    async with serving(answer) as models:
        reply = await models.complete(name, ModelRequest([HELLO], on_delta=on_delta))
    assert (reply.text, heard.of("text"), heard.of("reasoning")) == ("你好\u2028!", "你好\u2028!", "Hm.")


@every_format
async def test_a_stream_that_nobody_asked_for_is_read_whatever_its_content_type(name):
    def answer(body):
        assert not body.keys() & {"stream", "stream_options"}
        return Response(200, {}, b"".join(stream_of(name, "a", "b")))

    async with serving(answer, stream=False) as models:
        assert (await models.complete(name, ask())).text == "ab"


async def test_plain_json_in_answer_to_a_request_for_a_stream_is_one_piece():
    body = {"choices": [{"message": {"content": "Hi there", "reasoning_content": "Hm."}}]}
    heard = Heard()
    async with serving(lambda _: [json.dumps(body).encode()]) as models:
        await models.complete("chat", ModelRequest([HELLO], on_delta=heard))
    assert heard == [("reasoning", "Hm."), ("text", "Hi there")]


@every_format
@pytest.mark.parametrize("end", ["closes", "resets", "cuts an event", "garbles an event"])
async def test_a_stream_that_breaks_off_is_retried(name, end):
    def answer(_):
        *start, last = stream_of(name, "Half of")
        yield from start
        if end == "resets":
            raise ConnectionError
        if end == "cuts an event":
            yield last[:30]
        if end == "garbles an event":
            yield b"data: {oops\n\n" + last

    async with serving(answer) as models:
        error = await failure(models, name)
    assert (error.code, error.non_retryable, error.billed) == ("INCOMPLETE_MODEL_OUTPUT", False, True)


@pytest.mark.parametrize(
    ("name", "sent", "code", "retried"),
    [
        (
            "anthropic",
            {"type": "error", "error": {"type": "overloaded_error", "message": "Why"}},
            "PROVIDER_HTTP_ERROR",
            True,
        ),
        (
            "responses",
            {"type": "error", "code": "context_length_exceeded", "message": "Why"},
            "CONTEXT_WINDOW_EXCEEDED",
            False,
        ),
        (
            "responses",
            {"type": "response.failed", "response": {"error": {"code": "server_error", "message": "Why"}}},
            "PROVIDER_HTTP_ERROR",
            True,
        ),
        ("chat", {"choices": [{"error": {"code": 502, "message": "Why"}}]}, "PROVIDER_HTTP_ERROR", True),
    ],
)
async def test_an_error_inside_a_stream_keeps_its_cause(name, sent, code, retried):
    async with serving(lambda _: [*stream_of(name, "Half")[:-1], event(sent)]) as models:
        error = await failure(models, name)
    assert (error.code, not error.non_retryable, "Why" in error.message) == (code, retried, True)


@pytest.mark.parametrize("filler", [b": still here\n\n", event({"type": "ping"}), chunk(content="and on ")])
async def test_a_stream_that_stalls_or_never_ends_times_out(filler):
    def answer(_):
        yield chunk(content="Half")
        while True:
            time.sleep(0.01)
            yield filler

    async with serving(answer, timeout_seconds=0.1) as models:
        error = await failure(models, "chat")
    assert (error.code, error.non_retryable) == ("TIMEOUT", False)


async def test_a_lively_stream_may_outlast_the_timeout_and_need_not_hang_up():
    finished = threading.Event()

    def answer(_):
        for piece in [*stream_of("chat", *"a" * 15), b"data: [DONE]\n\n"]:
            time.sleep(0.1)
            yield piece
        finished.wait(60)

    async with serving(answer, timeout_seconds=1.2) as models:
        reply = await models.complete("chat", ask())
        finished.set()
    assert reply.text == "a" * 15


async def test_an_endless_line_is_refused_at_the_limit():
    async with serving(lambda _: repeat(b"data: " * 2**17)) as models:
        error = await failure(models, "chat")
    assert (error.non_retryable, "64 MiB" in error.message) == (True, True)


def piece(arguments, id=None, name=None, **rest):
    return chunk(tool_calls=[{"id": id, "function": {"name": name, "arguments": arguments}, **rest}])


@pytest.mark.parametrize(
    "pieces",
    [
        [
            piece('{"id"', "a", "lookup", index=0),
            piece("", "b", "lookup", index=1),
            piece(":1}", index=0),
            piece('{"id":2}', index=1),
        ],
        [piece('{"id":1}', "a", "lookup", index=0), piece('{"id":2}', "b", "lookup", index=0)],
        [piece('{"id":1}', "", "lookup"), piece({"id": 2}, "", "lookup")],
        [
            piece('{"id"', "a", "lookup"),
            piece(":1}", "a", "lookup"),
            piece('{"id":1}', "a", "lookup"),
            piece('{"id":2}', "b", "lookup"),
        ],
    ],
    ids=["interleaved", "one index", "no index or ID", "repeated"],
)
async def test_two_calls_stay_two_however_a_server_numbers_them(pieces):
    async with serving(lambda _: [*pieces, chunk("tool_calls")]) as models:
        reply = await models.complete("chat", ModelRequest([HELLO], [LOOKUP]))
    assert [(call.name, call.arguments) for call in reply.calls] == [
        ("lookup", {"id": 1}),
        ("lookup", {"id": 2}),
    ]


async def test_a_template_that_opens_the_tag_is_known_from_its_first_reply():
    heard = Heard()
    async with serving(lambda _: stream_of("chat", "Maybe not.", "\n</think>", "\n\nYes.")) as models:
        first = await models.complete("chat", ask())
        second = await models.complete("chat", ModelRequest([HELLO], on_delta=heard))
    assert (first.text, second.text, heard.of("text"), heard.of("reasoning")) == (
        "Yes.",
        "Yes.",
        "Yes.",
        "Maybe not.\n",
    )


THOUGHTS = {
    "<think>no</think>\n\nYes.": "Yes.",
    "\n<THINKING>no</THINKING> <think>no</think>Yes.": "Yes.",
    'a stray ` or " here\n</think>\nYes.': "Yes.",
    "no</think>Yes.": "Yes.",
    "Yes, <think>no</think>it is.": "Yes, it is.",
    "<think>cut off": "",
    "<reasoning>no</reasoning>Yes.": "Yes.",
    "[THINK]no[/THINK]Yes.": "Yes.",
    "◁think▷no◁/think▷Yes.": "Yes.",
    "<seed:think>no</seed:think>Yes.": "Yes.",
    "<|channel|>analysis<|message|>no<|end|><|start|>assistant<|channel|>final<|message|>Yes.": "Yes.",
    "<|begin_of_thought|>no<|end_of_thought|><|begin_of_solution|>Yes.<|end_of_solution|>": "Yes.",
}
ANSWERS = [
    '{"a": "say \\"<think>x</think>\\""}',
    "Write `<think>` and then `</think>`.",
    "```\n<think>\nx\n</think>\n```",
    "The <think> tag opens it.",
    "<result><reasoning>Because.</reasoning></result>",
    "  1 < 2 [t",
]


@pytest.mark.parametrize(("text", "answer"), [*THOUGHTS.items(), *((it, it) for it in ANSWERS)])
def test_think_tags_never_reach_the_answer_and_text_about_them_does(text, answer):
    assert without_thought(text) == answer


@given(st.lists(st.sampled_from([*THOUGHTS, *ANSWERS, "\n", "\\", "<"]), max_size=3), st.integers(1, 9))
def test_where_the_pieces_end_makes_no_difference(parts, size):
    text, tags = "".join(parts), ThinkTags()
    for start in range(0, len(text), size):
        tags.add(text[start : start + size])
    tags.close()
    assert tags.answer == without_thought(text)
