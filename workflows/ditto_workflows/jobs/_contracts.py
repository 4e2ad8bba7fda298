"""The tools that only the workflow calls. Each is fresh: a re-run checks again."""

from ditto_runtime import Stored, ToolContract, Value

from ..agent import Turn
from ._claim import JobClaim
from ._report import Counts, JobResult
from ._request import JobRequest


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
