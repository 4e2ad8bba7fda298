from contextlib import aclosing
from typing import Literal

import pytest
from pydantic import BaseModel

from ditto_activities._engine._settings import Settings
from ditto_activities._engine.models._messages import ModelRequest
from ditto_activities._engine.models._models import Models
from ditto_runtime import Generation, Message, ToolCall, ToolSchema
from tests.activities.engine.models.streams import PROFILES, Heard
from tests.activities.engine.models.wire import LOOKUP, failure
from tests.local_model import local_model as local_model


class Sky(BaseModel):
    colour: Literal["blue", "green"]
    size: Literal["small", "large"] = "large"


class Verdict(BaseModel):
    sky: Sky
    sure: bool | None = None


class Reconnecting:
    """llama.cpp closes a connection after a stream without saying so, and here no Temporal retries a call."""

    def __init__(self, settings):
        self._settings = settings

    async def complete(self, *arguments):
        async with aclosing(Models(self._settings)) as models:
            return await models.complete(*arguments)


async def test_the_protocol_works_against_llama_cpp(local_model):
    models = Reconnecting(Settings(model="openai:smollm2", openai_base_url=local_model))

    def request(text="What colour is the sky?", tokens=12288, **rest):
        generation = Generation(temperature=0, seed=1, max_tokens=tokens)
        return ModelRequest([Message(role="user", content=text)], generation=generation, **rest)

    cut = await models.complete(None, request("Write a long story.", tokens=5))
    shaped = await models.complete(None, request(schema=Verdict.model_json_schema()))
    with_tools = await models.complete(None, request(tokens=8, tools=[LOOKUP]))
    overflow = await failure(models, request=request("one two " * 6000))
    assert (cut.finish_reason, cut.usage.output_tokens, cut.scripted) == ("length", 5, False)
    assert cut.text
    assert shaped.finish_reason == "stop"
    assert Verdict.model_validate_json(shaped.text).sky.colour in ("blue", "green")
    assert with_tools.usage.input_tokens > 0
    assert (overflow.code, overflow.non_retryable) == ("CONTEXT_WINDOW_EXCEEDED", True)


@pytest.mark.parametrize("name", PROFILES)
async def test_llama_cpp_streams_a_reply_and_makes_a_native_tool_call(local_model, name):
    models = Reconnecting(
        Settings(models={name: {"model": "smollm2", "base_url": local_model} | PROFILES[name]})
    )
    city = {"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]}
    tools = [ToolSchema(tool="weather", description="Get the weather.", input_schema=city)]
    # A model this small calls a tool only after examples.
    messages, heard = [], Heard()
    for place in ("Rome", "Oslo"):
        messages += [
            Message(role="user", content=f"Weather in {place}?"),
            Message(role="assistant", calls=[ToolCall(id=place, name="weather", arguments={"city": place})]),
            Message(role="tool", content="Sunny", call_id=place),
        ]
    messages.append(Message(role="user", content="Weather in Paris?"))
    called = await models.complete(
        name, ModelRequest(messages, tools, generation=Generation(temperature=0, max_tokens=40))
    )
    brief = Generation(temperature=0, max_tokens=16)
    told = await models.complete(name, ModelRequest(messages[-1:], generation=brief, on_delta=heard))
    assert [(call.name, call.arguments) for call in called.calls] == [("weather", {"city": "Paris"})]
    assert len(heard) > 1
    assert (heard.of("text"), told.scripted, told.usage.output_tokens) == (told.text, False, 16)
