"""Approval rules, and the keys that proofs are checked with."""

from typing import Any

from django.http import HttpRequest, HttpResponse
from ninja import Query, Router
from pydantic import BaseModel

from dashboard.api import replies
from dashboard.api.auth import caller
from dashboard.api.errors import missing, reply
from dashboard.api.requests import Paging, body_json, documented_body, page
from dashboard.approvals import proofs, rules
from handoffs.actions.tokens import sender_of
from handoffs.ingest.submit import limits
from handoffs.models import Role
from handoffs.protocol.approval_rules import RuleBody, read_rule
from handoffs.protocol.events import check_limits

router = Router(tags=["Approval rules"])
keys_router = Router(tags=["Approval rules"])


class ApprovalRule(BaseModel):
    name: str
    askedBy: str
    unless: Any
    approvals: int
    allowEdit: bool
    peopleOnly: bool
    expiresInMs: int | None


class KeySet(BaseModel):
    keys: list[dict[str, str]]


@router.get("/approval-rules", response={**replies.errors(), 200: replies.Page[ApprovalRule]})
def list_approval_rules(request: HttpRequest, paging: Query[Paging]) -> HttpResponse:
    """In the order in which they were created."""
    rows = caller(request).project.approval_rules.filter(id__gt=paging.cursor or 0).order_by("id")
    return page(paging, rows[: paging.size + 1], lambda row: row.rule.view(), lambda row: row.pk)


@router.get("/approval-rules/{id:name}", response={**replies.errors(404), 200: ApprovalRule})
def get_approval_rule(request: HttpRequest, name: str) -> HttpResponse:
    if rule := rules.find_rule(caller(request).project_id, name):
        return reply(rule.view())
    raise missing("approval rule", name)


@router.put(
    "/approval-rules/{id:name}",
    response={**replies.errors(400, 403, 404, 413), 200: ApprovalRule},
    openapi_extra=documented_body(RuleBody.model_json_schema()),
)
def put_approval_rule(request: HttpRequest, name: str) -> HttpResponse:
    """Creates or replaces it. Requests that are open can only become stricter."""
    token = caller(request, Role.ADMIN)
    body = body_json(request)
    check_limits({"rule": body}, limits())
    rule = read_rule(name, body)
    rules.store_rule(token.project, rule, sender_of(token))
    return reply(rule.view())


@router.delete("/approval-rules/{id:name}", response={**replies.errors(403, 404), 204: None})
def delete_approval_rule(request: HttpRequest, name: str) -> HttpResponse:
    """Requests that are open stay under it."""
    token = caller(request, Role.ADMIN)
    if not rules.delete_rule(token.project, name, sender_of(token)):
        raise missing("approval rule", name)
    return HttpResponse(status=204)


@keys_router.get("/jwks.json", auth=None, response={200: KeySet, 503: replies.Error})
def get_proof_keys(request: HttpRequest) -> HttpResponse:
    """The public keys that proofs are signed with, newest first. It needs no token."""
    response = reply(proofs.public_keys())
    response["Cache-Control"] = "no-cache"
    return response
