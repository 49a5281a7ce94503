"""OTLP over HTTP. Every reply, an error included, is in the encoding of the request, as exporters expect."""

from django.db import InterfaceError, OperationalError
from django.http import HttpRequest, HttpResponse
from ninja import Router
from ninja.errors import AuthenticationError
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceResponse
from opentelemetry.proto.trace.v1.trace_pb2 import Status

from dashboard.api.auth import BearerToken, caller
from dashboard.api.errors import reply, respond_to
from dashboard.api.requests import body_bytes, documented_body
from handoffs.actions.tokens import sender_of
from handoffs.formats import otlp, request_bodies
from handoffs.formats.registry import Item
from handoffs.ingest import submit
from handoffs.ingest.traces import take_spans
from handoffs.models import Role
from handoffs.protocol.events import check_limits
from handoffs.protocol.json_values import DECODER, clean
from handoffs.protocol.refusals import Refused
from handoffs.store.writer import Unavailable

router = Router(tags=["Imports"])

_PROTOBUF, _JSON = "application/x-protobuf", "application/json"
_RPC_CODES = {401: 16, 403: 7, 413: 8, 429: 8, 503: 14}
_INVALID_ARGUMENT = 3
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
        **documented_body({"type": "object"}, _JSON, _PROTOBUF),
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
    if request.content_type == _JSON:
        return reply(
            {"partialSuccess": {"rejectedSpans": str(len(rejected)), "errorMessage": reasons}} if rejected else {}
        )
    answer = ExportTraceServiceResponse()
    if rejected:
        answer.partial_success.rejected_spans, answer.partial_success.error_message = len(rejected), reasons
    return HttpResponse(answer.SerializeToString(), content_type=_PROTOBUF)


def _store(request: HttpRequest) -> list[str]:
    """Returns the reason for each span that was left out."""
    request.auth = BearerToken()(request)  # type: ignore[attr-defined]
    if request.auth is None:  # type: ignore[attr-defined]
        raise AuthenticationError
    token, limits = caller(request, Role.AGENT), submit.limits()
    sender = sender_of(token)
    if sender.agent:
        raise Refused("forbidden", f"This token speaks only as {sender.agent}, and a trace speaks for all its agents.")
    if request.content_type not in (_PROTOBUF, _JSON):
        raise Refused("unsupported_media_type", f"Send traces as {_PROTOBUF} or {_JSON}.")
    body = body_bytes(request)
    try:
        is_json = request.content_type == _JSON and body
        decoded = otlp.from_json(request_bodies.parse(body, limits)) if is_json else otlp.from_protobuf(body)
    except otlp.Undecodable as error:
        raise Refused("invalid_body", str(error)) from None
    if len(decoded.records) + len(decoded.rejected) > limits.request_items:
        raise limits.exceeded("request_items")
    items: list[Item] = [Refused("invalid_event", reason) for reason in decoded.rejected]
    for record in decoded.records:
        try:
            if len(body) > limits.item_bytes:
                check_limits(record.body, limits)
            items.append(record)
        except Refused as refusal:
            items.append(refusal)
    return [each["message"] for each in take_spans(token.project_id, items, sender).refused] if items else []


def _failure(request: HttpRequest, response: HttpResponse) -> HttpResponse:
    """Turn one of the API's errors into a `google.rpc.Status`, keeping its headers."""
    error = DECODER.decode(response.content.decode())
    if error["code"] == "unsupported_media_type":
        response.status_code = 415
    if request.content_type == _PROTOBUF:
        # A span's status keeps its message in the same field, which saves a dependency on Google's API definitions.
        response.content = Status(message=clean(error["message"])).SerializeToString()
        response["Content-Type"] = _PROTOBUF
    else:
        code = _RPC_CODES.get(response.status_code, _INVALID_ARGUMENT)
        response.content = reply({"code": code, "message": error["message"]}).content
    return response
