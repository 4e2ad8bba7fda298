"""From a model's name to where it is served, and with which key."""

import re
from dataclasses import dataclass, field
from functools import cached_property
from urllib.parse import urlsplit

from ditto_runtime import DittoError

from .._settings import ModelProfile, Settings, environment, secrets_in

_VENDOR_URLS = {"openai": "https://api.openai.com/v1", "anthropic": "https://api.anthropic.com"}
_HOSTS_WITH_KEYS = ("api.deepseek.com", "generativelanguage.googleapis.com")
_HOW_TO_CONFIGURE = (
    "Set DITTO_MODEL=openai:NAME with OPENAI_API_KEY, or DITTO_MODEL=anthropic:NAME with ANTHROPIC_API_KEY, "
    "in the environment or .env. For a local server such as Ollama, set DITTO_MODEL=openai:NAME and "
    "OPENAI_BASE_URL=http://localhost:11434/v1. DITTO_MODEL may also name a profile in ditto.yaml."
)


@dataclass(frozen=True)
class Endpoint:
    name: str
    profile: ModelProfile
    base_url: str = field(repr=False)
    key: str | None = field(repr=False)
    key_variable: str

    @property
    def host(self) -> str:
        return urlsplit(self.base_url).hostname or ""

    @property
    def first_party(self) -> bool:
        """Whether the protocol's own vendor serves it, and not a compatible server."""
        return _is_vendor(self.profile.provider, self.base_url)

    @property
    def label(self) -> str:
        """How errors name it: without the URL's password or query."""
        return f"Model {self.name} at {urlsplit(self.base_url).netloc.rpartition('@')[2]}"

    @cached_property
    def secrets(self) -> list[str]:
        """Its key, and whatever its options hold under a secret's name."""
        return [*filter(None, [self.key]), *secrets_in(self.profile.provider_options)]

    def url(self, path: str) -> str:
        """Join `path` to the base URL, which may already end with all or the start of it."""
        parts = urlsplit(self.base_url)
        base = parts.path.rstrip("/").removesuffix(path).removesuffix(path.rpartition("/")[0])
        return parts._replace(path=base + path).geturl()

    def quote(self, text: str) -> str:
        """Make a server's words fit for an error: one short printable line, without secrets."""
        for secret in (self.key, urlsplit(self.base_url).password):
            # Local servers get placeholder keys such as "x", which would blank out ordinary words.
            if secret and len(secret) >= 8:
                text = text.replace(secret, "[secret]")
        text = re.sub(r"\bsk-[\w*-]{8,}", "[secret]", text[:2000])
        line = " ".join("".join(char if char.isprintable() else " " for char in text).split())
        return line if len(line) <= 300 else f"{line[:300]}…"


def find_endpoint(settings: Settings, name: str | None) -> Endpoint:
    name = name or settings.model
    if not name:
        raise DittoError("MODEL_NOT_CONFIGURED", f"No model is configured. {_HOW_TO_CONFIGURE}")
    profile = _find_profile(settings, name)
    shared_url, shared_key = {
        "openai": (settings.openai_base_url, settings.openai_api_key),
        "anthropic": (settings.anthropic_base_url, settings.anthropic_api_key),
    }[profile.provider]
    default_url = shared_url or _VENDOR_URLS[profile.provider]
    url = profile.base_url or default_url
    if profile.api_key_env:
        variable, key = profile.api_key_env, environment().get(profile.api_key_env, "")
    elif url == default_url or _is_vendor(profile.provider, url):
        variable = f"{profile.provider.upper()}_API_KEY"
        key = shared_key.get_secret_value() if shared_key else ""
    else:  # One vendor's key never goes to a server that a profile names.
        variable, key = "the variable that the profile names in `api_key_env`", ""
    endpoint = Endpoint(
        name, profile.model_copy(update={"base_url": url}), url, key.strip() or None, variable
    )
    if endpoint.key is None:
        if profile.api_key_env or endpoint.first_party or endpoint.host in _HOSTS_WITH_KEYS:
            message = f"{endpoint.label} needs an API key. Set {variable} in the environment or .env."
            raise DittoError("MODEL_NOT_CONFIGURED", message)
    elif not re.fullmatch(r"[ -~]+", endpoint.key):
        message = f"{variable} holds a line break or a character outside ASCII. Copy the key again."
        raise DittoError("MODEL_NOT_CONFIGURED", message)
    return endpoint


def _find_profile(settings: Settings, name: str) -> ModelProfile:
    if name in settings.models:
        return settings.models[name]
    provider, _, model = name.partition(":")
    if provider in _VENDOR_URLS and model:
        return ModelProfile.model_validate({"provider": provider, "model": model})
    profiles = f" Profiles: {', '.join(settings.models)}." if settings.models else ""
    raise DittoError("PROVIDER_NOT_FOUND", f"Unknown model {name!r}. {_HOW_TO_CONFIGURE}{profiles}")


def _is_vendor(provider: str, url: str) -> bool:
    return urlsplit(url).hostname == urlsplit(_VENDOR_URLS[provider]).hostname
