"""Sets up Temporal's own tracing. Nothing is sent unless it was configured."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from temporalio import client

from .._settings import environment


@contextmanager
def tracing(notice: Callable[[str], None]) -> Iterator[list[client.Interceptor]]:
    """Give the interceptors that export spans to the configured OTLP endpoint, if any. Leaving flushes them."""
    variables = {name: value for name, value in environment().items() if name.startswith("OTEL_")}

    def otlp(name: str) -> str | None:
        return variables.get(f"OTEL_EXPORTER_OTLP_TRACES_{name}") or variables.get(
            f"OTEL_EXPORTER_OTLP_{name}"
        )

    if not otlp("ENDPOINT") or variables.get("OTEL_TRACES_EXPORTER") == "none":
        yield []
        return
    try:
        from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
        from opentelemetry.sdk.resources import Resource
        from opentelemetry.sdk.trace import TracerProvider
        from opentelemetry.sdk.trace.export import BatchSpanProcessor
        from temporalio.contrib.opentelemetry import TracingInterceptor

        problem = None if otlp("PROTOCOL") in (None, "http/protobuf") else "set the protocol to http/protobuf"
    except ImportError:
        problem = "pip install 'ditto-runtime[otel]'"
    # Not an error: platforms set these variables for every process, and work matters more than its trace.
    if problem:
        notice(f"An OTLP endpoint is set, but no traces are sent. To send them, {problem}.")
        yield []
        return
    os.environ.update(variables)  # OpenTelemetry does not read .env.
    named = "OTEL_SERVICE_NAME" in variables or "service.name=" in variables.get(
        "OTEL_RESOURCE_ATTRIBUTES", ""
    )
    provider = TracerProvider(resource=Resource.create({} if named else {"service.name": "ditto-runtime"}))
    provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter()))
    try:
        yield [TracingInterceptor(provider.get_tracer("ditto-runtime"), always_create_workflow_spans=True)]
    finally:
        provider.shutdown()
