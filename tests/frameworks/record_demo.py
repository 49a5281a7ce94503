"""Rewrite the demo's recording, from the tutorial's refund desk on real LangGraph: check --record-demo"""

import contextlib
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor

from environments import CLIENT, HERE, install_client
from openinference.instrumentation.langchain import LangChainInstrumentor
from opentelemetry.exporter.otlp.proto.common.trace_encoder import encode_spans
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from record import recording

RECORDING = HERE.parents[1] / "dashboard/demo/refund_desk.pb.gz"
RELEASES = [("1.0.0", "", range(36)), ("1.1.0", "Give amounts with their currency.", range(36, 41))]
"""Each with what it adds to the reader's prompt, and its customers. A route needs 30 to learn what is usual."""


def play(release, addition, customers):
    import app

    exporter = InMemorySpanExporter()
    provider = TracerProvider(resource=Resource({"service.name": "refund-desk", "service.version": release}))
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    LangChainInstrumentor().instrument(tracer_provider=provider)
    desk = app.refund_desk(app.ScriptedModel(seconds=1), addition)

    def serve(number):
        with contextlib.suppress(TypeError):
            desk.invoke(app.customer(number), {"configurable": {"thread_id": f"ticket-{7001 + number}"}})

    with ThreadPoolExecutor(3) as pool:
        list(pool.map(serve, customers))
    LangChainInstrumentor().uninstrument()
    return encode_spans(exporter.get_finished_spans()).SerializeToString()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        install_client(folder)
        sys.path += [folder, str(CLIENT / "examples/refund_desk")]
        RECORDING.write_bytes(recording([play(*each) for each in RELEASES]))
    print(f"{RECORDING.name}: {RECORDING.stat().st_size:,} bytes")
