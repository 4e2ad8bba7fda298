"""Whether a failed node is tried again, and when. That depends on whose fault it is.

The world's (a store, the provider or Temporal is down): wait, up to `outage_seconds` from the first failure.
This worker's (it lacks a tool, has other stores or is too old): let another try, up to `hand_on_seconds`.
Anything else that may pass: a few `attempts`. The request's: none.
"""

from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import Self

from ditto_runtime import DittoError, NodePolicy
from ditto_runtime._internal import SAMPLE, RetryState, Wait, lookup

from ._settings import Settings

OUTAGE_SECONDS = 900.0
HAND_ON_SECONDS = 60.0

_HAND_ON_DELAY = 0.25
_LONGEST_DELAY = 10.0


class NoOutage(DittoError):
    """Has the code of a store's outage, but comes from a bug, which no wait would mend."""


@dataclass(frozen=True)
class Limits:
    """The policy of one node on one worker."""

    policy: NodePolicy
    outage_seconds: float
    hand_on_seconds: float
    attempts: int
    first_delay: float

    @classmethod
    def of(cls, node: str, own: NodePolicy, settings: Settings) -> Self:
        """The node's own values come first, then those of each pattern that fits its type, in order."""
        fitting = [each for pattern, each in settings.policies.items() if fnmatchcase(node, pattern)]
        policy = own
        for other in fitting:
            policy = other.model_copy(update=policy.model_dump(exclude_none=True))
        outage = (policy.outage_seconds, settings.outage_seconds, OUTAGE_SECONDS)
        attempts, first_delay = (5, 1.0) if node == SAMPLE.name else (7, 0.25)
        return cls(
            policy,
            outage_seconds=next(seconds for seconds in outage if seconds is not None),
            hand_on_seconds=HAND_ON_SECONDS if settings.hand_on_seconds is None else settings.hand_on_seconds,
            attempts=policy.attempts or attempts,
            first_delay=first_delay,
        )


def handed_on_since(state: RetryState, now: float) -> float:
    """The clock starts anew once a worker has got further, whether its attempt then failed or vanished."""
    if state.wait is None or state.lost > 1 or lookup(state.wait.code).kind.retry != "hand_on":
        return now
    return state.wait.since


def after_failure(
    state: RetryState, error: DittoError, limits: Limits, now: float
) -> tuple[RetryState, float | None]:
    """Give the next attempt's state, and the seconds until it starts. None means that there is none."""
    asked = error.next_retry_delay.total_seconds() if error.next_retry_delay else None
    retry = lookup(error.code).kind.retry
    is_workers = retry == "hand_on"
    if error.non_retryable and not is_workers:
        return state, None
    if not is_workers and (retry != "wait" or isinstance(error, NoOutage)):
        delay = asked or _backoff(limits, state.failures)
        state = RetryState(failures=state.failures + 1, since=state.since)
        return state, delay if state.failures < limits.attempts else None
    since = handed_on_since(state, now) if is_workers else state.since.get(error.code, now)
    until = since + (limits.hand_on_seconds if is_workers else limits.outage_seconds)
    delay = _HAND_ON_DELAY if is_workers else asked or min(_backoff(limits, state.waits), until - now)
    state = RetryState(
        failures=state.failures,
        since=state.since if is_workers else state.since | {error.code: since},
        waits=state.waits if is_workers else state.waits + 1,
        wait=Wait(code=error.code, message=error.message[:1000], since=since, until=until),
    )
    # A provider that names a time is not down, so it gets its attempts however short the wait is.
    has_attempts = asked is not None and state.waits < limits.attempts
    # Whoever raises WRONG_WORKER has checked the time, and has another answer for when it is up.
    return state, delay if now < until or has_attempts or error.code == "WRONG_WORKER" else None


def _backoff(limits: Limits, count: int) -> float:
    return min(limits.first_delay * 2.0 ** min(count, 10), _LONGEST_DELAY)
