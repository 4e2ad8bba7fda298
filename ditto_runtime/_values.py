"""The base of every stored shape, references to stored bytes, and canonical JSON."""

import hashlib
import json
import sys
from typing import Annotated, Any, Literal, get_args

from pydantic import BaseModel, ConfigDict, Field, TypeAdapter
from temporalio import workflow

Sha256 = Annotated[str, Field(pattern=r"^[0-9a-f]{64}$")]

_KNOWN_PACKAGES = {
    *("ditto_runtime", "ditto_workflows", "ditto_activities", "ditto_dev", "ditto_cli", "pydantic"),
    *sys.stdlib_module_names,
}


def _has_users_type(kind: Any) -> bool:
    if isinstance(kind, type) and kind.__module__.partition(".")[0] not in _KNOWN_PACKAGES:
        return True
    arguments = get_args(kind) or getattr(kind, "__pydantic_generic_metadata__", {}).get("args", ())
    return any(map(_has_users_type, arguments))


class Value(BaseModel):
    """A frozen model that refuses unknown fields. Stored values gain fields only with defaults."""

    # Built on first use, since a process uses few of the many shapes that it imports.
    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True)

    @classmethod
    def __pydantic_init_subclass__(cls, **kwargs: Any) -> None:
        # A user's is built at once. Its first use may be in the sandbox, which does not see every module that it
        # passes through, and so cannot resolve their annotations. What the sandbox itself defines can wait.
        super().__pydantic_init_subclass__(**kwargs)
        if _has_users_type(cls) and not workflow.unsafe.in_sandbox():
            cls.model_rebuild(raise_errors=False, _parent_namespace_depth=0)


class Envelope(Value):
    """What the engine passes between its own processes. It ignores unknown fields, so that releases can be mixed."""

    # The schema stays a `Value`'s: a tool may take one of these, and its grants are pinned to its schema.
    model_config = ConfigDict(extra="ignore", json_schema_extra={"additionalProperties": False})


def unknown_fields(kind: Any) -> Literal["ignore"] | None:
    """Give pydantic's `extra` for a type. An envelope ignores at every depth, unless a user's type is part of it."""
    is_envelope = isinstance(kind, type) and issubclass(kind, Envelope)
    return "ignore" if is_envelope and not _has_users_type(kind) else None


def adapter_for(kind: Any) -> TypeAdapter[Any]:
    """Build a deferred model first, since each new adapter would otherwise make its schema anew."""
    if isinstance(kind, type) and issubclass(kind, Value):
        kind.model_rebuild(raise_errors=False, _parent_namespace_depth=0)
    return TypeAdapter(kind)


class Artifact(Value):
    """A reference to bytes in the tenant's artifact store. History holds this, never the bytes."""

    sha256: Sha256
    size: int
    media_type: str = "text/plain"


def canonical_json(value: Any) -> str:
    """Write JSON with sorted keys, no spaces and non-ASCII left as is. NaN and infinity raise ValueError."""
    return json.dumps(value, sort_keys=True, separators=(",", ":"), ensure_ascii=False, allow_nan=False)


def digest(value: Any) -> str:
    """Return the SHA-256 of a JSON value's canonical text."""
    return hashlib.sha256(canonical_json(value).encode(errors="surrogatepass")).hexdigest()


def whole_numbers(value: Any) -> Any:
    """Write 1.0 as 1, since JSON Schema takes them for the same number."""
    if isinstance(value, dict):
        return {key: whole_numbers(item) for key, item in value.items()}
    if isinstance(value, list):
        return [whole_numbers(item) for item in value]
    return int(value) if isinstance(value, float) and value.is_integer() else value


def fnv_digest(value: Any) -> str:
    """Return the FNV-1a 64 hash of a JSON value's canonical text. It notices change, not forgery."""
    state = 0xCBF29CE484222325
    for byte in canonical_json(value).encode(errors="surrogatepass"):
        state = (state ^ byte) * 0x100000001B3 & 0xFFFFFFFFFFFFFFFF
    return f"{state:016x}"
