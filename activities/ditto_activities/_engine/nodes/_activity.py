"""What every node's activity does around its handler."""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from typing import Any

from pydantic import ValidationError
from temporalio import activity
from temporalio.exceptions import ApplicationErrorCategory

from ditto_runtime import DittoError
from ditto_runtime._nodes import TASK_CLAIM, Step, within_limit

from .._redaction import describe
from .._services import Services
from . import HANDLERS

_HEARTBEAT_SECONDS = 1

_log = logging.getLogger("ditto.nodes")


def define_activities(open_services: Callable[[], Awaitable[Services]]) -> list[Callable[..., Any]]:
    return [_define(name, open_services) for name in dict.fromkeys(node.name for node, _ in HANDLERS)]


def _define(name: str, open_services: Callable[[], Awaitable[Services]]) -> Callable[..., Any]:
    operations = {node.operation: (node, handler) for node, handler in HANDLERS if node.name == name}

    @activity.defn(name=name)
    async def run(argument: dict[str, Any]) -> Any:
        try:
            node, handler = operations[argument["request"].get("operation")]
            with _heartbeats():
                step, services = Step.model_validate(argument["step"]), await open_services()
                if node is not TASK_CLAIM and step.store != services.stores.id:
                    raise _wrong_store(step, services)
                result = await handler(services, step, node.request.model_validate(argument["request"]))
            plain = node.result.dump_python(result, mode="json", exclude_defaults=True)
            return within_limit(plain, f"The result of {step.path}")
        except DittoError as error:
            raise _quiet(error) from None  # A cause would be copied into history, and may hold secrets.
        except ValidationError as error:
            raise _quiet(DittoError.of(error)) from None
        except Exception as error:
            _log.exception("%s failed", name)
            raise DittoError(
                "EXECUTION_FAILED", f"{name} failed: {describe(error)}", retryable=True
            ) from None

    return run


def _quiet(error: DittoError) -> DittoError:
    """A final error is the workflow's to handle or report, so the worker logs no traceback for it."""
    if error.non_retryable:
        error._category = ApplicationErrorCategory.BENIGN
    return error


def _wrong_store(step: Step, services: Services) -> DittoError:
    return DittoError(
        "WRONG_STORE",
        f"Task {step.task} began on stores {step.store}, but this worker has {services.stores.id}. Give every worker "
        "on the task queue the same DITTO_DATABASE_URL and DITTO_ARTIFACTS_URL, or the same DITTO_HOME.",
    )


@contextmanager
def _heartbeats() -> Iterator[None]:
    """Show that the worker lives, which is also how an activity hears of cancellation."""
    timer: asyncio.TimerHandle

    def beat() -> None:
        nonlocal timer
        activity.heartbeat()
        timer = loop.call_later(_HEARTBEAT_SECONDS, beat)

    if activity.info().is_local:
        yield
        return
    loop = asyncio.get_running_loop()
    timer = loop.call_later(_HEARTBEAT_SECONDS, beat)
    try:
        yield
    finally:
        timer.cancel()
