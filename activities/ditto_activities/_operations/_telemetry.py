"""Sets up Temporal's own logging, metrics and tracing. Nothing listens or is sent unless it was configured."""

import logging
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from temporalio import activity, client, runtime, workflow

from ditto_runtime import DittoError

from .._settings import Settings
from ._logs import LogFormatter


def observe_process(*, level: str, as_json: bool, metrics: str | None) -> None:
    """Send every log to stderr, and serve metrics at `HOST:PORT`. Call it once, before connecting."""
    handler = logging.StreamHandler()
    handler.setFormatter(LogFormatter(as_json=as_json))
    logging.basicConfig(level=level, handlers=[handler], force=True)
    for name in ("httpx", "httpcore"):  # They log each URL, which may hold a key.
        logging.getLogger(name).setLevel(max(logging.WARNING, logging.root.level))
    activity.logger.activity_info_on_message = workflow.logger.workflow_info_on_message = False
    telemetry = runtime.TelemetryConfig(
        logging=runtime.LoggingConfig(
            filter=runtime.TelemetryFilter(
                core_level="INFO" if level == "DEBUG" else "WARN", other_level="ERROR"
            ),
            forwarding=runtime.LogForwardingConfig(
                logging.getLogger("temporalio.core"), append_target_to_name=False
            ),
        ),
        metrics=runtime.PrometheusConfig(metrics, counters_total_suffix=True) if metrics else None,
    )
    try:
        runtime.Runtime.set_default(runtime.Runtime(telemetry=telemetry), error_if_already_set=False)
    except (ValueError, RuntimeError) as error:
        raise DittoError(
            "INVALID_SETTINGS",
            f"Metrics cannot be served at {metrics}: {error}. Give a free IP:PORT, such as 127.0.0.1:9464.",
        ) from None


@contextmanager
def tracing(notice: Callable[[str], None]) -> Iterator[list[client.Interceptor]]:
    """Give the interceptors that export spans to the configured OTLP endpoint, if any. Leaving flushes them."""
    variables = {name: value for name, value in Settings.environment().items() if name.startswith("OTEL_")}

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
