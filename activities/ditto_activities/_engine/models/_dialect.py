"""What a server accepts and how its model behaves: expected from the profile, then learnt from its answers."""

import re
from dataclasses import dataclass
from typing import Any, Literal

from .._settings import ModelProfile, TokenField
from ._endpoint import Endpoint
from ._json import dump
from ._messages import ModelRequest

Api = Literal["chat", "responses", "messages"]
Style = Literal["json_schema", "json_object_with_schema", "json_object", "prompt"]
Files = Literal["all", "last_pdf", "images", "newest", "none"]

REASONING_TOKENS = 32_000
"""The room that a model which reasons gets beside the limit on its answer."""

_ANTHROPIC_TOKENS = 4096
# A model that is missing here gets its room too, once it has shown that it reasons.
_REASONS = re.compile(
    r"\b(o[1-9]\b|gpt-([5-9]|oss)|claude-[a-z]+-[5-9]\b|gemini-(2\.5|[3-9])|grok-[4-9]|glm-[5-9]|qwq|magistral"
    r"|deepseek-(r\d|v[4-9]))|think|reason",
    re.IGNORECASE,
)
_ASKS_TO_REASON = re.compile(
    r'"\w*(thinking|reasoning|effort)\w*":(?!null|false|"none"|\{"\w+":"(disabled|none)")'
)


@dataclass(frozen=True)
class Dialect:
    api: Api
    token_field: TokenField
    style: Style
    token_cap: int | None
    refused: frozenset[str] = frozenset()
    unlimited: bool = False
    """Send no token limit, so that the reply gets whatever room the context window has left."""
    reasons: bool = False
    tools_need: Literal["no_reasoning", "responses"] | None = None
    """What a chat server asked for before it would take tools."""
    stand_ins: frozenset[str] = frozenset()
    """The fields of reasoning that the server wants even on another model's turns."""
    sends_reasoning: bool = True
    files: Files = "all"
    """Which images and PDFs are sent. The model gets a note in place of any other."""

    @classmethod
    def expected_of(cls, endpoint: Endpoint, request: ModelRequest) -> "Dialect":
        profile = endpoint.profile
        # Ollama and others ignore `max_completion_tokens` in silence, while a server that has dropped
        # `max_tokens` says so.
        modern = profile.provider == "openai" and endpoint.first_party
        is_google = endpoint.host.endswith(".googleapis.com")
        return cls(
            _api(endpoint, request),
            profile.token_field or ("max_completion_tokens" if modern else "max_tokens"),
            "json_object_with_schema"
            if profile.structured_output == "json_object"
            else profile.structured_output,
            profile.max_output_tokens,
            refused=frozenset() if profile.stream else frozenset({"stream"}),
            reasons=is_known_to_reason(profile),
            stand_ins=frozenset({"thought_signature"} if is_google else ()),
        )

    def api_for(self, request: ModelRequest) -> Api:
        return "responses" if request.tools and self.tools_need == "responses" else self.api

    def options(self, request: ModelRequest) -> dict[str, Any]:
        """Return the sampling options under OpenAI's names, and the wish for a stream."""
        options = request.generation.model_dump(mode="json", exclude_defaults=True, exclude={"max_tokens"})
        return {key: value for key, value in (options | {"stream": True}).items() if key not in self.refused}

    def limit(self, request: ModelRequest) -> int | None:
        """Return the limit on output to send. Servers count reasoning against it."""
        is_required = self.api == "messages"
        tokens = request.generation.max_tokens or (_ANTHROPIC_TOKENS if is_required else None)
        if self.unlimited and not is_required:
            return None
        if tokens and self.reasons:
            tokens += REASONING_TOKENS
        if not (tokens := tokens or request.output_ceiling):
            return tokens
        return min(tokens, self.token_cap or tokens, request.output_ceiling or tokens)


def is_known_to_reason(profile: ModelProfile) -> bool:
    return bool(_REASONS.search(profile.model) or _ASKS_TO_REASON.search(dump(profile.provider_options)))


def _api(endpoint: Endpoint, request: ModelRequest) -> Api:
    profile, generation = endpoint.profile, request.generation
    if profile.provider == "anthropic":
        return "messages"
    # These were written for chat completions, and Responses has no such fields.
    needs_chat = (
        profile.provider_options or profile.token_field or generation.stop or generation.seed is not None
    )
    return profile.api or ("responses" if endpoint.first_party and not needs_chat else "chat")
