"""The tools of job recovery."""

from ditto_workflows.jobs import JobRecovery

from . import _publish, _tools, _verify

COMPONENTS: list[object] = [JobRecovery, _tools, _verify, _publish]
