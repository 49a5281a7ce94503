"""Each app runs on its real framework and exports to a real Transom, set up as docs/opentelemetry.md says."""

import asyncio
import contextlib
import gzip
import importlib
import inspect
import os
import shlex
import socket
import subprocess
import sys
import time
import tomllib
from pathlib import Path
from urllib.parse import quote

import httpx
import pytest
from opentelemetry import trace
from opentelemetry.exporter.otlp.proto.common.trace_encoder import encode_spans
from opentelemetry.exporter.otlp.proto.http import Compression
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor, SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

HERE = Path(__file__).parent
RECORDINGS = HERE.parent / "data/apps"
EXPECTED = tomllib.loads((RECORDINGS / "expected.toml").read_text())
SETTINGS = {
    "google_adk": {
        "": {},
        "-content": {"OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT": "SPAN_ONLY"},
        "-schema1": {"ADK_TELEMETRY_SCHEMA_VERSION_OPT_IN": "1"},
    }
}
CASES = [
    pytest.param(framework, story, setting, id=f"{framework}{setting}.{story}")
    for framework, stories in EXPECTED.items()
    for setting in SETTINGS.get(framework, [""])
    for story in stories
]

os.environ["LANGSMITH_TRACING"] = "false"


@pytest.fixture(scope="session")
def transom(tmp_path_factory):
    command = shlex.split(os.environ.get("TRANSOM", "transom"))
    environment = os.environ | {"TRANSOM_DATA_DIR": str(tmp_path_factory.mktemp("transom"))}
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    server = subprocess.Popen([*command, "serve", "--port", str(port)], env=environment)
    try:
        with httpx.Client(base_url=f"http://127.0.0.1:{port}", timeout=60, trust_env=False) as client:
            deadline = time.monotonic() + 120
            while not is_up(client):
                assert server.poll() is None and time.monotonic() < deadline, "Transom did not start"
                time.sleep(0.2)
            create = [*command, "token", "create", "--project", "apps", "--role", "agent", "--name", "apps"]
            token = subprocess.check_output(create, env=environment, text=True).strip()
            client.headers["Authorization"] = f"Bearer {token}"
            yield client
    finally:
        server.terminate()
        server.wait()


def is_up(client):
    with contextlib.suppress(httpx.TransportError):
        return client.get("/healthz").is_success
    return False


@pytest.fixture(scope="session")
def tracing(transom):
    from openinference.instrumentation.langchain import LangChainInstrumentor
    from openinference.instrumentation.openai_agents import OpenAIAgentsInstrumentor
    from pydantic_ai import Agent

    exporter = OTLPSpanExporter(
        str(transom.base_url.join("/v1/traces")),
        headers={"Authorization": transom.headers["Authorization"]},
        compression=Compression.Gzip,
        timeout=60,
    )
    provider, kept = TracerProvider(resource=Resource({"service.name": "apps"})), InMemorySpanExporter()
    # Small, frequent batches cut every trace into several requests.
    provider.add_span_processor(BatchSpanProcessor(exporter, schedule_delay_millis=10, max_export_batch_size=4))
    provider.add_span_processor(SimpleSpanProcessor(kept))
    trace.set_tracer_provider(provider)
    # This replaces the SDK's own processor, which would upload to OpenAI.
    OpenAIAgentsInstrumentor().instrument(exclusive_processor=True)
    LangChainInstrumentor().instrument()
    Agent.instrument_all()
    yield provider, kept
    provider.shutdown()


def items(client, path):
    return client.get(f"/api/v1/{path}", params={"limit": 1000}).raise_for_status().json()["items"]


def line(packet):
    arrow = "=>" if packet.get("parentPacketId") else "->"
    state = packet["status"] if packet["delivery"] == "acknowledged" else packet["delivery"]
    return f"{packet['source']} {arrow} {packet['target']}: {state}".removesuffix(": completed")


def record(spans, name):
    """Stack traces name folders of this machine, so those are replaced."""
    request = encode_spans(spans)

    def neutral(text):
        for folder in (sys.prefix, sys.base_prefix, HERE):
            text = text.replace(str(folder), "/app")
        return text

    for span in (span for resource in request.resource_spans for scope in resource.scope_spans for span in scope.spans):
        span.status.message = neutral(span.status.message)
        for attributes in (span.attributes, *(event.attributes for event in span.events)):
            for value in (pair.value for pair in attributes if pair.value.string_value):
                value.string_value = neutral(value.string_value)
    (RECORDINGS / f"{name}.pb.gz").write_bytes(gzip.compress(request.SerializeToString(), mtime=0))


@pytest.mark.parametrize(("framework", "story", "setting"), CASES)
def test_app(transom, tracing, monkeypatch, framework, story, setting):
    provider, kept = tracing
    for name, value in SETTINGS.get(framework, {}).get(setting, {}).items():
        monkeypatch.setenv(name, value)
    app = getattr(importlib.import_module(f"app_{framework}"), story)
    expected = EXPECTED[framework][story]
    earlier = {run["runId"] for run in items(transom, "runs")}
    kept.clear()

    try:
        asyncio.run(app()) if inspect.iscoroutinefunction(app) else app()
    except Exception:
        if not any(":" in packet for packet in expected):
            raise
    assert provider.force_flush(120_000)

    if os.environ.get("RECORD"):
        record(kept.get_finished_spans(), f"{framework}{setting}.{story}")
    runs = [run for run in items(transom, "runs") if run["runId"] not in earlier]
    packets = [packet for run in runs for packet in items(transom, f"runs/{quote(run['runId'], safe='')}/packets")]
    assert sorted(map(line, packets)) == sorted(expected)
    assert all(run["counts"]["packets"] for run in runs)
    codes = {finding["code"] for packet in packets for finding in packet["findings"]}
    assert codes <= {"failed", "unacknowledged", "tainted"}
