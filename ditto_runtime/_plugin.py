"""The plugin for clients, workflow workers and replay. It opens no store."""

import asyncio
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import timedelta
from typing import Any

from pydantic_core import to_jsonable_python
from temporalio import exceptions, worker, workflow
from temporalio.plugin import SimplePlugin
from temporalio.worker.workflow_sandbox import SandboxedWorkflowRunner

from ._admission import admit
from ._components import Components, workflow_type
from ._confinement import Confinement
from ._converter import holds_bytes, with_our_payloads
from ._errors import DittoError
from ._execution import SHUTDOWN_GRACE, as_fault
from ._nodes import within_limit
from ._renewal import Renewal
from ._revisions import WorkerTooOld
from ._run import Halt, Run
from ._runners import adapt_runner
from ._task import Stopped, Task, task_type

# Worker options that decide how soon a dead worker's tasks move on: (Temporal's default, ours).
_RECOVERY = {
    "sticky_queue_schedule_to_start_timeout": (timedelta(seconds=10), timedelta(seconds=1)),
    # Each heartbeat that reaches Temporal is billed, and is an activity's only way to hear of its cancellation.
    "max_heartbeat_throttle_interval": (timedelta(seconds=60), timedelta(seconds=4)),
    "graceful_shutdown_timeout": (timedelta(), SHUTDOWN_GRACE),
}


class DittoPlugin(SimplePlugin):
    """Give it to `Client.connect` or a `Replayer`. Workers take it from their client.

    `components` are Loops' workflow classes, Graphs, or modules that hold them. `passthrough` names more modules
    that the workflow sandbox need not import again. Your payload codec and worker options are kept.
    """

    def __init__(self, *components: object, passthrough: Sequence[str] = ()) -> None:
        found = Components().add(*components)
        super().__init__(
            "ditto.DittoPlugin",
            data_converter=with_our_payloads,
            workflows=lambda existing: _merged(existing, found),
            workflow_runner=lambda existing: adapt_runner(existing or SandboxedWorkflowRunner(), passthrough),
            interceptors=_INTERCEPTORS,
        )

    def configure_worker(self, config: worker.WorkerConfig) -> worker.WorkerConfig:
        options: Any = super().configure_worker(config)
        for name, (default, ours) in _RECOVERY.items():
            if options.get(name, default) == default:
                options[name] = ours
        configured: worker.WorkerConfig = _completed(options)
        return configured

    def configure_replayer(self, config: worker.ReplayerConfig) -> worker.ReplayerConfig:
        configured: worker.ReplayerConfig = _completed(super().configure_replayer(config))
        return configured


def _completed(options: Any) -> Any:
    return options | {
        # A Loop with `sandboxed=False` has another runner, which `SimplePlugin` does not reach.
        "unsandboxed_workflow_runner": adapt_runner(options["unsandboxed_workflow_runner"]),
        # A `WorkerPlugin` holds a `DittoPlugin` too, and each interceptor must run once.
        "interceptors": list(dict.fromkeys(options["interceptors"])),
    }


def _merged(existing: Sequence[type] | None, found: Components) -> list[type]:
    """Join the worker's own workflow classes, the Graphs beside them, and the plugin's."""
    named = [each for each in existing or () if workflow_type(each)]
    merged = Components().add(*named, *found.workflows.values()).workflows.values()
    return [*(each for each in existing or () if each not in named), *merged]


class _Endings(worker.WorkflowInboundInterceptor):
    """Admits a Loop, and ends it as the engine decided, whatever its plan caught. Other workflows are left alone."""

    def init(self, outbound: worker.WorkflowOutboundInterceptor) -> None:
        super().init(Renewal(outbound))

    async def execute_workflow(self, input: worker.ExecuteWorkflowInput) -> Any:
        try:
            result = await self._execute(input)
        except (exceptions.FailureError, asyncio.CancelledError, workflow.ContinueAsNewError) as error:
            has_failed = isinstance(error, exceptions.FailureError) and not exceptions.is_cancelled_exception(
                error
            )
            _show_end(DittoError.of(error).code if has_failed else "")
            raise
        _show_end("STOPPED" if isinstance(result, Stopped) else "")
        return result

    async def _execute(self, input: worker.ExecuteWorkflowInput) -> Any:
        is_loop = len(input.args) == 1 and isinstance(input.args[0], Task)
        if len(input.args) != 1 and task_type(input.run_fn):
            raise DittoError(
                "INVALID_INPUT", 'A task starts with one JSON object: {"id": ..., "input": ...}.'
            )
        if is_loop:
            await admit(input.args[0])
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


def _show_end(error_code: str) -> None:
    if run := Run.current():
        run.attributes.end(error_code)


def _ended(result: object) -> object:
    run = Run.current()
    if run is None:
        return result
    if workflow.cancellation_reason() is not None:
        raise asyncio.CancelledError
    if isinstance(run.ending, DittoError):
        raise run.ending
    if isinstance(run.ending, Stopped):
        return run.ending
    within_limit(result, "The task's result")
    # Clients parse a task's result with pydantic, which wants bytes as text.
    return to_jsonable_python(result) if holds_bytes(result) else result


@dataclass(frozen=True)
class _Interceptor(worker.Interceptor):
    inbound: type[worker.WorkflowInboundInterceptor]

    def workflow_interceptor_class(
        self, input: worker.WorkflowInterceptorClassInput
    ) -> type[worker.WorkflowInboundInterceptor]:
        return self.inbound


_INTERCEPTORS = (_Interceptor(_Endings), _Interceptor(Confinement))
