"""What a server accepts, learnt from the parameters that it refuses by name."""

import re
from dataclasses import dataclass
from typing import Any, Literal

from .._settings import TokenField
from ._endpoint import Endpoint
from ._faults import Fault
from ._messages import ModelRequest

Style = Literal["json_schema", "json_object_with_schema", "json_object", "prompt"]

_FORMAT = re.compile(
    r"response[_ ]?(format|schema|mime)|json[_ ](schema|object|mode)|output[_ ](config|format)|grammar"
    r"|structured output|schema is too complex",
    re.IGNORECASE,
)
_THIS_SCHEMA = re.compile(
    r"invalid (json )?schema|conversion|grammar|too complex|format\.schema", re.IGNORECASE
)
_UNSUPPORTED = re.compile(
    r"unsupported|not supported|unknown|unrecognized|unexpected|not permitted|not allowed|extra_forbidden",
    re.IGNORECASE,
)
# `top_p` comes before `temperature`, so that a model which takes only one of them keeps the temperature.
_OPTIONAL = ("top_k", "top_p", "temperature", "seed", "stop")


@dataclass(frozen=True)
class Dialect:
    token_field: TokenField
    style: Style
    token_cap: int | None
    refused: frozenset[str] = frozenset()
    unlimited: bool = False
    """Send no token limit, so that the reply gets whatever room the context window has left."""

    @classmethod
    def expected_of(cls, endpoint: Endpoint) -> "Dialect":
        profile = endpoint.profile
        # Ollama and others ignore `max_completion_tokens` in silence, while a server that has dropped
        # `max_tokens` says so.
        modern = profile.provider == "openai" and endpoint.first_party
        return cls(
            profile.token_field or ("max_completion_tokens" if modern else "max_tokens"),
            "json_object_with_schema"
            if profile.structured_output == "json_object"
            else profile.structured_output,
            profile.max_output_tokens,
        )

    def options(self, request: ModelRequest, default_tokens: int | None = None) -> dict[str, Any]:
        """Return the sampling options and the token limit, under OpenAI's names."""
        generation = request.generation
        options = generation.model_dump(
            mode="json", exclude_defaults=True, exclude={"max_tokens", *self.refused}
        )
        if (tokens := generation.max_tokens or default_tokens) and not self.unlimited:
            options[self.token_field] = min(tokens, self.token_cap or tokens)
        return options


def adapt(dialect: Dialect, sent: dict[str, Any], fault: Fault) -> tuple[dict[str, Any], bool] | None:
    """Return the changes to `dialect` that avoid a fault, and whether they hold for later requests too."""
    # llama.cpp and llama-cpp-python report some refused parameters as 500.
    if fault.status not in (400, 422, 500):
        return None
    # A failed assertion in a scripted model may name a parameter, and must not be worked around.
    if '"type":"script_error"' in fault.detail:
        return None
    message, tokens = fault.message, sent.get(dialect.token_field)
    if fault.overflow:
        if room := re.search(r"(\d+) \+ \d+ > (\d+)", message):
            left = int(room[2]) - int(room[1])
            return ({"token_cap": left}, False) if left > 0 else None
        blames_limit = tokens and re.search(r"completion|output tokens|max_tokens", message)
        return ({"unlimited": True}, False) if blames_limit else None
    if sent.keys() & {"response_format", "output_config"} and _FORMAT.search(fault.detail):
        return {"style": _plainer(sent)}, not _THIS_SCHEMA.search(message)
    if tokens and re.search(r"max_?(completion_|output_?|new_)?tokens", fault.detail, re.IGNORECASE):
        numbers = map(int, re.findall(r"(?<![\w.-])\d{3,7}(?![\w-])", message))
        if cap := max((number for number in numbers if fault.status != number < tokens), default=None):
            return {"token_cap": cap - ("(exclusive)" in message)}, True
        if _UNSUPPORTED.search(fault.detail):
            other = "max_completion_tokens" if dialect.token_field == "max_tokens" else "max_tokens"
            return {"token_field": other}, True
    for name in _OPTIONAL:
        if name in sent and re.search(rf"\b{name}\b", fault.detail):
            return {"refused": dialect.refused | {name}}, True
    return None


def _plainer(sent: dict[str, Any]) -> Style:
    asked = sent.get("response_format", {})
    if "json_schema" in asked:
        return "json_object_with_schema"
    return "json_object" if "schema" in asked else "prompt"
