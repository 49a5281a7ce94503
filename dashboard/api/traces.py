"""OTLP over HTTP. Every reply, an error included, is in the encoding of the request, as exporters expect."""

from functools import partial
from typing import IO, cast

from django.db import InterfaceError, OperationalError
from django.http import HttpRequest, HttpResponse
from ninja import Router
from ninja.errors import AuthenticationError
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceResponse

from dashboard.api.auth import BearerToken, caller
from dashboard.api.errors import reply, respond_to
from dashboard.api.requests import documented_body
from handoffs.actions.tokens import sender_of
from handoffs.formats import request_bodies
from handoffs.formats.otlp.decode.request import JSON, PROTOBUF, failure
from handoffs.ingest import submit
from handoffs.ingest.traces import take_request
from handoffs.models import Role
from handoffs.protocol.json_values import DECODER, clean
from handoffs.protocol.refusals import Refused
from handoffs.store.writer import Unavailable

router = Router(tags=["Imports"])

_ANSWERS = {
    200: "Stored. `partialSuccess` counts any spans that were left out.",
    400: "The body cannot be decoded",
    401: "No valid token",
    403: "The token may not send traces",
    413: "Over a limit",
    415: "Neither protobuf nor JSON",
    429: "Overloaded: try again",
    503: "The database is away: try again",
}


@router.post(
    "/traces",
    # The token is checked below, so that a refusal can be in protobuf too.
    auth=None,
    openapi_extra={
        **documented_body({"type": "object"}, JSON, PROTOBUF),
        "security": [{"BearerToken": []}],
        "responses": {status: {"description": text} for status, text in _ANSWERS.items()},
    },
)
def send_traces(request: HttpRequest) -> HttpResponse:
    """An OTLP `ExportTraceServiceRequest`, gzipped or not. A small trace is inferred before the reply."""
    try:
        rejected = _store(request)
    except (Refused, Unavailable, AuthenticationError, OperationalError, InterfaceError) as problem:
        return _failure(request, respond_to(request, problem))
    reasons = clean(" ".join(list(dict.fromkeys(rejected))[:5]))
    if request.content_type == JSON:
        return reply(
            {"partialSuccess": {"rejectedSpans": str(len(rejected)), "errorMessage": reasons}} if rejected else {}
        )
    answer = ExportTraceServiceResponse()
    if rejected:
        answer.partial_success.rejected_spans, answer.partial_success.error_message = len(rejected), reasons
    return HttpResponse(answer.SerializeToString(), content_type=PROTOBUF)


def _store(request: HttpRequest) -> list[str]:
    """Returns the reason for each span that was left out."""
    request.auth = BearerToken()(request)  # type: ignore[attr-defined]
    if request.auth is None:  # type: ignore[attr-defined]
        raise AuthenticationError
    token, limits = caller(request, Role.AGENT), submit.limits()
    sender = sender_of(token)
    if sender.agent:
        raise Refused("forbidden", f"This token speaks only as {sender.agent}, and a trace speaks for all its agents.")
    if request.content_type not in (PROTOBUF, JSON):
        raise Refused("unsupported_media_type", f"Send traces as {PROTOBUF} or {JSON}.")
    stream, encoding = cast(IO[bytes], request), request.headers.get("Content-Encoding", "")
    read = partial(request_bodies.read_bytes, stream, encoding, limits.for_traces())
    return take_request(token.project_id, read, request.content_type, sender)


def _failure(request: HttpRequest, response: HttpResponse) -> HttpResponse:
    """Turn one of the API's errors into a `google.rpc.Status`, keeping its headers."""
    error = DECODER.decode(response.content.decode())
    if error["code"] == "unsupported_media_type":
        response.status_code = 415
    response["Content-Type"], response.content = failure(request.content_type, response.status_code, error["message"])
    return response
