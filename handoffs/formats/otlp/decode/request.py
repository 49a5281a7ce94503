"""The body of a request to the endpoint, and the body of the answer when it is refused."""

import io
import json
from contextlib import suppress

import msgspec
from msgspec import Raw, Struct, ValidationError
from opentelemetry.proto.trace.v1.trace_pb2 import Status

from handoffs.formats import json_outline, request_bodies
from handoffs.formats.otlp.decode.json import from_json
from handoffs.formats.otlp.decode.protobuf import from_protobuf, from_protobuf_file, has_more_spans
from handoffs.formats.otlp.decode.result import Decoded, Undecodable
from handoffs.protocol.json_values import clean, dump
from handoffs.protocol.refusals import MIB, Limits, Refused

PROTOBUF, JSON = "application/x-protobuf", "application/json"

_RPC_CODES = {401: 16, 403: 7, 413: 8, 429: 8, 503: 14}
_INVALID_ARGUMENT = 3


def from_request(body: bytes, content_type: str, limits: Limits) -> Decoded:
    """Raises Refused. A body may be larger than other requests, and must not take more memory than they can."""
    is_large, decoded = len(body) > limits.request_bytes, Decoded()
    try:
        if content_type == JSON and body:
            if len(body) > json_outline.CHEAP_BYTES:
                _count_json_spans(body, limits)
            if is_large and sum(map(body.count, (b"{", b"[", b","))) > limits.request_bytes // 4:
                message = f"JSON of so many values may have {limits.request_bytes // MIB} MiB: send protobuf."
                raise Refused("limit_exceeded", message)
            pieces = iter([from_json(request_bodies.parse(body.decode(json.detect_encoding(body), "replace"), limits))])
        elif has_more_spans(body, limits.request_items):
            raise limits.exceeded("request_items")
        else:
            pieces = from_protobuf_file(io.BytesIO(body)) if is_large else iter([from_protobuf(body)])
        for piece in pieces:
            decoded.records += piece.records
            decoded.rejected += piece.rejected
            if len(decoded.records) + len(decoded.rejected) > limits.request_items:
                raise limits.exceeded("request_items")
    except Undecodable as error:
        raise Refused("invalid_body", str(error)) from None
    return decoded


class _Lists(Struct, rename="camel"):
    """Whichever of them a request, a resource or a scope has."""

    resource_spans: Raw = Raw()
    batches: Raw = Raw()
    scope_spans: Raw = Raw()
    instrumentation_library_spans: Raw = Raw()
    spans: Raw = Raw()


def _count_json_spans(body: bytes, limits: Limits) -> None:
    """Raises Refused for too many, before any is built."""

    def below(holders: list[Raw], *names: str) -> list[Raw]:
        found: list[Raw] = []
        for holder in holders:
            # What has the wrong shape is for the decoder to explain.
            with suppress(ValidationError):
                lists = msgspec.json.decode(holder, type=_Lists)
                found += next(filter(None, (json_outline.elements(getattr(lists, x), limits) for x in names)), [])
            if len(found) > limits.request_items:
                raise limits.exceeded("request_items")
        return found

    if (encoding := json.detect_encoding(body)) != "utf-8":
        body = body.decode(encoding, "replace").encode()
    try:
        resources = below([json_outline.outline(body)], "resource_spans", "batches")
        below(below(resources, "scope_spans", "instrumentation_library_spans"), "spans")
    except RecursionError:
        raise limits.exceeded("nesting") from None


def failure(content_type: str | None, status: int, message: str) -> tuple[str, bytes]:
    """The content type and the body of a `google.rpc.Status`, in the encoding of the request."""
    if content_type == PROTOBUF:
        # A span's status keeps its message in the same field, which saves a dependency on Google's API definitions.
        return PROTOBUF, Status(message=clean(message)).SerializeToString()
    return JSON, dump({"code": _RPC_CODES.get(status, _INVALID_ARGUMENT), "message": message}).encode()
