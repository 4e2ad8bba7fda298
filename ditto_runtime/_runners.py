"""Workflow runners that treat Loops and Graphs as ours, and other workflows as a stock worker does."""

import dataclasses
from collections.abc import Sequence
from typing import Any

from pydantic import ValidationError
from temporalio.worker import WorkflowInstance, WorkflowInstanceDetails, WorkflowRunner
from temporalio.worker.workflow_sandbox import SandboxedWorkflowRunner

from ._graph import GraphCall
from ._task import Task

_PASSED_THROUGH = (
    *("ditto_runtime", "ditto_workflows", "ditto_activities", "ditto_dev"),
    *("pydantic", "pydantic_core", "annotated_types", "typing_extensions", "typing_inspection"),
    "httpx",  # Tools that share a module with their Graph commonly import it.
    "redis",  # Its finalizers import, and the garbage collector can run them on a workflow's thread.
)


def adapt_runner(runner: WorkflowRunner, passthrough: Sequence[str] = ()) -> WorkflowRunner:
    """Give a runner that does what this one does, for our workflows too. It may be adapted again."""
    if isinstance(runner, _Wrapper):
        runner = runner.inner
    if type(runner) is SandboxedWorkflowRunner:
        runner = _Sandbox(runner.restrictions, runner.runner_class)
    if isinstance(runner, SandboxedWorkflowRunner):
        restrictions = runner.restrictions.with_passthrough_modules(*_PASSED_THROUGH, *passthrough)
        runner = dataclasses.replace(runner, restrictions=restrictions)
    return runner if isinstance(runner, _Sandbox) else _Wrapper(runner)


class _Sandbox(SandboxedWorkflowRunner):
    """Runs the bundled workflows directly. Their modules are passed through, so a sandbox would only cost time.

    It is a subclass, since other plugins look for one to add their own modules to.
    """

    def prepare_workflow(self, defn: Any) -> None:
        if not _is_bundled(defn.cls):
            super().prepare_workflow(defn)

    def create_instance(self, det: WorkflowInstanceDetails) -> WorkflowInstance:
        det = _failing_on_bad_input(det)
        if _is_bundled(det.defn.cls):
            return self.runner_class().create_instance(det)
        return super().create_instance(det)


@dataclasses.dataclass(frozen=True)
class _Wrapper(WorkflowRunner):
    """Stands in front of any other runner."""

    inner: WorkflowRunner

    def prepare_workflow(self, defn: Any) -> None:
        self.inner.prepare_workflow(defn)

    def create_instance(self, det: WorkflowInstanceDetails) -> WorkflowInstance:
        return self.inner.create_instance(_failing_on_bad_input(det))

    def set_worker_level_failure_exception_types(self, types: Sequence[type[BaseException]]) -> None:
        self.inner.set_worker_level_failure_exception_types(types)


def _failing_on_bad_input(details: WorkflowInstanceDetails) -> WorkflowInstanceDetails:
    """Make `ValidationError` fail a Loop or a Graph. Input is parsed before any interceptor could catch it."""
    argument = next(iter(details.defn.arg_types or ()), None)
    if not (isinstance(argument, type) and issubclass(argument, Task | GraphCall)):
        return details
    failing = [*details.worker_level_failure_exception_types, ValidationError]
    return dataclasses.replace(details, worker_level_failure_exception_types=failing)


def _is_bundled(workflow: type) -> bool:
    return workflow.__module__.startswith(("ditto_workflows.", "ditto_runtime."))
