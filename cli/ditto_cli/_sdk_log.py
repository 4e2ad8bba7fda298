"""The log of the Temporal SDK's core."""

import functools
from contextlib import suppress

from temporalio.runtime import Runtime, TelemetryConfig

from ._output import debugging


@functools.cache
def silence_temporal() -> None:
    """Keep the log of the SDK's core, which bypasses `logging`, off the terminal. A runtime set earlier wins."""
    if not debugging():
        with suppress(RuntimeError):
            Runtime.set_default(Runtime(telemetry=TelemetryConfig(logging=None)))
