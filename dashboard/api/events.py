"""Sending events, and reading the log."""

from itertools import chain

from django.db.models import QuerySet
from django.http import HttpRequest, HttpResponse
from ninja import Query, Router

from dashboard.api import replies
from dashboard.api.auth import caller, run_for
from dashboard.api.errors import reply
from dashboard.api.requests import Id, Paging, body_bytes, documented_body, page
from handoffs.actions.tokens import sender_of
from handoffs.formats import request_bodies
from handoffs.formats.registry import Item
from handoffs.ingest import submit
from handoffs.ingest.checking_ahead import check_ahead
from handoffs.models import EventRow, RefusalRow, Role
from handoffs.protocol import event_schemas, timestamps
from handoffs.protocol.events import Event
from handoffs.protocol.json_values import Json
from handoffs.store import log, priority

router = Router(tags=["Events"])

_EVENT = event_schemas.ENVELOPE.json_schema() | {
    "example": {
        "event": "packet.created",
        "runId": "r1",
        "packetId": "p1",
        "actor": "planner",
        "details": {"target": "coder", "objective": "Add CSV export", "expectedOutput": "A pull request"},
    }
}


@router.post(
    "/events",
    response={**replies.errors(400, 403, 413), 200: replies.Receipt, 422: replies.Receipt | replies.Error},
    openapi_extra=documented_body({"anyOf": [_EVENT, {"type": "array", "items": _EVENT}]}),
)
def send_events(request: HttpRequest, runId: Id | None = None) -> HttpResponse:
    """One item, an array, `{"events": [...]}` or JSON Lines, gzipped or not. The receipt comes after the commit."""
    token = caller(request, Role.AGENT)
    items = _read(token.project_id, body_bytes(request))
    receipt = submit.submit(token.project_id, items, sender_of(token), runId).result()
    return reply(receipt.view(), 422 if receipt.all_refused else 200)


def _read(project_id: int, body: bytes) -> list[Item]:
    with priority.computing(len(body)):
        items = submit.read_items(request_bodies.split(body, submit.limits()))
        check_ahead(project_id, items)
    return items


@router.get("/events", response={**replies.errors(), 200: replies.Page[replies.Event]})
def list_events(
    request: HttpRequest, paging: Query[Paging], packetId: Id | None = None, taskId: Id | None = None
) -> HttpResponse:
    """The project's log, or the part of it about one packet or one task."""
    wanted = {"packet_id": packetId, "task_id": taskId}
    rows = EventRow.objects.filter(
        project=caller(request).project, **{key: value for key, value in wanted.items() if value}
    )
    return _log_page(rows, paging)


@router.get("/runs/{id:run_id}/events", response={**replies.errors(404), 200: replies.Page[replies.Event]})
def list_run_events(request: HttpRequest, run_id: str, paging: Query[Paging]) -> HttpResponse:
    run = run_for(caller(request), run_id)
    return _log_page(EventRow.objects.filter(project_id=run.project_id, run_id=run_id), paging)


@router.get("/refusals", response={**replies.errors(), 200: replies.Page[replies.Refusal]})
def list_refusals(request: HttpRequest, paging: Query[Paging]) -> HttpResponse:
    """The latest items that were refused, newest first."""
    rows = RefusalRow.objects.filter(project=caller(request).project).order_by("-id")
    return page(paging, rows.filter(id__lt=paging.cursor) if paging.cursor else rows, _refusal, lambda row: row.pk)


def _log_page(rows: QuerySet[EventRow], paging: Paging) -> HttpResponse:
    return page(paging, chain.from_iterable(log.batches(rows, paging.cursor or 0)), Event.view, lambda event: event.seq)


def _refusal(row: RefusalRow) -> Json:
    said = {"subject": row.subject, "code": row.code, "message": row.message}
    return {"receivedAt": timestamps.iso(row.received), "sentBy": row.sent_by, **said}
