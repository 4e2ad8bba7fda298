"""One call of an `@effect` function, in the shape of a tool."""

import asyncio
import contextvars
import queue
from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import dataclass
from typing import Any

from temporalio import activity
from temporalio.converter import DataConverter
from temporalio.exceptions import ApplicationError

from ditto_runtime import Absent, Applied, DittoError, Tool, ToolContext, ToolError, ToolOutput, ToolSchema
from ditto_runtime._internal import THREADS, invoke

from ..effects._running import ToolCrash, says_nothing_changed
from ..stores._receipt import Settled
from ._decorator import KEY, Declaration
from ._results import decode_result, encode_result


class CallersThread:
    """Runs a blocking function in the thread that called it, while the protocol runs on the worker's loop."""

    def __init__(self) -> None:
        self._jobs: queue.SimpleQueue[Callable[[], None] | None] = queue.SimpleQueue()

    def serve_until(self, end: Future[Any]) -> Any:
        end.add_done_callback(lambda _: self._jobs.put(None))
        while job := self._jobs.get():
            job()
        return end.result()

    async def invoke(self, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        context, outcome = contextvars.copy_context(), Future[Any]()
        outcome.set_running_or_notify_cancel()
        THREADS.get([]).append(outcome)

        def job() -> None:
            try:
                outcome.set_result(context.run(function, *args, **kwargs))
            except BaseException as error:  # A future cannot carry StopIteration.
                plain = isinstance(error, Exception) and not isinstance(error, StopIteration)
                outcome.set_exception(error if plain else RuntimeError(repr(error)))

        self._jobs.put(job)
        return await asyncio.wrap_future(outcome)


@dataclass
class FunctionCall(Tool):
    """Of an exception, a receipt is told only the type: history's codec may protect the rest, and a note is plain."""

    declared: Declaration
    args: tuple[Any, ...]
    kwargs: dict[str, Any]
    converter: DataConverter
    thread: CallersThread | None = None
    raised: Exception | None = None
    """What the function or its reconciler last raised."""
    _kept: tuple[ToolOutput, object] | None = None

    def __post_init__(self) -> None:
        info = activity.info()
        limit = info.start_to_close_timeout or info.schedule_to_close_timeout
        self.name, self.effect = self.declared.name, self.declared.kind
        self.timeout = self.declared.timeout or max(Tool.timeout, limit.total_seconds() if limit else 0)

    def schema(self) -> ToolSchema:
        return ToolSchema(tool=self.name, description=self.name, input_schema={})

    async def call(self, input: Any, context: ToolContext) -> Any:
        KEY.set(context.idempotency_key)
        try:
            return await (self.thread.invoke if self.thread else invoke)(
                self.declared.function, *self.args, **self.kwargs
            )
        except Exception as error:
            self.raised, said = error, f"It raised {type(error).__name__}."
            if self._is_refusal(error):
                raise ToolError(said) from None
            if _ends_retries(error):
                raise DittoError("OUTCOME_UNKNOWN", said) from None
            raise ToolCrash(said) from None

    async def reconcile(self, input: Any, context: ToolContext) -> Applied | Absent | None:
        assert self.declared.reconciler is not None
        KEY.set(context.idempotency_key)
        try:
            found: Applied | Absent | None = await invoke(self.declared.reconciler, *self.args, **self.kwargs)
        except Exception as error:
            self.raised = error
            raise ToolCrash(f"Its reconciler raised {type(error).__name__}.") from None
        return found

    async def keep(self, returned: object, _: object) -> Settled:
        if isinstance(returned, ToolError):
            return Settled(output=ToolOutput.error(returned.message), code=returned.code)
        settled = await encode_result(self.converter, returned)
        self._kept = settled.output, returned
        return settled

    async def result(self, settled: Settled, key: str) -> Any:
        """Return or raise what the function did, in this attempt or in the one that the receipt tells of."""
        if settled.code is None:
            if self._kept is not None and self._kept[0] == settled.output:
                return self._kept[1]
            return await decode_result(self.converter, settled, self.declared.returns, key)
        if isinstance(self.raised, ToolError):
            raise DittoError(self.raised.code, self.raised.message) from self.raised
        raise self.raised or DittoError(settled.code, f"Receipt {key}: {settled.output.text_content()}")

    def _is_refusal(self, error: Exception) -> bool:
        if isinstance(error, self.declared.refusals) or says_nothing_changed(error):
            return True
        # The engine's own errors, such as that of an effect inside this one, say nothing about this call.
        if not isinstance(error, ApplicationError) or isinstance(error, DittoError):
            return False
        return error.non_retryable and error.type != "OUTCOME_UNKNOWN"


def _ends_retries(error: Exception) -> bool:
    policy = activity.info().retry_policy
    kind = error.type if isinstance(error, ApplicationError) else type(error).__name__
    is_listed = policy is not None and kind in (policy.non_retryable_error_types or ())
    return is_listed or (isinstance(error, ApplicationError) and error.non_retryable)
