"""Job recovery: an agent examines a failed export job, retries it if it may, and reports a verified total."""

from ._loop import JobRecovery
from ._request import JobPolicy, JobRequest
from ._shapes import JobReport, JobResult

__all__ = ["JobPolicy", "JobRecovery", "JobReport", "JobRequest", "JobResult"]
