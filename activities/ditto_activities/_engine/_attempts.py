"""One attempt at a node: its heartbeats, what earlier attempts have left it, and what a cancellation means."""

import asyncio
import time
from collections.abc import Coroutine, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from datetime import timedelta
from typing import Any, TypeVar

from temporalio import activity
from temporalio.client import AsyncActivityCancelledError
from temporalio.service import RPCError, RPCStatusCode

from ditto_runtime import DittoError
from ditto_runtime._internal import RetryState, Wait, Wanted

from ._retries import Limits, after_failure, handed_on_since

T = TypeVar("T")

_HEARTBEAT_SECONDS = 1
"""The SDK sends only the latest of these every few seconds, from a thread of its own. So one is ready to be sent even
if the event loop is blocked when it is due."""
_WAIT_SHOWN_SECONDS = 15
"""An attempt that has run this long without failing is taken to have got past what the last one waited for."""
_RPC_TIMEOUT = timedelta(seconds=10)
_NEW_FOR_SECONDS = 0.5
"""Far below the heartbeat timeout, which is the soonest that Temporal gives an attempt up."""
_LOCAL_NEW_FOR_SECONDS = 2
"""How late after a cancellation or a termination a local activity may still call a tool."""
_MAX_LOST = 10

_current: ContextVar["Attempt"] = ContextVar("ditto_attempt")


def attempt_ended() -> DittoError:
    return DittoError(
        "ATTEMPT_ENDED", "This attempt was cancelled or timed out, so it went no further.", retryable=True
    )


@contextmanager
def _asking_temporal() -> Iterator[None]:
    try:
        yield
    except (AsyncActivityCancelledError, RPCError) as error:
        if isinstance(error, RPCError) and error.status != RPCStatusCode.NOT_FOUND:
            message = f"Temporal did not confirm the attempt ({error.status.name}), so it went no further."
            raise DittoError("TEMPORAL_ERROR", message, retryable=True) from None
        raise attempt_ended() from None


class NeedsActivity(Exception):
    """A local activity has met what only an ordinary one can do safely. It has sent nothing."""


