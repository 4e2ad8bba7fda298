"""What Temporal knows of the attempt that is running."""

from datetime import UTC, datetime, timedelta

from temporalio import activity
from temporalio.client import AsyncActivityCancelledError
from temporalio.service import RPCError, RPCStatusCode

from ditto_runtime import DittoError

_RPC_TIMEOUT = timedelta(seconds=10)
_NEW_FOR = timedelta(seconds=0.5)
"""Far below the heartbeat timeout, which is the soonest that Temporal gives an attempt up."""


class Attempt:
    """The current activity's attempt."""

    @property
    def number(self) -> int:
        return activity.info().attempt

    def is_unwanted(self) -> bool:
        """Whether its workflow has cancelled it, so that no attempt follows."""
        details = activity.cancellation_details()
        return details is not None and details.cancel_requested

    def is_new(self) -> bool:
        """Whether Temporal began it a moment ago. A clock that differs from the server's errs towards no."""
        return abs(datetime.now(UTC) - activity.info().started_time) < _NEW_FOR

    async def confirm(self) -> None:
        """Raise unless Temporal still waits for this attempt.

        A worker that was frozen or cut off goes on with attempts that timed out long ago, and its own heartbeats
        tell it so only a second later.
        """
        info = activity.info()
        if info.is_local:
            return
        try:
            handle = activity.client().get_async_activity_handle(task_token=info.task_token)
            await handle.heartbeat(rpc_timeout=_RPC_TIMEOUT)
        except (AsyncActivityCancelledError, RPCError) as error:
            if isinstance(error, RPCError) and error.status != RPCStatusCode.NOT_FOUND:
                message = (
                    f"Temporal did not confirm the attempt ({error.status.name}), so it went no further."
                )
                raise DittoError("TEMPORAL_ERROR", message, retryable=True) from None
            raise DittoError(
                "ATTEMPT_ENDED",
                "This attempt was cancelled or timed out, so it went no further.",
                retryable=True,
            ) from None
