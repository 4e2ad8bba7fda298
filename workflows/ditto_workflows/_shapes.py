"""The shapes and rules that the families have in common."""

import re
from pathlib import Path
from typing import Annotated, Self

from pydantic import AfterValidator, Field

from ditto_runtime import Artifacts, Value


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


class File(Value):
    """A file to deliver: its path in the output folder, and its bytes in the artifact store."""

    file: Annotated[str, Field(min_length=1)]
    sha256: str
    bytes: int

    @classmethod
    async def put(cls, artifacts: Artifacts, name: str, content: "_Content") -> Self:
        """Store text, bytes or the file at a path."""
        stored = await (artifacts.put_file(content) if isinstance(content, Path) else artifacts.put(content))
        return cls(file=name, sha256=stored.sha256, bytes=stored.size)


_Content = str | bytes | Path  # Inside the class, `bytes` is the field.
