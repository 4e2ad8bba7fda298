"""The plugin for clients, workflow workers and replay. It opens no store."""

import asyncio
import dataclasses
from collections.abc import Sequence
from datetime import timedelta
from typing import Any

from pydantic import ValidationError
from temporalio import exceptions, worker, workflow
from temporalio.contrib.pydantic import PydanticPayloadConverter
from temporalio.converter import DataConverter, DefaultPayloadConverter
from temporalio.plugin import SimplePlugin
from temporalio.worker.workflow_sandbox import SandboxedWorkflowRunner

from ._components import Components, workflow_type
from ._errors import DittoError
from ._execution import as_fault
from ._loop import Halt, Run
from ._nodes import within_limit
from ._revisions import WorkerTooOld
from ._task import Stopped, Task, task_type

_PASSED_THROUGH = (
    *("ditto_runtime", "ditto_workflows", "ditto_activities", "ditto_dev"),
    *("pydantic", "pydantic_core", "annotated_types", "typing_extensions", "typing_inspection"),
    "httpx",  # Tools that share a module with their Graph commonly import it.
    "redis",  # Its finalizers import, and the garbage collector can run them on a workflow's thread.
)

SHUTDOWN_GRACE = timedelta(seconds=30)
"""A worker that has this very object was given no drain time, and lets started effects outlast it."""
# Worker options that decide how soon a dead worker's tasks move on: (Temporal's default, ours).
_RECOVERY = {
    "sticky_queue_schedule_to_start_timeout": (timedelta(seconds=10), timedelta(seconds=1)),
    "max_heartbeat_throttle_interval": (timedelta(seconds=60), timedelta(seconds=1)),
    "graceful_shutdown_timeout": (timedelta(), SHUTDOWN_GRACE),
}


class DittoPlugin(SimplePlugin):
    """Give it to `Client.connect` or a `Replayer`. Workers take it from their client.

    `components` are Loops' workflow classes, Graphs, or modules that hold them. `passthrough` names more modules
    that the workflow sandbox need not import again. Your payload codec and worker options are kept.
    """

    def __init__(self, *components: object, passthrough: Sequence[str] = ()) -> None:
        found = Components().add(*components)

        def runner(existing: worker.WorkflowRunner | None) -> worker.WorkflowRunner:
            existing = existing or SandboxedWorkflowRunner()
            if type(existing) is SandboxedWorkflowRunner:
                existing = _Runner(existing.restrictions, existing.runner_class)
            if not isinstance(existing, SandboxedWorkflowRunner):
                return existing
            restrictions = existing.restrictions.with_passthrough_modules(*_PASSED_THROUGH, *passthrough)
            return dataclasses.replace(existing, restrictions=restrictions)

        super().__init__(
            "ditto.DittoPlugin",
            data_converter=_with_pydantic,
            workflows=lambda existing: _merged(existing, found),
            workflow_runner=runner,
            workflow_failure_exception_types=[ValidationError],
            interceptors=[_INTERCEPTOR],
        )

    def configure_worker(self, config: worker.WorkerConfig) -> worker.WorkerConfig:
        options: Any = super().configure_worker(config)
        for name, (default, ours) in _RECOVERY.items():
            if options.get(name, default) == default:
                options[name] = ours
        options["interceptors"] = list(dict.fromkeys(options["interceptors"]))
        configured: worker.WorkerConfig = options
        return configured


class _Runner(SandboxedWorkflowRunner):
    """Runs the bundled workflows directly. Their modules are passed through, so a sandbox would only cost time."""

    def prepare_workflow(self, defn: Any) -> None:
        if not _is_bundled(defn.cls):
            super().prepare_workflow(defn)

    def create_instance(self, det: worker.WorkflowInstanceDetails) -> worker.WorkflowInstance:
        if _is_bundled(det.defn.cls):
            return self.runner_class().create_instance(det)
        return super().create_instance(det)


def _is_bundled(workflow: type) -> bool:
    return workflow.__module__.startswith(("ditto_workflows.", "ditto_runtime."))


def _merged(existing: Sequence[type] | None, found: Components) -> list[type]:
    """Join the worker's own workflow classes, the Graphs beside them, and the plugin's."""
    named = [each for each in existing or () if workflow_type(each)]
    merged = Components().add(*named, *found.workflows.values()).workflows.values()
    return list(dict.fromkeys([*(existing or ()), *merged]))


def _with_pydantic(converter: DataConverter | None) -> DataConverter:
    converter = converter or DataConverter.default
    if converter.payload_converter_class is not DefaultPayloadConverter:
        return converter
    return dataclasses.replace(converter, payload_converter_class=PydanticPayloadConverter)


class _Endings(worker.WorkflowInboundInterceptor):
    """Ends a Loop as the engine decided, whatever its plan caught. Other workflows are left alone."""

    async def execute_workflow(self, input: worker.ExecuteWorkflowInput) -> Any:
        is_loop = len(input.args) == 1 and isinstance(input.args[0], Task)
        if len(input.args) != 1 and task_type(input.run_fn):
            raise DittoError(
                "INVALID_INPUT", 'A task starts with one JSON object: {"id": ..., "input": ...}.'
            )
        result = None
        try:
            result = await self.next.execute_workflow(input)
        except Halt:
            pass
        except WorkerTooOld:
            raise
        except Exception as error:
            run = Run.current()
            if run is None or run.ending is None:
                if isinstance(error, exceptions.FailureError) or not (run or is_loop):
                    raise
                raise as_fault(error, input.run_fn.__qualname__)  # noqa: B904 - as_fault keeps the cause
        return _ended(result)


def _ended(result: object) -> object:
    run = Run.current()
    if run is None:
        return result
    if workflow.cancellation_reason() is not None:
        raise asyncio.CancelledError
    if isinstance(run.ending, DittoError):
        raise run.ending
    return run.ending if isinstance(run.ending, Stopped) else within_limit(result, "The task's result")


class _Interceptor(worker.Interceptor):
    def workflow_interceptor_class(
        self, input: worker.WorkflowInterceptorClassInput
    ) -> type[worker.WorkflowInboundInterceptor]:
        return _Endings


_INTERCEPTOR = _Interceptor()
