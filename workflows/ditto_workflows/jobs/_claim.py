"""What the model claims, and the receipt of a claim that held."""

from typing import Annotated, Literal

from pydantic import Field

from ditto_runtime import Value


class JobClaim(Value):
    """The final answer."""

    status: Literal["completed", "needs_human"]
    summary: Annotated[str, Field(max_length=1600)]
    total_cents: Annotated[int, Field(strict=True)] | None
    evidence_ids: Annotated[tuple[Annotated[str, Field(max_length=200)], ...], Field(max_length=12)]


class ClaimReceipt(Value):
    """`verification/<its SHA-256>.json`: the receipt of a claim that held. The summary is not the model's."""

    fingerprint: str
    status: Literal["completed", "needs_human"]
    total_cents: int | None
    evidence_ids: tuple[str, ...]
    summary: str
