"""The scenarios of the `job-recovery` demo: the job service's own, and three other requests."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from ditto_workflows.jobs import JobRequest

from .._job_service import SCENARIOS as SERVICE_SCENARIOS
from .._job_service import JobService

_USUAL: dict[str, Any] = {
    "principal": "demo",
    "goal": "Find out why the export failed, recover it if you may, and report its total.",
}
_CHANGES: dict[str, dict[str, Any]] = {
    "timeout": {"http_timeout_seconds": 2},
    "browser": {"delivery": "browser"},
    "inspect": {"mode": "inspect"},
    "chinese": {"goal": "查明导出任务失败的原因，在允许时恢复它，并报告总额。"},
}
JOB_SCENARIOS = tuple(dict.fromkeys([*SERVICE_SCENARIOS, *_CHANGES]))


@contextmanager
def failed_job(folder: Path, scenario: str, task_id: str) -> Iterator[tuple[JobService, JobRequest]]:
    """Serve the job, and give the request about it. The same folder gives the same request, so a task can resume."""
    fields = _USUAL | _CHANGES.get(scenario, {})
    behaviour = scenario if scenario in SERVICE_SCENARIOS else "transient"
    with JobService(
        folder, behaviour, task_id=task_id, mode=fields.get("mode", "recover"), delay=3
    ) as service:
        yield service, JobRequest(job_id=service.job_id, origin=service.origin, **fields)
