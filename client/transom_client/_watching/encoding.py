"""A span as the bytes of an OTLP request. Such requests, joined end to end, are one request."""

from __future__ import annotations

import json
import re
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from opentelemetry.exporter.otlp.proto.common.trace_encoder import encode_spans
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import Event, ReadableSpan
from opentelemetry.trace import SpanContext, Status

from .._redaction import Redact
from .notices import say
from .starts import Attributes, start_marks

# Transom takes 8 MiB, measured as JSON.
_LARGEST = 6 * 2**20
# The hook never sees what names or links the work: masking the digits of two thread ids would make them one run.
_STRUCTURE = re.compile(
    r"(session|gen_ai\.conversation|gen_ai\.tool\.call|graph\.node|executor|workflow)\.id"
    r"|(agent|tool|gen_ai\.(agent|tool|operation|provider|workflow|transfer\.target)|flow\.node)\.name"
    r"|openinference\.span\.kind|llm\.(model_name|provider|system)|gen_ai\.(system|(request|response)\.model)"
    r"|(llm\.token_count|gen_ai\.usage)\..*|pydantic_ai\.root_conversation_id|(in|out)put\.mime_type"
)


def encode(
    span: ReadableSpan,
    parent: SpanContext | None,
    resource: Resource,
    redact: Redact | None,
    early: Attributes | None = None,
) -> bytes:
    """With `early`, which adds to the attributes so far, it is the span's start that is written."""
    attributes = {**(early or {}), **(span.attributes or {})}
    events, status, context, end_time = list(span.events), span.status, span.context, span.end_time
    if early is not None:
        events, status, end_time = [], Status(), span.start_time
    contents, error = [attributes, *(dict(event.attributes or {}) for event in events)], status.description
    if redact:
        contents, error = _redacted(contents, error, redact)
    if early is not None:
        contents[0] |= start_marks(parent)
        # Any id will do that no other span has.
        parent, context = context, SpanContext(context.trace_id, context.span_id ^ 0x5555555555555555 or 1, False)
    copy = ReadableSpan(
        name=_valid(span.name),
        context=context,
        parent=parent,
        resource=resource,
        attributes=_valid(contents[0]),
        events=[Event(old.name, _valid(new), old.timestamp) for old, new in zip(events, contents[1:], strict=True)],
        links=span.links,
        kind=span.kind,
        status=Status(status.status_code, _valid(error)),
        start_time=span.start_time,
        end_time=end_time,
        instrumentation_scope=span.instrumentation_scope,
    )
    request = encode_spans([copy])
    request.resource_spans[0].scope_spans[0].spans[0].dropped_attributes_count = span.dropped_attributes
    body: bytes = request.SerializeToString()
    return shrunk(body, _LARGEST) if len(body) > _LARGEST else body


def shrunk(body: bytes, size: int) -> bytes:
    """Without its largest attributes, so that Transom still hears that the span has ended."""
    request = ExportTraceServiceRequest.FromString(body)
    span = request.resource_spans[0].scope_spans[0].spans[0]
    span.status.message = span.status.message[:10_000]
    holders: list[Any] = [span, *span.events]
    excess = request.ByteSize() - size
    for attribute in sorted((each for holder in holders for each in holder.attributes), key=lambda a: -a.ByteSize()):
        if excess <= 0:
            break
        excess -= attribute.ByteSize()
        attribute.Clear()
    for holder in holders:
        kept = [each for each in holder.attributes if each.key]
        holder.dropped_attributes_count += len(holder.attributes) - len(kept)
        holder.ClearField("attributes")
        holder.attributes.extend(kept)
    say(f"The span {span.name!r} was too large to send, so its largest attributes were left out.", "large")
    smaller: bytes = request.SerializeToString()
    return smaller


def _valid(value: Any) -> Any:
    """Protobuf refuses half a surrogate pair, which a model's reply or a file's name can hold."""
    if isinstance(value, str):
        return value if value.isascii() else value.encode(errors="replace").decode()
    if isinstance(value, Mapping):
        return {key: _valid(each) for key, each in value.items()}
    return [_valid(each) for each in value] if isinstance(value, list | tuple) else value


def _redacted(contents: list[Attributes], error: str | None, redact: Redact) -> tuple[list[Attributes], str | None]:
    """The attributes of the span and of each event, and the span's error, after the hook."""
    structures = [{key: value for key, value in each.items() if _STRUCTURE.fullmatch(key)} for each in contents]
    try:
        cleaned = [_through(redact, each) | kept for each, kept in zip(contents, structures, strict=True)]
        return cleaned, _through(redact, {"error": error}).get("error") if error else None
    except Exception as problem:
        # Not its message, which may quote the secret.
        say(f"The redact hook raised {type(problem).__name__}, so a span was sent without its content.", "redact")
        return structures, None


def _through(redact: Redact, attributes: Attributes) -> Attributes:
    """The hook gets JSON parsed, so that it finds a secret by its key as it does in a payload."""
    content = {key: _valid(value) for key, value in attributes.items() if not _STRUCTURE.fullmatch(key)}
    parsed = set()
    for key, value in content.items():
        if isinstance(value, str) and value.startswith(("{", "[")):
            with suppress(ValueError):
                content[key] = json.loads(value)
                parsed.add(key)
    return {
        key: json.dumps(value, ensure_ascii=False) if key in parsed and not isinstance(value, str) else value
        for key, value in (redact(content) if content else {}).items()
        if value is not None
    }
