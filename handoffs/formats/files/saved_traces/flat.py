"""One object for each span: what the Python SDK's console exporter prints, and what people dump in its likeness."""

from typing import Any

from handoffs.formats.files.saved_traces import fields
from handoffs.formats.files.saved_traces.fields import first, text
from handoffs.formats.otlp.decode.json import read_attributes
from handoffs.formats.otlp.spans import Span, SpanEvent, mapping, mappings, parsed
from handoffs.protocol.json_values import Json

_TRACE = ("trace_id", "traceId", "context.trace_id")
_SPAN = ("span_id", "spanId", "context.span_id")
_PARENT = ("parent_span_id", "parent_id", "parentSpanId", "parentId", "parent", "parentSpanContext")
_START = ("start_time", "startTime", "start_time_unix_nano", "startTimeUnixNano", "start_time_ns", "start")
_END = ("end_time", "endTime", "end_time_unix_nano", "endTimeUnixNano", "end_time_ns", "end")
_DURATIONS = {"duration_ms": 10**6, "durationMs": 10**6, "latency_ms": 10**6, "duration_ns": 1, "durationNano": 1}
_SCOPE = ("scope", "instrumentation_scope", "instrumentationScope", "instrumentationLibrary")


def recognises(item: Json) -> bool:
    return _ids(item)[1] is not None and not item.keys().isdisjoint(_START)


def read(item: Json, around: Json) -> Span:
    (trace, own), parent, status = _ids(item), first(item, *_PARENT), item.get("status")
    start, scope = fields.nanoseconds(first(item, *_START)), first(item, *_SCOPE) or first(around, *_SCOPE)
    resource = item.get("resource") or around.get("resource")
    code = first(status, "status_code", "code") if isinstance(status, dict) else status
    message = first(mapping(status), "description", "message") or first(item, "status_message", "statusMessage")
    return Span(
        trace_id=fields.trace_id(trace or first(around, *_TRACE)),
        span_id=fields.span_id(own),
        name=text(item.get("name")),
        start=start,
        end=_end(item, start),
        attributes=fields.with_metadata(_attributes(item.get("attributes"))),
        scope=text(scope.get("name") if isinstance(scope, dict) else scope),
        resource=_attributes(mapping(resource).get("attributes", resource)),
        kind=fields.kind(item.get("kind")),
        parent_span_id=fields.span_id(_ids(parent)[1] if isinstance(parent, dict) else parent) or None,
        failed=fields.is_error(code or first(item, "status_code", "statusCode")),
        status_message=text(message),
        events=[_event(each) for each in mappings(first(item, "events", "span_events"))],
        links=[[fields.trace_id(ids[0]), fields.span_id(ids[1])] for ids in map(_ids, mappings(item.get("links")))],
    )


def _ids(item: Json) -> tuple[Any, Any]:
    context = mapping(first(item, "context", "spanContext"))
    return first(context, *_TRACE) or first(item, *_TRACE), first(context, *_SPAN) or first(item, *_SPAN)


def _end(item: Json, start: int) -> int:
    if not item.keys().isdisjoint(_END):
        return fields.nanoseconds(first(item, *_END))
    for name, unit in _DURATIONS.items():
        if (duration := fields.number(item.get(name))) is not None:
            return start + int(duration * unit)
    if isinstance(item.get("duration"), list):
        return start + fields.nanoseconds(item["duration"])
    if item.get("duration") is not None:
        raise ValueError("its duration has no unit, so give end_time or duration_ms")
    return 0


def _attributes(value: object) -> Json:
    value = parsed(text(value)) if isinstance(value, str) else value
    found: Json = read_attributes(value) if isinstance(value, list) else fields.plain(mapping(value))
    return found


def _event(event: Json) -> SpanEvent:
    time = fields.nanoseconds(first(event, "timestamp", "time", "time_unix_nano", "timeUnixNano"))
    return SpanEvent(text(first(event, "name", "event_name")), time, _attributes(event.get("attributes")))
