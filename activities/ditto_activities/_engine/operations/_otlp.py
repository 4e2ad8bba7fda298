"""Exports Temporal's spans. It needs the `otel` extra."""

import os
from collections.abc import Iterator
from contextlib import contextmanager

from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor
from temporalio.contrib.opentelemetry import TracingInterceptor


@contextmanager
def exporting() -> Iterator[TracingInterceptor]:
    named = "OTEL_SERVICE_NAME" in os.environ or "service.name=" in os.getenv("OTEL_RESOURCE_ATTRIBUTES", "")
    provider = TracerProvider(resource=Resource.create({} if named else {"service.name": "ditto-runtime"}))
    provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter()))
    try:
        yield TracingInterceptor(provider.get_tracer("ditto-runtime"), always_create_workflow_spans=True)
    finally:
        provider.shutdown()
