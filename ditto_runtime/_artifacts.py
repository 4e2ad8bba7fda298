"""The artifact store as tools see it."""

from pathlib import Path
from typing import Protocol

from ._values import Artifact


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
