"""Contracts."""

from django.http import HttpRequest, HttpResponse
from ninja import Query, Router

from dashboard.api import replies
from dashboard.api.auth import caller
from dashboard.api.errors import missing, reply
from dashboard.api.requests import Paging, body_json, documented_body, page
from handoffs.actions.contracts import store_contracts
from handoffs.actions.tokens import sender_of
from handoffs.ingest.submit import limits
from handoffs.models import ContractRow, Role
from handoffs.protocol.contracts import body_schema, read_contract
from handoffs.protocol.events import check_limits

router = Router(tags=["Contracts"])


@router.get("/contracts", response={**replies.errors(), 200: replies.Page[replies.Contract]})
def list_contracts(request: HttpRequest, paging: Query[Paging]) -> HttpResponse:
    """Every version, in the order in which they were stored."""
    rows = ContractRow.objects.filter(project=caller(request).project, id__gt=paging.cursor or 0).order_by("id")
    return page(paging, rows[: paging.size + 1], lambda row: row.contract.view(), lambda row: row.pk)


@router.get("/contracts/{id:name}/{version}", response={**replies.errors(404), 200: replies.Contract})
def get_contract(request: HttpRequest, name: str, version: int) -> HttpResponse:
    row = ContractRow.objects.filter(project=caller(request).project, name=name, version=version).first()
    if row is None:
        raise missing("contract", f"{name}@{version}")
    return reply(row.contract.view())


@router.put(
    "/contracts/{id:name}/{version}",
    response={**replies.errors(400, 403, 404, 409, 413), 200: replies.Contract},
    openapi_extra=documented_body(body_schema()),
)
def put_contract(request: HttpRequest, name: str, version: int) -> HttpResponse:
    """A version never changes: the same body again is 200, and another body is 409."""
    token = caller(request, Role.ADMIN)
    body = body_json(request)
    check_limits({"contract": body}, limits())
    contract = read_contract(name, version, body)
    store_contracts(token.project_id, [contract], sender_of(token))
    return reply(contract.view())
