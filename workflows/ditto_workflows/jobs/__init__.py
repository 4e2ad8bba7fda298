"""Job recovery: an agent examines a failed export job, retries it if it may, and reports a verified total."""

from ._loop import JobRecovery
from ._report import JobReport, JobResult
from ._request import JobPolicy, JobRequest

__all__ = ["JobPolicy", "JobRecovery", "JobReport", "JobRequest", "JobResult"]
