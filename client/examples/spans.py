"""Sends the framework examples' OpenTelemetry spans to Transom, and nowhere else."""

import os

from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor


def to_transom() -> TracerProvider:
    url = os.environ.get("TRANSOM_URL", "http://127.0.0.1:8000").rstrip("/")
    exporter = OTLPSpanExporter(f"{url}/v1/traces", headers={"Authorization": f"Bearer {os.environ['TRANSOM_TOKEN']}"})
    provider = TracerProvider()
    provider.add_span_processor(BatchSpanProcessor(exporter, schedule_delay_millis=200))
    return provider
