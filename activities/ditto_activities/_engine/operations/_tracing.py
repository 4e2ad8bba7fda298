"""Sets up Temporal's own tracing. Nothing is sent unless it was configured."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from temporalio import client

from ditto_runtime import DittoError

from .._extras import load_extra
from .._settings import environment


@contextmanager
def tracing(notice: Callable[[str], None]) -> Iterator[list[client.Interceptor]]:
    """Give the interceptors that export spans to the configured OTLP endpoint, if any. Leaving flushes them."""
    variables = {name: value for name, value in environment().items() if name.startswith("OTEL_")}

    def otlp(name: str) -> str | None:
        prefix = "OTEL_EXPORTER_OTLP"
        return variables.get(f"{prefix}_TRACES_{name}") or variables.get(f"{prefix}_{name}")

    if not otlp("ENDPOINT") or variables.get("OTEL_TRACES_EXPORTER") == "none":
        yield []
        return
    try:
        exporter = load_extra("._otlp", __package__, extra="otel", needed_by="Tracing")
        problem = None if otlp("PROTOCOL") in (None, "http/protobuf") else "set the protocol to http/protobuf"
    except DittoError:
        problem = "pip install 'ditto-runtime[otel]'"
    # Not an error: platforms set these variables for every process, and work matters more than its trace.
    if problem:
        notice(f"An OTLP endpoint is set, but no traces are sent. To send them, {problem}.")
        yield []
        return
    os.environ.update(variables)  # OpenTelemetry does not read .env.
    with exporter.exporting() as interceptor:
        yield [interceptor]
