"""What a run returns."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

Limit = Literal["timeout", "memory", "processes", "output", "disk"]


@dataclass(frozen=True)
class SandboxRun:
    """The end of one command. A limit is an outcome, not an error: `stopped` names it and `message` explains."""

    exit_code: int
    """Never 0 if the run was stopped."""
    stdout: bytes
    stderr: bytes
    stopped: Limit | None
    message: str
    files: dict[str, Path]
    """Each collected file, by its path relative to /work."""
    isolation: dict[str, Any]
    seconds: float
