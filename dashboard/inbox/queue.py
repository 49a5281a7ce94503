"""The inbox's list: open requests by nearest expiry, or settled ones by search."""

from functools import cached_property

from django.db.models import F, Q, QuerySet
from django.http import QueryDict

from dashboard.accounts.access import Viewer
from dashboard.approvals import search
from dashboard.inbox.cards import Request
from dashboard.links import link
from handoffs.actions import escalations
from handoffs.models import EscalationRow
from handoffs.protocol.escalations import Escalation
from handoffs.protocol.json_values import clean

PAGE = 50
# A held handoff's receiver learns of the decision from the packet, and need never read the escalation.
_COLLECTED_OR_HELD = Q(state__contains='"collected":true') | Q(state__contains='"at_gate":true')
OUTCOMES = {
    "approved": ("Approved", Q(status="approved")),
    "rejected": ("Rejected", Q(status="rejected")),
    "answered": ("Answered", Q(status="answered")),
    "expired": ("Expired", Q(status="expired")),
    "withdrawn": ("Withdrawn", Q(status="withdrawn")),
    "uncollected": ("Not collected", Q(decided_by__isnull=False) & ~_COLLECTED_OR_HELD),
}


class Queue:
    def __init__(self, viewer: Viewer, query: QueryDict) -> None:
        self.viewer = viewer
        self.filters = {key: clean(query.get(key, "")) for key in ("show", "q", "outcome")}
        self.is_history = self.filters["show"] == "decided"

    def link(self, page: int = 1, request: str | None = None) -> str:
        return link("inbox", self.viewer.project.name, **self.filters, page=page if page > 1 else None, request=request)

    def request(self, escalation: Escalation) -> Request:
        return Request(self.viewer, escalation, self.has_deciders)

    @cached_property
    def has_deciders(self) -> bool:
        return self.viewer.project.room_deciders.exists()

    @cached_property
    def rows(self) -> QuerySet[EscalationRow]:
        rows = escalations.raised(self.viewer.project.pk)
        if self.is_history:
            if outcome := OUTCOMES.get(self.filters["outcome"]):
                rows = rows.filter(outcome[1])
            return search.matching(rows, self.filters["q"]).exclude(status="open").order_by("-settled", "-raised_seq")
        rows = rows.filter(status="open").order_by(F("due").asc(nulls_last=True), "raised_seq")
        if self.filters["show"] == "yours":
            return rows.exclude(pk__in=[row.pk for row in rows if not self.request(row.escalation).waits_for_viewer])
        return rows

    def page_of(self, escalation: Escalation) -> int:
        """The page that it is on, or was on while it was open."""
        if self.is_history:
            return self.rows.filter(self._before(escalation)).count() // PAGE + 1 if escalation.settled else 1
        earlier = self.rows.filter(self._before(escalation)).count()
        return max(0, min(earlier, self.rows.count() - 1)) // PAGE + 1

    def neighbours(self, escalation: Escalation) -> tuple[str | None, str | None]:
        """Links to the requests before and after it. After the last one is settled, the first comes next."""
        others, before = self.rows.exclude(escalation_id=escalation.id), self._before(escalation)
        ids = others.values_list("escalation_id", flat=True)
        earlier, later = ids.filter(before).last(), ids.exclude(before).first()
        if later is None and escalation.state != "open" and not self.is_history:
            later = ids.first()
        return earlier and self.link(request=earlier), later and self.link(request=later)

    def _before(self, each: Escalation) -> Q:
        seq = each.raised_seq or 0
        if self.is_history:
            return Q(settled__gt=each.settled or 0) | Q(settled=each.settled or 0, raised_seq__gt=seq)
        if each.expires is None:
            return Q(due__isnull=False) | Q(raised_seq__lt=seq)
        due = max(each.expires, each.not_before)
        return Q(due__lt=due) | Q(due=due, raised_seq__lt=seq)
