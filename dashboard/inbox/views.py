"""The inbox: open requests by nearest expiry, settled ones by search, and one of them in full."""

import json
from typing import Any

from django.db.models import Exists, F, OuterRef, Q, QuerySet
from django.http import Http404, HttpRequest, HttpResponse, QueryDict
from django.template.loader import render_to_string
from django.views.decorators.http import require_safe

from dashboard.accounts.access import Viewer, project_page, render_page
from dashboard.inbox.cards import Request
from dashboard.links import link
from dashboard.live.feeds import live_page, live_url
from handoffs.actions import escalations
from handoffs.models import EscalationRow, EventRow
from handoffs.notifications import failures
from handoffs.protocol.json_values import clean, dump

_PAGE = 50
# A held handoff's receiver learns of the decision from the packet, and need never read the escalation.
_COLLECTED_OR_HELD = Q(state__contains='"collected":true') | Q(state__contains='"at_gate":true')
_OUTCOMES = {
    "approved": ("Approved", Q(status="approved")),
    "rejected": ("Rejected", Q(status="rejected")),
    "answered": ("Answered", Q(status="answered")),
    "expired": ("Expired", Q(status="expired")),
    "withdrawn": ("Withdrawn", Q(status="withdrawn")),
    "uncollected": ("Not collected", Q(decided_by__isnull=False) & ~_COLLECTED_OR_HELD),
}


def request_for(viewer: Viewer, escalation_id: str) -> Request:
    escalation = escalations.find_escalation(viewer.project.pk, escalation_id)
    if escalation is None:
        raise Http404
    return Request(viewer, escalation)


@project_page()
@require_safe
def inbox(request: HttpRequest, viewer: Viewer, escalation_id: str | None = None) -> HttpResponse:
    query = request.GET.copy()
    if escalation_id:
        query["request"] = request_for(viewer, escalation_id).escalation.id
    return render_inbox(request, viewer, query)


def render_inbox(
    request: HttpRequest, viewer: Viewer, query: QueryDict, status: int = 200, **more: object
) -> HttpResponse:
    query, chosen = query.copy(), bool(query.get("request"))
    if not chosen and (first := _rows(viewer, query).first()):
        # Fixed now, so that no update puts another request under the reader's hand.
        query["request"] = first.escalation_id
    frame = {"section": "inbox", "chosen": chosen, "live_url": live_url(viewer, "inbox", query)}
    return render_page(request, viewer, "inbox/inbox.html", _context(viewer, query) | frame | more, status)


@live_page("inbox", personal=True)
def _live(viewer: Viewer, query: QueryDict) -> str:
    context = _context(viewer, query) | {"oob": True}
    parts = ("inbox/list.html", "inbox/detail.html", "notifications/failing.html")
    return "".join(render_to_string(part, context) for part in parts)


@project_page()
@require_safe
def download(request: HttpRequest, viewer: Viewer, escalation_id: str) -> HttpResponse:
    (view,) = escalations.views(viewer.project.pk, [request_for(viewer, escalation_id).escalation])
    headers = {"Content-Disposition": 'attachment; filename="request.json"'}
    return HttpResponse(json.dumps(view, indent=2), content_type="application/json", headers=headers)


def _context(viewer: Viewer, query: QueryDict) -> dict[str, Any]:
    project = viewer.project
    number = query.get("page", "")
    page = max(1, int(number)) if number.isdecimal() and len(number) < 7 else 1
    rows = list(_rows(viewer, query)[(page - 1) * _PAGE : page * _PAGE + 1])
    filters = {key: clean(query.get(key, "")) for key in ("show", "q", "outcome")}

    def here(page: int, **more: str) -> str:
        return link("inbox", project.name, **filters, page=page if page > 1 else None, **more)

    wanted = clean(query.get("request", ""))
    selected = escalations.find_escalation(project.pk, wanted) if wanted else None
    waiting = escalations.raised(project.pk).filter(status="open")
    newest = waiting.order_by("-raised_seq").first()
    following = _by_expiry(waiting).first() if selected and selected.state != "open" else None
    return {
        "project": project,
        "viewer": viewer,
        "failing_rules": failures.warnings(project.pk),
        "filters": filters,
        "is_history": filters["show"] == "decided",
        "outcomes": {key: label for key, (label, _) in _OUTCOMES.items()},
        "entries": [(Request(viewer, row.escalation), here(page, request=row.escalation_id)) for row in rows[:_PAGE]],
        "earlier": here(page - 1) if page > 1 else None,
        "later": here(page + 1) if len(rows) > _PAGE else None,
        "back": here(page),
        "it": Request(viewer, selected) if selected else None,
        "missing": wanted and not selected,
        "newest": newest,
        "following": following,
    }


def _by_expiry(rows: QuerySet[EscalationRow]) -> QuerySet[EscalationRow]:
    return rows.order_by(F("due").asc(nulls_last=True), "raised_seq")


def _rows(viewer: Viewer, query: QueryDict) -> QuerySet[EscalationRow]:
    rows = escalations.raised(viewer.project.pk)
    if query.get("show") != "decided":
        return _by_expiry(rows.filter(status="open"))
    if outcome := _OUTCOMES.get(query.get("outcome", "")):
        rows = rows.filter(outcome[1])
    events = EventRow.objects.filter(project=viewer.project, seq=OuterRef("raised_seq"))
    for word in clean(query.get("q", ""))[:200].split()[:8]:
        columns = ("question", "asker", "decided_by", "note", "escalation_id", "run_id")
        in_a_column = Q(*((f"{column}__icontains", word) for column in columns), _connector=Q.OR)
        rows = rows.filter(in_a_column | Exists(events.filter(body__icontains=dump(word)[1:-1])))
    return rows.exclude(status="open").order_by("-settled", "-raised_seq")
