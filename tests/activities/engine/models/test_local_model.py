from typing import Literal

from pydantic import BaseModel

from ditto_activities._engine._settings import Settings
from ditto_activities._engine.models import ModelRequest, Models
from ditto_runtime import Generation, Message
from tests.activities.engine.models.wire import LOOKUP, failure
from tests.local_model import local_model as local_model


class Sky(BaseModel):
    colour: Literal["blue", "green"]
    size: Literal["small", "large"] = "large"


class Verdict(BaseModel):
    sky: Sky
    sure: bool | None = None


async def test_the_protocol_works_against_llama_cpp(local_model):
    models = Models(Settings(model="openai:smollm2", openai_base_url=local_model))

    def request(text="What colour is the sky?", tokens=12288, **rest):
        generation = Generation(temperature=0, seed=1, max_tokens=tokens)
        return ModelRequest([Message(role="user", content=text)], generation=generation, **rest)

    try:
        cut = await models.complete(None, request("Write a long story.", tokens=5))
        shaped = await models.complete(None, request(schema=Verdict.model_json_schema()))
        with_tools = await models.complete(None, request(tokens=8, tools=[LOOKUP]))
        overflow = await failure(models, request=request("one two " * 6000))
    finally:
        await models.aclose()
    assert (cut.finish_reason, cut.usage.output_tokens, cut.scripted) == ("length", 5, False)
    assert cut.text
    assert shaped.finish_reason == "stop"
    assert Verdict.model_validate_json(shaped.text).sky.colour in ("blue", "green")
    assert with_tools.usage.input_tokens > 0
    assert (overflow.code, overflow.non_retryable) == ("CONTEXT_WINDOW_EXCEEDED", True)
