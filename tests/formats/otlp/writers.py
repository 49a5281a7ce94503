"""Recorded spans, saved again as other tools save them.

The console's and Zipkin's layouts are written by the real exporters. The others follow their tools' sources.
"""

import io
import json

from opentelemetry.exporter.zipkin.json.v1 import JsonV1Encoder
from opentelemetry.exporter.zipkin.json.v2 import JsonV2Encoder
from opentelemetry.exporter.zipkin.node_endpoint import NodeEndpoint
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import Event, ReadableSpan
from opentelemetry.sdk.trace.export import ConsoleSpanExporter
from opentelemetry.sdk.util.instrumentation import InstrumentationScope
from opentelemetry.trace import Link, SpanContext, SpanKind, Status, StatusCode

from handoffs.protocol import timestamps


def readable(span):
    def context(span_id, trace_id=span.trace_id):
        return span_id and SpanContext(int(trace_id, 16), int(span_id, 16), False)

    return ReadableSpan(
        span.name,
        context(span.span_id),
        context(span.parent_span_id),
        Resource(span.resource),
        span.attributes,
        [Event(each.name, each.attributes, each.time) for each in span.events],
        [Link(context(span_id, trace_id), {}) for trace_id, span_id in span.links],
        SpanKind(max(0, span.kind - 1)),
        status=Status(StatusCode.ERROR, span.status_message) if span.failed else Status(),
        start_time=span.start,
        end_time=span.end or None,
        instrumentation_scope=InstrumentationScope(span.scope, "1"),
    )


def console(spans, **options):
    out = io.StringIO()
    ConsoleSpanExporter(out=out, **options).export([readable(each) for each in spans])
    return out.getvalue()


def console_lines(spans):
    return console(spans, formatter=lambda span: span.to_json(indent=None) + "\n")


def zipkin(spans, encoder=JsonV2Encoder):
    return encoder(max_tag_value_length=10**7).serialize([readable(each) for each in spans], NodeEndpoint())


def zipkin_v1(spans):
    return zipkin(spans, JsonV1Encoder)


def by_trace(spans):
    return {span.trace_id: [each for each in spans if each.trace_id == span.trace_id] for span in spans}.items()


def jaeger(spans):
    def tags(values):
        return [
            {"key": key, "type": "string", "value": json.dumps(each) if isinstance(each, list) else each}
            for key, each in values.items()
        ]

    def one(span):
        status = {"error": True, "otel.status_description": span.status_message} if span.failed else {}
        kind = {"span.kind": readable(span).kind.name.lower(), "otel.scope.name": span.scope}
        parent = [("CHILD_OF", span.trace_id, span.parent_span_id)] if span.parent_span_id else []
        references = [*(("FOLLOWS_FROM", *link) for link in span.links), *parent]
        return {
            "traceID": span.trace_id.lstrip("0"),
            "spanID": span.span_id,
            "operationName": span.name,
            "references": [dict(zip(("refType", "traceID", "spanID"), each, strict=True)) for each in references],
            "startTime": span.start // 1000,
            "duration": (span.end - span.start) // 1000,
            "tags": tags(span.attributes | status | kind),
            "logs": [
                {"timestamp": each.time // 1000, "fields": tags({"event": each.name} | each.attributes)}
                for each in span.events
            ],
            "processID": "p1",
        }

    processes = {"p1": {"serviceName": spans[0].resource.get("service.name"), "tags": []}}
    traces = [{"traceID": key, "spans": list(map(one, own)), "processes": processes} for key, own in by_trace(spans)]
    return json.dumps({"data": traces, "total": 0, "errors": None}, indent=2)


_TAKEN = [
    ("ai.prompt.messages ai.prompt ai.toolCall.args", "ai.response.text ai.toolCall.result ai.response.object"),
    ("gcp.vertex.agent.tool_call_args", "gcp.vertex.agent.tool_response"),
    ("gcp.vertex.agent.llm_request", "gcp.vertex.agent.llm_response"),
    ("traceloop.entity.input", "traceloop.entity.output"),
    ("input.value", "output.value"),
    ("pydantic_ai.all_messages", "final_result"),
    ("gen_ai.input.messages", "gen_ai.output.messages"),
    ("gen_ai.tool.call.arguments", "gen_ai.tool.call.result"),
]
"""The attributes that Langfuse takes for an input and an output, by precedence."""


def langfuse(spans):
    def one(span):
        kept = {key: each if isinstance(each, str) else json.dumps(each) for key, each in span.attributes.items()}
        kept = {key: each for key, each in kept.items() if not key.startswith(("llm.input_m", "llm.output_m"))}
        asked = [{"role": e.name.split(".")[1], **e.attributes} for e in span.events if e.name.endswith(".message")]
        pairs = [(asked or None, next((e.attributes for e in span.events if e.name == "gen_ai.choice"), None))]
        for sides in _TAKEN:
            taken = ([kept.pop(name) for name in side.split() if name in kept] for side in sides)
            pairs.append(tuple(next(iter(each), None) for each in taken))
        given, returned = next(filter(any, pairs), (None, None))
        said = {span.text("openinference.span.kind"), span.text("gen_ai.operation.name"), span.name}
        is_model = said & {"LLM", "chat", "generate_content", "call_llm"} or ".do" in span.name
        return {
            "id": span.span_id,
            "traceId": span.trace_id,
            "parentObservationId": span.parent_span_id,
            "type": "GENERATION" if is_model else "TOOL" if said & {"TOOL", "execute_tool"} else "SPAN",
            "name": span.text("gen_ai.tool.name") or span.name,
            "startTime": timestamps.iso(span.start // 10**6 * 1000),
            "endTime": timestamps.iso(span.end // 10**6 * 1000),
            "level": "ERROR" if span.failed else "DEFAULT",
            "statusMessage": span.status_message or None,
            "input": given,
            "output": returned,
            "metadata": {"attributes": kept, "resourceAttributes": span.resource, "scope": {"name": span.scope}},
        }

    return json.dumps([{"id": key, "observations": list(map(one, own))} for key, own in by_trace(spans)], indent=2)
