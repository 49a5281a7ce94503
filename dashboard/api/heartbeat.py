"""POST /v1/heartbeat: a watched process names the traces that it is still working on."""

from typing import Annotated, Any

from django.http import HttpRequest, HttpResponse
from ninja import Router
from pydantic import BaseModel, Field, ValidationError

from dashboard.api.auth import bearer, caller
from dashboard.api.errors import reply
from dashboard.api.requests import body_as, documented_body
from dashboard.links import link
from handoffs.actions.tokens import digest_of
from handoffs.ingest import trace_heartbeats
from handoffs.models import Role
from handoffs.protocol.refusals import Refused

router = Router(tags=["Imports"])

PATH = b"/v1/heartbeat"
_SMALL = 64 * 1024


class Heartbeat(BaseModel):
    trace_ids: list[Annotated[str, Field(pattern="^[0-9a-fA-F]{32}$")]] = Field(alias="traceIds", max_length=10_000)


@router.post(
    "/heartbeat",
    openapi_extra={
        **documented_body(Heartbeat.model_json_schema()),
        "responses": {
            200: {"description": "No trace was named. `page` is the path of the project's runs."},
            204: {"description": "Heard"},
            "default": {"description": "A refusal, with a `code` and a `message`"},
        },
    },
)
def send_heartbeat(request: HttpRequest) -> HttpResponse:
    """Keeps these traces from being taken for silent. `transom-watch` sends one every 10 seconds."""
    token = caller(request, Role.AGENT)
    if token.agent:
        raise Refused("forbidden", f"This token speaks only as {token.agent}, and a trace speaks for all its agents.")
    if not (trace_ids := body_as(request, Heartbeat).trace_ids):
        return reply({"page": link("runs", token.project.name)})
    trace_heartbeats.hear(token.digest, trace_ids)
    return HttpResponse(status=204)


async def answer(scope: dict[str, Any], receive: Any, send: Any, otherwise: Any) -> None:
    """Answers the usual heartbeat without Django, which would cost ten times as much. The rest go to the route."""
    unread = [await receive()]
    if _heard(scope, unread[0].get("body", b"")):
        await send({"type": "http.response.start", "status": 204, "headers": []})
        await send({"type": "http.response.body"})
        return

    async def receive_again() -> Any:
        return unread.pop() if unread else await receive()

    await otherwise(scope, receive_again, send)


def _heard(scope: dict[str, Any], body: bytes) -> bool:
    headers = dict(scope["headers"])
    if scope["method"] != "POST" or len(body) > _SMALL or headers.get(b"content-length") != b"%d" % len(body):
        return False
    try:
        trace_ids = Heartbeat.model_validate_json(body).trace_ids
    except ValidationError:
        return False
    digest = digest_of(bearer(headers.get(b"authorization", b"").decode("latin-1")))
    return bool(trace_ids) and trace_heartbeats.hear_if_trusted(digest, trace_ids)
