"""Tells logs and spans which tenant, task and node an activity works for."""

import logging
import sys
from contextvars import ContextVar
from typing import Any

from temporalio import worker
from temporalio.exceptions import ApplicationError, ApplicationErrorCategory

LABELS: ContextVar[dict[str, str] | None] = ContextVar("ditto_labels", default=None)

_log = logging.getLogger("ditto.nodes")


class Labelling(worker.Interceptor):
    """It must come after the tracing interceptor, whose span it adds to."""

    def intercept_activity(
        self, next: worker.ActivityInboundInterceptor
    ) -> worker.ActivityInboundInterceptor:
        return _Labelled(next)


class _Labelled(worker.ActivityInboundInterceptor):
    async def execute_activity(self, input: worker.ExecuteActivityInput) -> Any:
        match input.args:
            case [{"step": {"tenant": str(tenant), "task": str(task), "key": str(key), "node": str(node)}}]:
                labels = {"tenant": tenant, "task": task, "node": f"{key}/{node}".lstrip("/")}
                # Never reset: the activity has its own context, in which the SDK goes on to log its failure.
                LABELS.set(labels)
                if trace := sys.modules.get("opentelemetry.trace"):
                    trace.get_current_span().set_attributes({f"ditto.{k}": v for k, v in labels.items()})
        try:
            return await self.next.execute_activity(input)
        except ApplicationError as error:
            if error.category == ApplicationErrorCategory.BENIGN:  # The SDK logs the others.
                _log.info("%s: %s", error.type, error.message)
            raise