class Attempt:
    """Its `state` reaches the next attempt, and `dittoctl status`, as the details of its heartbeats."""

    _wanted: Wanted | None = None

    def __init__(self, limits: Limits, argument: dict[str, Any]) -> None:
        self.info, self.limits = activity.info(), limits
        if wanted := argument.get("wanted"):
            self._wanted = Wanted.model_validate(wanted)
        self.state = RetryState.of(self.info.heartbeat_details or [argument.get("state") or {}])
        self._waited_at = time.monotonic()

    @staticmethod
    def current() -> "Attempt":
        return _current.get()

    @contextmanager
    def running(self) -> Iterator[None]:
        """Show that the worker lives, which is also how an activity hears of cancellation."""
        timer: asyncio.TimerHandle

        def beat() -> None:
            nonlocal timer
            if time.monotonic() - self._waited_at > _WAIT_SHOWN_SECONDS:
                self.state = self.state.model_copy(update={"wait": None})
            self._beat()
            timer = loop.call_later(_HEARTBEAT_SECONDS, beat)

        _current.set(self)
        if self.info.attempt > 1:
            if self.state.lost >= _MAX_LOST:
                raise DittoError(
                    "TIMEOUT",
                    f"{_MAX_LOST} attempts in a row ended with their workers. Look for a crash in the workers' "
                    "logs, then run the task again.",
                )
            self.state = self.state.model_copy(update={"lost": self.state.lost + 1})
            self._beat()
        loop = asyncio.get_running_loop()
        timer = loop.call_later(_HEARTBEAT_SECONDS, beat)
        try:
            yield
        finally:
            timer.cancel()

    def fail(self, error: DittoError) -> float | None:
        """Record a failure. Give the seconds until the next attempt, or None if this was the last."""
        self.state, delay = after_failure(self.state, error, self.limits, time.time())
        self._waited_at = time.monotonic()
        self._beat()
        return delay

    def hand_on(self, reason: str) -> None:
        """Let another worker try, while there is time. Once there is none, this returns, and this one's word stands."""
        now = time.time()
        if now < handed_on_since(self.state, now) + self.limits.hand_on_seconds:
            raise DittoError("WRONG_WORKER", reason)

    def may_retry(self, attempts: int) -> bool:
        """Whether a tool that is to be tried `attempts` times gets another. Waits and crashes spend none."""
        return self.state.failures + 1 < (self.limits.policy.attempts or attempts)

    def timeout(self, seconds: float) -> float:
        return min(seconds, self.limits.policy.timeout_seconds or seconds)

    @property
    def wait(self) -> Wait | None:
        """What the last attempt was kept waiting by."""
        return self.state.wait

    def is_unwanted(self) -> bool:
        """Whether its workflow has cancelled it, so that no attempt follows.

        A local activity is also cancelled when its workflow leaves the worker's cache, and then runs again.
        """
        details = activity.cancellation_details()
        return details is not None and details.cancel_requested and not self.info.is_local

    def is_new(self) -> bool:
        """Whether Temporal began it a moment ago. A clock that differs from the server's errs towards no."""
        if self.info.is_local:
            return self._wanted is not None and abs(time.time() - self._wanted.at) < _LOCAL_NEW_FOR_SECONDS
        return abs(time.time() - self.info.started_time.timestamp()) < _NEW_FOR_SECONDS

    def require_activity(self) -> None:
        """Have a local activity scheduled again as an ordinary one, which can wait and can ask Temporal."""
        if self.info.is_local:
            raise NeedsActivity

    async def require_wanted(self) -> None:
        """Raise if the Loop has ended or been cancelled since the word on which this call was scheduled."""
        wanted = self._wanted
        if self.info.is_local:
            if not self.is_new():
                raise NeedsActivity
        elif wanted is not None and abs(time.time() - wanted.at) >= _NEW_FOR_SECONDS:
            with _asking_temporal():
                run = activity.client().get_workflow_handle(wanted.workflow_id, run_id=wanted.run_id)
                found = await run.describe(rpc_timeout=_RPC_TIMEOUT)
            if found.close_time or found.raw_description.workflow_extended_info.cancel_requested:
                raise DittoError("NOT_SENT", "The task's run has ended or been cancelled.")

    async def confirm(self) -> None:
        """Raise unless Temporal still waits for this attempt.

        A worker that was frozen or cut off goes on with attempts that timed out long ago, and its own heartbeats
        tell it so only some seconds later.
        """
        self.require_activity()
        handle = activity.client().get_async_activity_handle(task_token=self.info.task_token)
        with _asking_temporal():
            await handle.heartbeat(*self._details(), rpc_timeout=_RPC_TIMEOUT)

    async def finish(self, work: Coroutine[Any, Any, T], drain_seconds: float | None) -> T:
        """Await work that must not be wasted, even after Temporal has given this attempt up.

        Only its workflow cancels it, or a worker that has been stopping for `drain_seconds`.
        """

        async def stop_after_drain(seconds: float) -> None:
            await activity.wait_for_worker_shutdown()
            await asyncio.sleep(seconds)
            task.cancel()

        task, stopper = asyncio.create_task(work), None
        try:
            while not task.done():
                try:
                    await asyncio.wait([task])
                except asyncio.CancelledError:
                    why = activity.cancellation_details()
                    if (
                        why is None
                        or self.is_unwanted()
                        or (why.worker_shutdown and drain_seconds is not None)
                    ):
                        task.cancel()
                    elif drain_seconds is not None:  # Temporal cancels an attempt only once.
                        stopper = stopper or asyncio.create_task(stop_after_drain(drain_seconds))
        finally:
            if stopper is not None:
                stopper.cancel()
        return task.result()

    def _beat(self) -> None:
        if not self.info.is_local:
            activity.heartbeat(*self._details())

    def _details(self) -> list[dict[str, Any]]:
        return [state] if (state := self.state.model_dump(mode="json", exclude_defaults=True)) else []
