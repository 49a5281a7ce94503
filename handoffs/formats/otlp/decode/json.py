"""OTLP in JSON, and in the older layout that Grafana Tempo exports."""

import base64
import math
import re
from typing import Annotated, Any

import msgspec
from msgspec import Meta, Struct
from opentelemetry.proto.trace.v1 import trace_pb2
from pydantic.alias_generators import to_camel

from handoffs.formats.otlp.decode.result import Decoded, Undecodable
from handoffs.formats.otlp.spans import Span, SpanEvent

RESOURCE_LISTS = ("resourceSpans", "batches")
"""The keys under which a JSON document lists its resources."""

_ERROR = trace_pb2.Status.STATUS_CODE_ERROR
_REMOTE_PARENT = trace_pb2.SPAN_FLAGS_CONTEXT_IS_REMOTE_MASK
_KINDS: dict[str, int] = dict(trace_pb2.Span.SpanKind.items())
_CODES: dict[str, int] = dict(trace_pb2.Status.StatusCode.items())
_HEX = re.compile("[0-9a-fA-F]+")


def is_otlp(document: object) -> bool:
    return isinstance(document, dict) and any(key in document for key in RESOURCE_LISTS)


def from_json(document: object) -> Decoded:
    """A parsed request, which is also what each line of the Collector's file exporter holds."""
    try:
        request = msgspec.convert(document, _Request)
    except (msgspec.ValidationError, UnicodeError) as error:
        raise Undecodable(f"The JSON is not an OTLP trace request: {error}.") from error
    decoded = Decoded()
    for entry in request.resource_spans or request.batches or ():
        resource = read_attributes(entry.resource.get("attributes") if entry.resource else None)
        for scoped in entry.scope_spans or entry.instrumentation_library_spans or ():
            scope = _clean(str((scoped.scope or scoped.instrumentation_library or {}).get("name") or ""))
            for span in scoped.spans or ():
                try:
                    decoded.keep(_json_span(msgspec.convert(span, _JsonSpan, strict=False), scope, resource))
                except (ValueError, msgspec.ValidationError) as error:
                    decoded.rejected.append(_clean(f"A span is malformed: {error}."))
    return decoded


class _Scoped(Struct, rename="camel"):
    scope: dict[str, Any] | None = None
    instrumentation_library: dict[str, Any] | None = None
    spans: list[Any] | None = None


class _Resource(Struct, rename="camel"):
    resource: dict[str, Any] | None = None
    scope_spans: list[_Scoped] | None = None
    instrumentation_library_spans: list[_Scoped] | None = None


class _Request(Struct, rename="camel"):
    resource_spans: list[_Resource] | None = None
    batches: list[_Resource] | None = None


# JavaScript and jq hold every number as a float, and may write a time with an exponent.
_Time = Annotated[int, Meta(ge=0)] | Annotated[float, Meta(ge=0, lt=2.0**64)] | None


class _JsonStatus(Struct):
    code: int | str | None = None
    message: str | None = None


class _JsonEvent(Struct, rename="camel"):
    name: str | None = None
    time_unix_nano: _Time = None
    attributes: Any = None


class _JsonLink(Struct, rename="camel"):
    trace_id: str | None = None
    span_id: str | None = None


class _JsonSpan(_JsonLink):
    parent_span_id: str | None = None
    name: str | None = None
    kind: int | str | None = None
    flags: int | None = None
    start_time_unix_nano: _Time = None
    end_time_unix_nano: _Time = None
    attributes: Any = None
    status: _JsonStatus | None = None
    events: list[_JsonEvent] | None = None
    links: list[_JsonLink] | None = None


def _json_span(span: _JsonSpan, scope: str, resource: dict[str, Any]) -> Span:
    status = span.status or _JsonStatus()
    return Span(
        trace_id=_json_id(span.trace_id, 32),
        span_id=_json_id(span.span_id, 16),
        name=_clean(span.name or ""),
        start=int(span.start_time_unix_nano or 0),
        end=int(span.end_time_unix_nano or 0),
        attributes=read_attributes(span.attributes),
        scope=scope,
        resource=resource,
        kind=_json_enum(span.kind, _KINDS),
        parent_span_id=_json_id(span.parent_span_id, 16) or None,
        remote_parent=bool((span.flags or 0) & _REMOTE_PARENT),
        failed=_json_enum(status.code, _CODES) == _ERROR,
        status_message=_clean(status.message or ""),
        events=[
            SpanEvent(_clean(event.name or ""), int(event.time_unix_nano or 0), read_attributes(event.attributes))
            for event in span.events or ()
        ],
        links=[[_json_id(link.trace_id, 32), _json_id(link.span_id, 16)] for link in span.links or ()],
    )


def _json_enum(value: int | str | None, names: dict[str, int]) -> int:
    return names.get(str(value)) or int(_json_number(value, int) or 0)


def _json_id(text: str | None, digits: int) -> str:
    """OTLP says hex. Tempo's API, like protobuf's stock JSON printer, writes base64, which here always ends in =."""
    if not text or _HEX.fullmatch(text):
        return (text or "").lower()
    if text.endswith("="):
        return base64.b64decode(text, validate=True).hex()
    raise ValueError(f"{text[:40]!r} is not an id of {digits} hex digits")


def read_attributes(pairs: object, depth: int = 0) -> dict[str, Any]:
    """An attribute of the wrong shape is left out, and does not cost its span."""
    if not isinstance(pairs, list):
        return {}
    return {
        _clean(pair["key"]): _json_value(pair.get("value"), depth)
        for pair in pairs
        if isinstance(pair, dict) and isinstance(pair.get("key"), str)
    }


def _json_value(value: object, depth: int) -> Any:
    if depth > 32:
        return None
    match value:
        case {"stringValue": str(text)} | {"bytesValue": str(text)}:
            return _clean(text)
        case {"boolValue": bool(flag)}:
            return flag
        case {"intValue": number}:
            return _json_number(number, int)
        case {"doubleValue": number}:
            return _json_number(number, float)
        case {"arrayValue": {"values": list(items)}}:
            return [_json_value(item, depth + 1) for item in items]
        case {"arrayValue": dict()}:
            return []
        case {"kvlistValue": dict(pairs)}:
            return read_attributes(pairs.get("values"), depth + 1)
        case dict() if any("_" in key for key in value):
            # The fields' names in the schema, with a null for each that is not set, as Phoenix writes them.
            named = {to_camel(key).replace("_", ""): each for key, each in value.items() if each is not None}
            return _json_value(named, depth)
    return None


def _json_number(value: object, kind: type[int] | type[float]) -> float | None:
    try:
        number: float = msgspec.convert(value, kind, strict=False)
        return number if math.isfinite(number) else None
    except (msgspec.ValidationError, OverflowError, UnicodeError):
        return None


def _clean(text: str) -> str:
    """JSON can spell half of a surrogate pair, which nothing downstream can encode."""
    return text if text.isascii() else text.encode(errors="replace").decode()
