"""A file that a task delivers."""

from pathlib import Path
from typing import Annotated, Self

from pydantic import Field

from ditto_runtime import Artifacts, Value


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
