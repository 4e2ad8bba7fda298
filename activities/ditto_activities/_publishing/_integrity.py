"""The one rule on evidence, which every family's tools follow.

A claim that the evidence does not bear out is `CLAIM_REJECTED`, and goes back to the model. Evidence that is
altered or lost is `EVIDENCE_ALTERED`, and ends the task.
"""

import hashlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from ditto_runtime import Artifacts, DittoError, ToolError

_LOST, _CORRUPT = "ARTIFACT_NOT_FOUND", "ARTIFACT_CORRUPT"


def rejected(reason: str) -> ToolError:
    return ToolError(reason, code="CLAIM_REJECTED")


def altered(name: str, detail: str = "") -> DittoError:
    message = f"The task's {name} is missing or altered. Restore it, or use a new ID. {detail}"
    return DittoError("EVIDENCE_ALTERED", message.strip())


@contextmanager
def intact(name: str) -> Iterator[None]:
    """Read evidence inside this. The artifact store checks each hash, and an outage stays an outage."""
    try:
        yield
    except DittoError as error:
        if error.code in (_LOST, _CORRUPT):
            raise altered(name, error.message) from None
        raise


async def require_stored(artifacts: Artifacts, hashes: Iterable[tuple[str, str]]) -> None:
    """Check the bytes of each `(name, sha256)`."""
    for name, sha256 in hashes:
        with intact(name):
            await artifacts.check(sha256)


async def any_lost(artifacts: Artifacts, hashes: Iterable[tuple[str, str]]) -> bool:
    """For what can be made again. Altered bytes still raise: to replace them would hide what happened."""
    lost = False
    for name, sha256 in hashes:
        with intact(name):
            try:
                await artifacts.check(sha256)
            except DittoError as error:
                if error.code != _LOST:
                    raise
                lost = True
    return lost


def file_sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
