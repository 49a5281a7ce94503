"""The inbox, waiting for a decision, and making one."""

from typing import Annotated, Any, Literal

from django.http import HttpRequest, HttpResponse
from ninja import Query, Router
from pydantic import BaseModel, BeforeValidator, Field

from dashboard.accounts.deciders import check_may_decide
from dashboard.api import replies
from dashboard.api.auth import AsyncBearerToken, caller, escalation_for
from dashboard.api.errors import error, reply
from dashboard.api.long_polls import LONGEST_WAIT
from dashboard.api.requests import Id, Paging, body_as, documented_body, page
from dashboard.api.waiting import wait_for_view
from dashboard.approvals import deciding
from handoffs.actions import escalations
from handoffs.models import Role
from handoffs.protocol.decisions import Choice
from handoffs.protocol.fields import DecisionName, Text
from handoffs.protocol.refusals import Refused
from handoffs.queries.escalation_views import EscalationViews

router = Router(tags=["Escalations"])

_State = Annotated[
    Literal["open", "approved", "rejected", "answered", "expired", "withdrawn"], BeforeValidator(str.lower)
]


class DecisionBody(BaseModel):
    decision: DecisionName
    note: Text | None = None
    proposal: Any = None
    revision: Annotated[int, Field(strict=True)] | None = Field(None, description="The revision that you read")


@router.get("/escalations", response={**replies.errors(), 200: replies.Page[replies.Escalation]})
def list_escalations(
    request: HttpRequest, paging: Query[Paging], state: _State | None = None, runId: Id | None = None
) -> HttpResponse:
    """In the order in which they were raised. Listing them collects no decision."""
    project = caller(request).project
    wanted = {"status": state, "run_id": runId, "raised_seq__gt": paging.cursor}
    rows = escalations.raised(project.pk).filter(**{key: value for key, value in wanted.items() if value})
    found = [row.escalation for row in rows.order_by("raised_seq")[: paging.size + 1]]
    return page(paging, found, EscalationViews(project).of, lambda each: each.raised_seq or 0)


@router.get(
    "/escalations/{id:escalation_id}",
    auth=AsyncBearerToken(),
    response={**replies.errors(404), 200: replies.Escalation},
)
async def get_escalation(
    request: HttpRequest, escalation_id: str, wait: Annotated[float, Field(ge=0)] = 0
) -> HttpResponse:
    """Answers as soon as it is no longer open, or after `wait` seconds (60 at most)."""
    return reply(await wait_for_view(caller(request), escalation_id, min(wait, LONGEST_WAIT)))


@router.post(
    "/escalations/{id:escalation_id}/decision",
    response={**replies.errors(400, 403, 404, 413), 200: replies.Escalation, 409: replies.AlreadySettled},
    openapi_extra=documented_body(DecisionBody.model_json_schema()),
)
def decide_escalation(request: HttpRequest, escalation_id: str) -> HttpResponse:
    """An approval that is not the last one needed leaves it open. A 409 has the view under `escalation`."""
    token = caller(request, Role.APPROVER)
    escalation = escalation_for(token, escalation_id)
    check_may_decide(token.project, escalation, None)
    choice = Choice(**dict(body_as(request, DecisionBody)))
    try:
        was_open, view = deciding.decide(token.project, escalation.id, deciding.token_decider(token), choice)
    except Refused as refusal:
        if refusal.code not in ("already_approved", "stale_revision"):
            raise
        view = EscalationViews(token.project).of(escalation_for(token, escalation_id))
        return error(409, refusal.code, refusal.message, escalation=view)
    view = EscalationViews(token.project).with_packet(view)
    if was_open:
        return reply(view)
    by = f" by {view['decision']['by']}" if view["decision"] else ""
    return error(409, "already_settled", f"This request was already {view['state']}{by}.", escalation=view)
