"""OTLP spans until they can be read: the OpenAI Agents capture, repeated under new ids."""

import json
import os
import subprocess
import sys
import time
from pathlib import Path
from statistics import median

from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from tests.benchmarks.harness import Figure, fresh_server

CAPTURE = Path(__file__).parents[1] / "data/captures/openai-agents"
PROTOBUF = {"Content-Type": "application/x-protobuf"}


def requests(count, spans_each=500):
    """Request bodies of about the size that an exporter sends, and how many spans and traces they hold."""
    capture = b"".join(path.read_bytes() for path in sorted(CAPTURE.glob("*.pb")))
    bodies, spans, traces = [], 0, set()
    while len(bodies) < count:
        request, start = ExportTraceServiceRequest(), spans
        while spans - start < spans_each:
            copy, salt = ExportTraceServiceRequest.FromString(capture), os.urandom(5)
            for span in (span for group in copy.resource_spans for scope in group.scope_spans for span in scope.spans):
                span.trace_id, span.span_id = salt + span.trace_id[5:], salt + span.span_id[5:]
                span.parent_span_id = span.parent_span_id and salt + span.parent_span_id[5:]
                spans += 1
                traces.add(span.trace_id)
            request.MergeFrom(copy)
        bodies.append(request.SerializeToString())
    return bodies, spans, len(traces)


def spans_per_second(server):
    """Transom answers only once the handoffs are readable."""
    _, api = server.new_project()
    bodies, spans, traces = requests(20)
    began = time.perf_counter()
    assert all(api.post("/v1/traces", body, PROTOBUF).status_code == 200 for body in bodies)
    took = time.perf_counter() - began
    assert len(api.items("runs")) == traces
    return spans / took


def phoenix():
    """Its gRPC port binds every interface whatever it is told, so it gets a network of its own with loopback alone."""
    script = 'ip link set lo up && exec "$0" -m tests.benchmarks.phoenix'
    unshare = ["unshare", "--net", *(["--map-root-user"] if os.geteuid() else [])]
    return json.loads(subprocess.check_output([*unshare, "sh", "-c", script, sys.executable]))


def measure():
    with fresh_server() as server:
        ours = median(spans_per_second(server) for _ in range(3))
    yield Figure("OTLP spans until readable", "", f"{ours:,.0f}/s")
    if os.environ.get("PHOENIX"):
        theirs = phoenix()
        rate = theirs["spans_per_second"]
        yield Figure("… against Phoenix on its SQLite", "20 times; aim 50", f"{ours / rate:.0f} times ({rate:.0f}/s)")
        yield Figure(
            "Phoenix's start to ready, and idle memory", "", f"{theirs['ready']:.1f} s, {theirs['megabytes']:.0f} MB"
        )
