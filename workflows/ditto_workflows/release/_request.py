"""A release report's source and setup."""

from typing import Any, Literal

from pydantic import model_validator

from ditto_runtime import Value

from .._fields import Sha256, SourcePath
from ..conversation import Setup

Mode = Literal["goal", "constraints", "clarification", "conversation", "choices", "intent"]
Audience = Literal["engineering", "customers"]
Section = Literal["changes", "metrics"]
Style = Literal["brief", "detailed"]

MAX_BUDGET_CENTS = 1_000_000


class ReleaseSource(Value):
    """`source.json`, by its path in the worker's workspace, its digest in the artifact store, or both."""

    path: SourcePath | None = None
    sha256: Sha256 | None = None
    topic: str | None = None
    """Read from the file when the conversation is opened."""

    @model_validator(mode="after")
    def _is_somewhere(self) -> "ReleaseSource":
        if self.path is None and self.sha256 is None:
            raise ValueError("give a path or a sha256")
        return self


class ReleaseSetup(Setup):
    """Only the mode `choices` alters the rules. The others name what a conversation is meant to show."""

    source: ReleaseSource
    mode: Mode = "conversation"

    def identity(self) -> dict[str, Any]:
        return {"mode": self.mode, "source": self.source.sha256 or self.source.path}
