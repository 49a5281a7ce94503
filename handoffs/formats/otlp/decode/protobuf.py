"""OTLP in protobuf."""

import base64
import io
import math
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from typing import IO, Any

from google.protobuf.message import DecodeError
from opentelemetry.proto.common.v1.common_pb2 import AnyValue, InstrumentationScope, KeyValue
from opentelemetry.proto.resource.v1.resource_pb2 import Resource
from opentelemetry.proto.trace.v1 import trace_pb2

from handoffs.formats.otlp.decode.mending import parse
from handoffs.formats.otlp.decode.result import Decoded, Undecodable
from handoffs.formats.otlp.spans import Span, SpanEvent

SentSpan = tuple[trace_pb2.Span, str, dict[str, Any]]
"""With the name of its scope and the attributes of its resource."""

_ERROR = trace_pb2.Status.STATUS_CODE_ERROR
_REMOTE_PARENT = trace_pb2.SPAN_FLAGS_CONTEXT_IS_REMOTE_MASK
_PIECE_BYTES = 2 * 1024 * 1024
_LARGEST_SPAN = 64 * 1024 * 1024
_FIELDS_A_SPAN = 8
"""Enough for each span to have a resource and a scope of its own."""


def from_protobuf(data: bytes) -> Decoded:
    """An `ExportTraceServiceRequest` or a `TracesData`, which are the same on the wire."""
    return decode(spans_of(data))


def spans_of(data: bytes) -> Iterator[SentSpan]:
    try:
        resources = parse(trace_pb2.TracesData, data).resource_spans
    except DecodeError as error:
        raise Undecodable("The data is not an OTLP trace request in protobuf.") from error
    for entry in resources:
        resource = _attributes(entry.resource.attributes)
        for scoped in entry.scope_spans:
            scope = scoped.scope.name
            yield from [(span, scope, resource) for span in scoped.spans]


def decode(spans: Iterable[SentSpan]) -> Decoded:
    decoded = Decoded()
    for each in spans:
        decoded.keep(_protobuf_span(*each))
    return decoded


def from_protobuf_file(file: IO[bytes]) -> Iterator[Decoded]:
    """Requests written one after another, read span by span so that the file need not fit in memory.

    Where it is cut off or damaged, the spans before that point come first and then Undecodable.
    """
    decoded, held = Decoded(), 0
    try:
        for span, scope, resource in _spans_in(_Fields(file)):
            decoded.keep(_protobuf_span(parse(trace_pb2.Span, span), scope, resource))
            held += len(span) + 1000
            if held > _PIECE_BYTES:
                yield decoded
                decoded, held = Decoded(), 0
    except DecodeError as error:
        if held:
            yield decoded
        raise Undecodable("The data is cut off, or is not an OTLP trace request in protobuf.") from error
    yield decoded


class _Fields:
    """The protobuf library parses only whole messages. Above the spans, every field of a request has a length."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file, self._at = file, 0

    def within(self, size: int | None) -> Iterator[tuple[int, int]]:
        """The number and size of each field in the next so many bytes. A field that is not read is skipped."""
        end = None if size is None else self._at + size
        while (end is None or self._at < end) and (tag := self._file.read(1)):
            self._at += 1
            length = self._length()
            after = self._at + length
            if tag[0] & 0x87 != 2 or (end is None and tag != b"\n"):
                raise DecodeError
            yield tag[0] >> 3, length
            self.read(after - self._at)
        if end not in (None, self._at):
            raise DecodeError

    def read(self, size: int) -> bytes:
        if not 0 <= size <= _LARGEST_SPAN or len(data := self._file.read(size)) < size:
            raise DecodeError
        self._at += size
        return data

    def _length(self) -> int:
        length = 0
        for shift in range(0, 35, 7):
            (byte,) = self.read(1)
            length |= (byte & 0x7F) << shift
            if byte < 0x80:
                return length
        raise DecodeError


def has_more_spans(data: bytes, most: int) -> bool:
    """Found without decoding any. Damaged data is for the decoder to judge."""
    spans = 0
    with suppress(DecodeError):
        for count, is_span in enumerate(_outline(_Fields(io.BytesIO(data)))):
            spans += is_span
            if spans > most or count > _FIELDS_A_SPAN * most:
                return True
    return False


def _outline(fields: _Fields) -> Iterator[bool]:
    """For each field down to the spans, whether it is one."""
    for _, size in fields.within(None):
        yield False
        for number, length in fields.within(size):
            yield False
            for inner, _ in fields.within(length) if number == 2 else ():
                yield inner == 2


def _spans_in(fields: _Fields) -> Iterator[tuple[bytes, str, dict[str, Any]]]:
    """A resource and a scope are each field 1 of their message, and what they hold is field 2."""
    for _, size in fields.within(None):
        resource: dict[str, Any] = {}
        for number, length in fields.within(size):
            if number == 1:
                resource = _attributes(parse(Resource, fields.read(length)).attributes)
            scope = ""
            for inner, inner_length in fields.within(length) if number == 2 else ():
                if inner == 1:
                    scope = parse(InstrumentationScope, fields.read(inner_length)).name
                elif inner == 2:
                    yield fields.read(inner_length), scope, resource


def _protobuf_span(span: trace_pb2.Span, scope: str, resource: dict[str, Any]) -> Span:
    status = span.status
    found = Span(
        trace_id=span.trace_id.hex(),
        span_id=span.span_id.hex(),
        name=span.name,
        start=span.start_time_unix_nano,
        end=span.end_time_unix_nano,
        attributes=_attributes(span.attributes),
        scope=scope,
        resource=resource,
        kind=span.kind,
        parent_span_id=span.parent_span_id.hex() or None,
        remote_parent=bool(span.flags & _REMOTE_PARENT),
        failed=status.code == _ERROR,
        status_message=status.message,
    )
    if events := span.events:
        found.events = [SpanEvent(event.name, event.time_unix_nano, _attributes(event.attributes)) for event in events]
    if links := span.links:
        found.links = [[link.trace_id.hex(), link.span_id.hex()] for link in links]
    return found


def _attributes(pairs: Sequence[KeyValue]) -> dict[str, Any]:
    # Going through a repeated field ends in an exception, which costs more than copying it.
    return {pair.key: (value := pair.value).string_value or _value(value) for pair in pairs[:]}


def _value(value: AnyValue) -> Any:
    match value.WhichOneof("value"):
        case None:
            return None
        case "array_value":
            return [_value(item) for item in value.array_value.values]
        case "kvlist_value":
            return _attributes(value.kvlist_value.values)
        case "bytes_value":
            return base64.b64encode(value.bytes_value).decode()
        case "double_value":
            return value.double_value if math.isfinite(value.double_value) else None
        case kind:
            return getattr(value, kind)
