"""Traces as other tools save them. A module has `recognises(item)` and `read(item, around)`, which gives a `Span`.

`around` has the fields of the objects that hold the item. A span that was saved before it ended has an `end` of 0.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

from msgspec.structs import replace

from handoffs.formats import otlp
from handoffs.formats.files.saved_traces import flat, jaeger, langfuse, phoenix, zipkin
from handoffs.formats.otlp.spans import Span, mapping
from handoffs.protocol.json_values import Json, fingerprint

_MODULES = {"jaeger": jaeger, "langfuse": langfuse, "phoenix": phoenix, "spans": flat, "zipkin": zipkin}
FORMATS = frozenset(_MODULES)
SPAN_LISTS = ("observations", "spans")
WRAPPERS = ("data", "traces", "trace", "result")
"""Keys under which an API or an export puts what was asked for."""

_HOLDERS = (*SPAN_LISTS, *WRAPPERS, "resource_spans", "scope_spans")
_DEEPEST = 8


class Found(NamedTuple):
    format: str | None
    """None for something among the spans that is not one."""
    item: Any
    around: Json


def find(value: Any, around: Json, depth: int = 0) -> Iterator[Found]:
    """The spans and the OTLP requests in a value."""
    if isinstance(value, list) and depth < _DEEPEST:
        for each in value:
            yield from find(each, around, depth + 1)
    elif not isinstance(value, dict) or "event" in value or "packetId" in value or depth >= _DEEPEST:
        yield Found(None, value, around)
    elif otlp.is_otlp(value):
        yield Found(otlp.FORMAT, value, around)
    elif rows := phoenix.rows(value):
        yield from find(rows, around, depth + 1)
    elif name := next((name for name, module in _MODULES.items() if module.recognises(value)), None):
        yield Found(name, value, around)
    elif key := next((key for key in _HOLDERS if value.get(key) and isinstance(value[key], list | dict)), None):
        yield from find(value[key], around | mapping(value.get("trace")) | value, depth + 1)
    elif not any(value.get(key) == [] for key in _HOLDERS):
        yield Found(None, value, around)


def format_of(value: Any) -> str | None:
    return next((found.format for found in find(value, {}) if found.format), None)


def is_span(item: Json) -> bool:
    return any(module.recognises(item) for module in _MODULES.values())


def read(found: Found) -> Span:
    """Raises ValueError."""
    if found.format is None:
        raise ValueError("it needs a trace's id, an id of its own and a start")
    span: Span = _MODULES[found.format].read(found.item, found.around)
    if not span.start:
        raise ValueError("it has no start")
    return span


def as_start(span: Span) -> Span:
    """In the shape in which starts are reported live, so that the whole span can follow it."""
    pending = {"logfire.span_type": "pending_span", "logfire.pending_parent_id": span.parent_span_id or ""}
    own_id = fingerprint([span.span_id, span.attributes, len(span.events)])[:16]
    return replace(span, span_id=own_id, parent_span_id=span.span_id, attributes=span.attributes | pending)
