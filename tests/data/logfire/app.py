"""Made spans.pb.gz with logfire 6.2.0 and pydantic-ai-slim 2.82.0. It sends to OTEL_EXPORTER_OTLP_TRACES_ENDPOINT."""

import logfire
from logfire._internal.exporters.remove_pending import RemovePendingSpansExporter
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from pydantic_ai import Agent

# Logfire makes pending spans only for exporters of its own kinds. Run this with OTEL_TRACES_EXPORTER=none.
logfire.configure(
    send_to_logfire=False,
    console=False,
    service_name="kitchen",
    advanced=logfire.AdvancedOptions(pending_spans=True),
    additional_span_processors=[SimpleSpanProcessor(RemovePendingSpansExporter(OTLPSpanExporter()))],
)
logfire.instrument_pydantic_ai()
chef, taster = Agent("test", name="chef"), Agent("test", name="taster")


@chef.tool_plain
async def taste() -> str:
    return (await taster.run("Taste the soup.")).output


chef.run_sync("Is the soup ready?")
