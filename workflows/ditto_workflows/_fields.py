"""The rules for fields and names that the families have in common."""

import re
from typing import Annotated

from pydantic import AfterValidator, Field


def _not_blank(text: str) -> str:
    if not text.strip():
        raise ValueError("must not be blank")
    return text


NOT_BLANK = AfterValidator(_not_blank)
Sha256 = Annotated[str, Field(pattern=r"^[0-9a-f]{64}$")]
SourcePath = Annotated[str, Field(min_length=1, max_length=4096)]


def require_name(kind: str, name: str) -> None:
    """Check the name of a mode or an application, which is part of its workflow type."""
    if not re.fullmatch(r"[a-z][a-z0-9_]{0,63}", name):
        raise ValueError(f"{kind} {name!r}: a name is lower-case letters, digits and underscores.")
