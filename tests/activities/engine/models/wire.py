"""Builders for requests and for model-written replies in each provider's format."""

import os

import pytest

from ditto_activities._engine.models._messages import ModelRequest
from ditto_dev._scripted import ScriptedReply
from ditto_runtime import DittoError, Generation, Message, ToolSchema

KEY = "key-0123456789abcdef"
HELLO = Message(role="user", content="Hello")
LOOKUP = ToolSchema(tool="lookup", description="Find an order.", input_schema={"type": "object"})


def isolate(monkeypatch, folder):
    """Keep the developer's own settings and keys out of a test."""
    monkeypatch.chdir(folder)
    for name in list(os.environ):
        if name.startswith(("DITTO_", "OPENAI_", "ANTHROPIC_")):
            monkeypatch.delenv(name)


def ask(schema=None, **generation):
    return ModelRequest([HELLO], schema=schema, generation=Generation(**generation))


def completion(finish_reason="stop", **message):
    return ScriptedReply(body={"choices": [{"message": message, "finish_reason": finish_reason}]})


def claude(*blocks, stop_reason="end_turn", **rest):
    content = [{"type": "text", "text": block} if isinstance(block, str) else block for block in blocks]
    return ScriptedReply(body={"content": content, "stop_reason": stop_reason, **rest})


def refuse(message, status=400, headers=None, **fields):
    return ScriptedReply(status=status, headers=headers or {}, body={"error": {"message": message, **fields}})


async def failure(models, name=None, request=None):
    with pytest.raises(DittoError) as caught:
        await models.complete(name, request or ask())
    return caught.value
