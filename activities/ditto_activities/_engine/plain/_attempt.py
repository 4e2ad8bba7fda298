"""An attempt at an activity whose retry policy and heartbeat details are its author's, and not the engine's."""

from collections.abc import Callable

from temporalio import activity
from temporalio.api.enums.v1 import PendingActivityState

from ditto_runtime import NodePolicy
from ditto_runtime._internal import RetryState

from .._attempts import Attempt, attempt_ended
from .._retries import OUTAGE_SECONDS, Limits
from .._settings import Settings
from ._runs import Runs


class PlainAttempt(Attempt):
    def __init__(self, settings: Settings, runs: Runs, heartbeat: Callable[..., None]) -> None:
        self.info, self.state, self.runs = activity.info(), RetryState(), runs
        outage = OUTAGE_SECONDS if settings.outage_seconds is None else settings.outage_seconds
        self.limits = Limits(NodePolicy(), outage, hand_on_seconds=0, attempts=1, first_delay=1)
        self._heartbeat = heartbeat

    def may_retry(self, attempts: int) -> bool:
        most = self.info.retry_policy.maximum_attempts if self.info.retry_policy else 0
        return not most or self.info.attempt < most

    def require_activity(self) -> None:
        """Its author's workflow knows nothing of handing on."""

    async def confirm(self) -> None:
        """Ask without a heartbeat, which would replace the activity's own details."""
        if self.info.is_local:
            return
        ours = (await self.runs.pending(self.info)).get(self.info.activity_id)
        is_cancelled = ours and ours.state == PendingActivityState.PENDING_ACTIVITY_STATE_CANCEL_REQUESTED
        if ours is None or ours.attempt != self.info.attempt or is_cancelled:
            raise attempt_ended()

    def keep_waiting(self) -> None:
        """While it waits for a receipt its function sends no heartbeats, and a thread cannot be interrupted."""
        if activity.is_cancelled():
            raise attempt_ended()
        if self.info.heartbeat_timeout:
            self._heartbeat(*self.info.heartbeat_details)

    def _beat(self) -> None:
        """The engine's state stays out of the heartbeats."""
