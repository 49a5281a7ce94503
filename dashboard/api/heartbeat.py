"""POST /v1/heartbeat: a watched process names the traces that it is still working on."""

from typing import Annotated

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


def hear_if_usual(authorization: bytes, body: bytes) -> bool:
    """Hears a well-formed heartbeat whose token is known, without the database. Any other must go to the route."""
    try:
        trace_ids = Heartbeat.model_validate_json(body).trace_ids
    except ValidationError:
        return False
    digest = digest_of(bearer(authorization.decode("latin-1")))
    return bool(trace_ids) and trace_heartbeats.hear_if_trusted(digest, trace_ids)
