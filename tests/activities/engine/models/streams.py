"""A server that sends events as a test writes them, and model-written streams in each format."""

import json
from contextlib import asynccontextmanager

from ditto_activities._engine._settings import Settings
from ditto_activities._engine.models._models import Models
from ditto_dev._json_server import JsonServer, Response

PROFILES = {"chat": {}, "responses": {"api": "responses"}, "anthropic": {"provider": "anthropic"}}


@asynccontextmanager
async def serving(answer, **profile):
    """Yield models named after the three formats. `answer` gives a body's reply: a Response, or pieces of bytes."""

    def respond(request):
        reply = answer(request.body)
        return reply if isinstance(reply, Response) else Response(200, {}, iter(reply))

    with JsonServer(respond) as server:
        shared = {"model": "m", "base_url": f"http://127.0.0.1:{server.port}/v1"} | profile
        models = Models(Settings(models={name: shared | own for name, own in PROFILES.items()}))
        try:
            yield models
        finally:
            await models.aclose()


def event(data):
    return f"data: {json.dumps(data, ensure_ascii=False)}\n\n".encode()


def chunk(finish_reason=None, **delta):
    return event({"choices": [{"index": 0, "delta": delta, "finish_reason": finish_reason}]})


def said(text):
    return {
        "type": "message",
        "id": "msg_1",
        "role": "assistant",
        "status": "completed",
        "content": [{"type": "output_text", "text": text, "annotations": [], "logprobs": []}],
    }


def stream_of(name, *pieces):
    """Give the events of a reply of text. The last one completes it."""
    if name == "chat":
        return [*(chunk(content=piece) for piece in pieces), chunk("stop")]
    if name == "responses":
        whole = {"status": "completed", "output": [said("".join(pieces))]}
        deltas = (event({"type": "response.output_text.delta", "delta": piece}) for piece in pieces)
        return [*deltas, event({"type": "response.completed", "response": whole})]
    deltas = ({"type": "text_delta", "text": piece} for piece in pieces)
    return [
        event({"type": "message_start", "message": {"content": []}}),
        event({"type": "content_block_start", "index": 0, "content_block": {"type": "text", "text": ""}}),
        *(event({"type": "content_block_delta", "index": 0, "delta": delta}) for delta in deltas),
        event({"type": "message_delta", "delta": {"stop_reason": "end_turn"}}),
    ]


class Heard(list):
    """Pass it as `on_delta`."""

    def __call__(self, kind, piece):
        self.append((kind, piece))

    def of(self, kind):
        return "".join(piece for each, piece in self if each == kind)
