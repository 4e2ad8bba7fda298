"""The tools that only the workflow calls, and the claim that they check. Each is fresh: a re-run checks again."""

from typing import Annotated, Literal

from pydantic import Field

from ditto_runtime import Stored, ToolContract, Value

from ..agent import Turn
from ._report import Counts, JobResult
from ._request import JobRequest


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


class Verified(Value):
    verification_id: str


class Findings(Value):
    """How the agent ended. Without `verified`, it stopped early."""

    verified: Verified | None
    stop_reason: str
    turns: Stored[tuple[Turn, ...]]
    usage: Counts
    scripted: bool


AUTHORIZE = ToolContract("ditto_job_authorize", JobRequest, str)
VERIFY = ToolContract("ditto_job_verify", JobClaim, Verified)
REPORT = ToolContract("ditto_job_report", Findings, str)
PUBLISH = ToolContract("ditto_job_publish", JobRequest, JobResult)
