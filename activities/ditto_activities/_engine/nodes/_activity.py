"""What every node's activity does around its handler."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from typing import Any

from pydantic import ValidationError
from temporalio import activity
from temporalio.exceptions import ApplicationErrorCategory

from ditto_runtime import DittoError
from ditto_runtime._internal import (
    HAND_ON,
    LOCAL_RESULT_BYTES,
    REVISION,
    SAMPLE,
    Node,
    Step,
    ToolRequest,
    WorkerTooOld,
    disk_full,
    payload_size,
)

from .._attempts import Attempt, NeedsActivity
from .._redaction import describe
from .._retries import Limits
from .._services import Services
from .._settings import Settings
from ..effects._gating import MustAsk
from ..forks._overlay import confined
from . import HANDLERS
from ._changes import Handler

_STORE_SECONDS = 100
_DRAIN_SECONDS = 30

_log = logging.getLogger("ditto.nodes")

OpenServices = Callable[[], Awaitable[Services]]


def define_activities(settings: Settings, open_services: OpenServices) -> list[Callable[..., Any]]:
    names = dict.fromkeys(node.name for node, _ in HANDLERS)
    return [_define(name, settings, open_services) for name in names]


def _define(name: str, settings: Settings, open_services: OpenServices) -> Callable[..., Any]:
    operations = {node.operation: (node, handler) for node, handler in HANDLERS if node.name == name}

    async def serve(step: Step, request: dict[str, Any], attempt: Attempt) -> Any:
        if step.revision > REVISION:
            raise DittoError("WORKER_TOO_OLD", str(WorkerTooOld(step.revision)))
        services = await open_services()
        if step.store and step.store != services.stores.id:
            raise services.stores._wrong_store(step.task, step.store)
        node, handler = operations[request.get("operation")]
        work = _handle(await confined(services, step), step, node, handler, request, attempt)
        # A reply is paid for, so it is awaited and saved even if the attempt is given up.
        if name == SAMPLE.name:
            work = attempt.finish(work, services.drain_seconds or _DRAIN_SECONDS)
        try:
            return node.result.dump_python(await work, mode="json", exclude_defaults=True)
        except MustAsk as ask:
            return {"approval": ask.approval.model_dump(mode="json", exclude_defaults=True)}

    @activity.defn(name=name)
    async def run(argument: dict[str, Any]) -> Any:
        step = Step.model_validate(argument["step"], extra="ignore")
        attempt = Attempt(Limits.of(name, step.policy, settings), argument)
        try:
            with attempt.running():
                result = await serve(step, argument["request"], attempt)
            size = payload_size(result, f"The result of {step.path}")
        except NeedsActivity:
            raise _hand_on(
                attempt, DittoError("WRONG_WORKER", "The call needs an ordinary activity.")
            ) from None
        except Exception as error:
            # A cause would be copied into history, and may hold secrets.
            raise _next(attempt, _as_fault(name, error)) from None
        if attempt.info.is_local and step.revision >= 2 and size > LOCAL_RESULT_BYTES:
            raise _hand_on(attempt, DittoError("PAYLOAD_TOO_LARGE", "The result needs an ordinary activity."))
        return result

    return run


async def _handle(
    services: Services, step: Step, node: Node[Any, Any], handler: Handler, fields: Any, attempt: Attempt
) -> Any:
    request = node.request.model_validate(fields, extra="ignore")
    if isinstance(request, ToolRequest):  # It bounds the tool alone, since a result must still be stored.
        return await handler(services, step, request)
    seconds = attempt.limits.policy.timeout_seconds or (_STORE_SECONDS if node.local else None)
    try:
        if node.name == SAMPLE.name:
            async with services.stores._leases.holding(step, wait=attempt.info.attempt > 1):
                return await asyncio.wait_for(handler(services, step, request), seconds)
        async with asyncio.timeout(seconds):
            return await handler(services, step, request)
    except TimeoutError:
        if seconds is None:
            raise
        raise DittoError(
            "TIMEOUT", f"{step.path} took more than {seconds:g} seconds.", retryable=True
        ) from None


def _as_fault(name: str, error: Exception) -> DittoError:
    if isinstance(error, DittoError | ValidationError):
        return DittoError.of(error)
    if full := disk_full(error):
        return full
    _log.exception("%s failed", name)
    return DittoError("EXECUTION_FAILED", f"{name} failed: {describe(error)}", retryable=True)


def _next(attempt: Attempt, error: DittoError) -> DittoError:
    """Give the error that tells Temporal whether to try again, and when."""
    earlier = attempt.wait
    if (delay := attempt.fail(error)) is None:
        return _quiet(DittoError(error.code, error.message))
    if attempt.info.is_local:
        return _hand_on(attempt, error)
    retry = DittoError(error.code, error.message, retryable=True, retry_after=delay)
    if attempt.wait is None:
        return retry
    if earlier is None or earlier.code != error.code:
        _log.warning("Waiting out %s: %s", error.code, error.message)
    return _quiet(retry)


def _hand_on(attempt: Attempt, error: DittoError) -> DittoError:
    return _quiet(
        error._with_details(**{HAND_ON: attempt.state.model_dump(mode="json", exclude_defaults=True)})
    )


def _quiet(error: DittoError) -> DittoError:
    """The worker logs no traceback for what the workflow will handle or report."""
    error._category = ApplicationErrorCategory.BENIGN
    return error
