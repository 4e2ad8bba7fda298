"""The artifact store as tools see it, and typed references into it."""

from pathlib import Path
from typing import Any, Generic, Protocol, TypeVar, cast

from pydantic import TypeAdapter
from pydantic_core import to_json

from ._values import Artifact

T = TypeVar("T")


class Artifacts(Protocol):
    """One tenant's content-addressed bytes.

    Every read checks the hash, and raises `ARTIFACT_NOT_FOUND` or `ARTIFACT_CORRUPT`.
    """

    async def put(self, data: bytes | str, media_type: str = "text/plain") -> Artifact: ...

    async def put_file(self, path: Path, media_type: str = "application/octet-stream") -> Artifact:
        """Store a file without holding it in memory."""

    async def get(self, artifact: Artifact | str) -> bytes:
        """Read by reference or by SHA-256."""

    async def get_file(self, artifact: Artifact | str, target: Path) -> None:
        """Copy to `target` without holding the bytes in memory."""

    async def check(self, artifact: Artifact | str) -> None:
        """Raise unless the bytes are stored and unaltered."""


class Stored(Artifact, Generic[T]):
    """A reference to a `T` that is stored as JSON. It can stand for a tool's input, or be part of a prompt."""

    @classmethod
    async def put(cls, artifacts: Artifacts, value: T) -> "Stored[T]":
        """Store a value, as in `await Stored[Order].put(ctx.artifacts, order)`."""
        data = value if cls._kind() is str else to_json(value)
        return cls(**dict(await artifacts.put(cast(str | bytes, data))))

    async def load(self, artifacts: Artifacts) -> T:
        data, kind = await artifacts.get(self), self._kind()
        return cast(T, data.decode() if kind is str else TypeAdapter(kind).validate_json(data))

    @classmethod
    def _kind(cls) -> Any:
        return next(iter(cls.__pydantic_generic_metadata__["args"]), Any)
