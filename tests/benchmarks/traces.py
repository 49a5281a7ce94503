"""The traces that the benchmarks send, as request bodies of about the size that an exporter makes."""

import gzip
import json
import os
import random
import time
from itertools import islice
from pathlib import Path

from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.proto.trace.v1.trace_pb2 import Span

DATA = Path(__file__).parents[1] / "data"
PROTOBUF = {"Content-Type": "application/x-protobuf"}
SPANS_A_REQUEST = 500
_WORDS = (Path(__file__).parents[2] / "LICENSE").read_text().split()
_MILLISECOND = 1_000_000


def _text(length):
    return " ".join(random.choices(_WORDS, k=length // 4))[:length]


def _messages(role, length):
    return json.dumps([{"role": role, "parts": [{"type": "text", "content": _text(length)}]}])


def delegating(delegates, at_once=False):
    """A lead that calls each delegate as a tool, and a model call for each of those. The lead's span comes last."""
    trace_id, start = os.urandom(16), time.time_ns() - 3_600_000 * _MILLISECOND

    def span(operation, name, parent, began, took, attributes):
        made = Span(trace_id=trace_id, span_id=os.urandom(8), name=f"{operation} {name}")
        made.parent_span_id = parent.span_id if parent else b""
        made.start_time_unix_nano, made.end_time_unix_nano = (start + n * _MILLISECOND for n in (began, began + took))
        for key, value in {"operation.name": operation, **attributes}.items():
            held = made.attributes.add(key=f"gen_ai.{key}").value
            setattr(held, "int_value" if isinstance(value, int) else "string_value", value)
        return made

    def said():
        return {"input.messages": _messages("user", 350), "output.messages": _messages("assistant", 350)}

    lead = span("invoke_agent", "lead", None, 0, 10 * delegates + 10, {"agent.name": "lead", **said()})
    for index in range(delegates):
        name, at = ("researcher", "writer", "checker")[index % 3], 1 if at_once else 10 * index + 1
        call = {"tool.call.arguments": json.dumps({"task": _text(400)}), "tool.call.result": _text(400)}
        tool = span("execute_tool", f"ask_{name}", lead, at, 9, {"tool.name": f"ask_{name}", **call})
        agent = span("invoke_agent", name, tool, at + 1, 7, {"agent.name": name, **said()})
        usage = {"usage.input_tokens": 120, "usage.output_tokens": 90}
        model = {"request.model": "gpt-4o-mini", "provider.name": "openai", **usage, **said()}
        yield from (span("chat", "gpt-4o-mini", agent, at + 2, 5, model), agent, tool)
    yield lead


def request_of(spans):
    request = ExportTraceServiceRequest()
    request.resource_spans.add().scope_spans.add().spans.extend(spans)
    return request


def in_requests(spans):
    spans = iter(spans)
    while some := list(islice(spans, SPANS_A_REQUEST)):
        yield request_of(some).SerializeToString()


def _under_new_ids(recording):
    copy, salt = ExportTraceServiceRequest.FromString(recording), os.urandom(5)
    for span in _spans_of(copy):
        span.trace_id, span.span_id = salt + span.trace_id[5:], salt + span.span_id[5:]
        span.parent_span_id = span.parent_span_id and salt + span.parent_span_id[5:]
    return copy


def just_ended(request):
    """A recording's times are all the same, which no live traffic's are."""
    spans = _spans_of(request)
    shift = time.time_ns() - max(span.end_time_unix_nano for span in spans)
    for span in spans:
        span.start_time_unix_nano += shift
        span.end_time_unix_nano += shift
    return request


def _spans_of(request):
    return [span for group in request.resource_spans for scope in group.scope_spans for span in scope.spans]


WORKLOADS = {
    "Dense traces": lambda: request_of(delegating(3)),
    "LangGraph traces": lambda: _under_new_ids(
        gzip.decompress((DATA / "apps/langgraph/supervisor_that_comes_back.pb.gz").read_bytes())
    ),
    "OpenAI Agents traces": lambda: _under_new_ids(
        b"".join(path.read_bytes() for path in sorted(DATA.glob("captures/openai-agents/*.pb")))
    ),
}


def requests(workload, count):
    """So many bodies, and how many spans and traces they hold."""
    bodies, spans = [], []
    while len(bodies) < count:
        request, start = ExportTraceServiceRequest(), len(spans)
        while len(spans) - start < SPANS_A_REQUEST:
            trace = WORKLOADS[workload]()
            spans += [span.trace_id for span in _spans_of(trace)]
            request.MergeFrom(trace)
        bodies.append(request.SerializeToString())
    return bodies, len(spans), len(set(spans))
