"""Zipkin's JSON, versions 1 and 2."""

import re

from handoffs.formats.files.saved_traces import fields
from handoffs.formats.files.saved_traces.fields import text
from handoffs.formats.otlp.spans import Span, SpanEvent, mapping, mappings, parsed
from handoffs.protocol.json_values import Json

_OWN_FIELDS = ("localEndpoint", "binaryAnnotations", "duration", "annotations")
_RESOURCE = ("service.", "telemetry.", "deployment.")
_EVENT = re.compile(r'"?([^"|{]{1,200}?)"?(?:: ?|\|)(\{.*\})(?:\|\d+)?', re.DOTALL)


def recognises(item: Json) -> bool:
    has_tags = "attributes" not in item and not item.keys().isdisjoint(_OWN_FIELDS)
    return "traceId" in item and "id" in item and has_tags


def read(item: Json, around: Json) -> Span:
    older = mappings(item.get("binaryAnnotations"))
    tags = fields.plain({text(each.get("key")): each.get("value") for each in older} | mapping(item.get("tags")))
    service = mapping(item.get("localEndpoint") or (older and older[0].get("endpoint"))).get("serviceName")
    resource = {name: tags.pop(name) for name in list(tags) if name.startswith(_RESOURCE)}
    links = [text(tags.pop(name)).split("|") for name in list(tags) if name.startswith("otlp.link.")]
    own, parent, (start, end) = item["id"], item.get("parentId"), _times(item)
    if item.get("shared") is True:
        # The server's half of a call has the id of the client's.
        own, parent = f"{own} shared", own
    span = Span(
        trace_id=fields.trace_id(item["traceId"]),
        span_id=fields.span_id(own),
        name=text(item.get("name")),
        start=start,
        end=end,
        attributes=tags,
        scope="",
        resource=({"service.name": text(service)} if service else {}) | resource,
        kind=fields.kind(item.get("kind")),
        parent_span_id=fields.span_id(parent) or None,
        events=[_event(each) for each in mappings(item.get("annotations"))],
        links=[[fields.trace_id(link[0]), fields.span_id(link[1])] for link in links if len(link) > 1],
    )
    return fields.read_tags(span)


def _times(item: Json) -> tuple[int, int]:
    """Version 1 may give them only as annotations, such as `sr` for "server received" and `ss` for "server sent"."""
    marks = {text(each.get("value")): each.get("timestamp") for each in mappings(item.get("annotations"))}
    opens, closes = ("cs", "cr") if "cs" in marks else ("sr", "ss")
    start = fields.microseconds(item.get("timestamp") or marks.get(opens))
    if item.get("duration") is None:
        return start, fields.microseconds(marks.get(closes))
    return start, start + fields.microseconds(item["duration"])


def _event(annotation: Json) -> SpanEvent:
    """Python writes `{"name": {...}}`, Java `"name":{...}`, Go `name: {...}` and the Collector `name|{...}|0`."""
    name, attributes = text(annotation.get("value")), None
    if len(whole := mapping(parsed(name))) == 1:
        ((name, attributes),) = whole.items()
    elif found := _EVENT.fullmatch(name):
        name, attributes = found[1], parsed(found[2])
    return SpanEvent(name, fields.microseconds(annotation.get("timestamp")), fields.plain(mapping(attributes)))
