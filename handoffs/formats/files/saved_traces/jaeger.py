"""Jaeger's JSON, as its UI downloads it and `/api/traces` returns it."""

from handoffs.formats.files.saved_traces import fields
from handoffs.formats.files.saved_traces.fields import text
from handoffs.formats.otlp.spans import Span, SpanEvent, mapping, mappings
from handoffs.protocol.json_values import Json


def recognises(item: Json) -> bool:
    return "spanID" in item and "startTime" in item


def read(item: Json, around: Json) -> Span:
    trace, start = fields.trace_id(item.get("traceID") or around.get("traceID")), fields.microseconds(item["startTime"])
    process = mapping(item.get("process") or mapping(around.get("processes")).get(text(item.get("processID"))))
    service = {"service.name": text(process["serviceName"])} if process.get("serviceName") else {}
    # A span that only follows from another of its trace is drawn under it, as in Jaeger.
    references = sorted(mappings(item.get("references")), key=lambda each: each.get("refType") != "CHILD_OF")
    links = [[fields.trace_id(each.get("traceID")), fields.span_id(each.get("spanID"))] for each in references]
    parent = fields.span_id(item.get("parentSpanID"))
    if not parent.strip("0"):
        parent = next((span_id for trace_id, span_id in links if trace_id == trace), "")
    if [trace, parent] in links:
        links.remove([trace, parent])
    tags = _tags(item.get("tags"))
    span = Span(
        trace_id=trace,
        span_id=fields.span_id(item["spanID"]),
        name=text(item.get("operationName")),
        start=start,
        end=0 if item.get("duration") is None else start + fields.microseconds(item["duration"]),
        attributes=tags,
        scope="",
        resource=service | _tags(process.get("tags")),
        kind=fields.kind(tags.pop("span.kind", None)),
        parent_span_id=parent or None,
        events=[_event(log) for log in mappings(item.get("logs"))],
        links=links,
    )
    return fields.read_tags(span)


def _tags(tags: object) -> Json:
    return {text(tag.get("key")): fields.plain(tag.get("value")) for tag in mappings(tags)}


def _event(log: Json) -> SpanEvent:
    attributes = _tags(log.get("fields"))
    return SpanEvent(text(attributes.pop("event", None)), fields.microseconds(log.get("timestamp")), attributes)
