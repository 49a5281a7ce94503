"""The inbox: open requests by nearest expiry, settled ones by search, and one of them in full."""

import json
from typing import Any

from django.http import Http404, HttpRequest, HttpResponse, QueryDict
from django.template.loader import render_to_string
from django.views.decorators.http import require_safe

from dashboard.accounts.access import Viewer, project_page, render_page
from dashboard.inbox.cards import Request
from dashboard.inbox.queue import OUTCOMES, PAGE, Queue
from dashboard.live.feeds import live_page, live_url
from handoffs.actions import escalations
from handoffs.notifications import failures
from handoffs.protocol.json_values import clean
from handoffs.queries.escalation_views import EscalationViews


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
    query, chosen, queue = query.copy(), bool(query.get("request")), Queue(viewer, query)
    if not chosen and (first := queue.rows[((_page(query) or 1) - 1) * PAGE :].first()):
        query["request"] = first.escalation_id
    context = _context(queue, query)
    # The request and the page are fixed now, so that no update puts others under the reader's hand.
    query["page"] = str(context["page"])
    is_shared = queue.has_deciders or queue.filters["show"] == "yours" or viewer.project.approval_rules.exists()
    frame = {
        "section": "inbox",
        "chosen": chosen,
        "live_url": live_url(viewer, "inbox", query),
        "offers_yours": is_shared and viewer.may_decide,
    }
    return render_page(request, viewer, "inbox/inbox.html", context | frame | more, status)


@live_page("inbox", personal=True)
def _live(viewer: Viewer, query: QueryDict) -> str:
    context = _context(Queue(viewer, query), query) | {"oob": True}
    parts = ("inbox/list.html", "inbox/detail.html", "notifications/failing.html")
    return "".join(render_to_string(part, context) for part in parts)


@project_page()
@require_safe
def download(request: HttpRequest, viewer: Viewer, escalation_id: str) -> HttpResponse:
    view = EscalationViews(viewer.project).of(request_for(viewer, escalation_id).escalation)
    headers = {"Content-Disposition": 'attachment; filename="request.json"'}
    return HttpResponse(json.dumps(view, indent=2), content_type="application/json", headers=headers)


def _page(query: QueryDict) -> int | None:
    number = query.get("page", "")
    return max(1, int(number)) if number.isdecimal() and len(number) < 7 else None


def _context(queue: Queue, query: QueryDict) -> dict[str, Any]:
    project, wanted = queue.viewer.project, clean(query.get("request", ""))
    selected = escalations.find_escalation(project.pk, wanted) if wanted else None
    page = _page(query) or (queue.page_of(selected) if selected else 1)
    rows = list(queue.rows[(page - 1) * PAGE : page * PAGE + 1])
    previous, following = queue.neighbours(selected) if selected else (None, None)
    return {
        "project": project,
        "viewer": queue.viewer,
        "failing_rules": failures.warnings(project.pk),
        "filters": queue.filters,
        "is_history": queue.is_history,
        "outcomes": {key: label for key, (label, _) in OUTCOMES.items()},
        "entries": [(queue.request(row.escalation), queue.link(page, row.escalation_id)) for row in rows[:PAGE]],
        "is_listed": any(row.escalation_id == wanted for row in rows[:PAGE]),
        "page": page,
        "earlier": queue.link(page - 1) if page > 1 else None,
        "later": queue.link(page + 1) if len(rows) > PAGE else None,
        "back": queue.link(page),
        "it": queue.request(selected) if selected else None,
        "missing": wanted and not selected,
        "newest": escalations.raised(project.pk).filter(status="open").order_by("-raised_seq").first(),
        "previous": previous,
        "following": following,
    }
