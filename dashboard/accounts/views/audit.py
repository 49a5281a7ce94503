"""The audit, as a page and as CSV."""

import csv
import io
import re
from collections.abc import Iterator

from django import forms
from django.db.models import Q, QuerySet
from django.http import HttpRequest, HttpResponse, StreamingHttpResponse
from django.utils.http import content_disposition_header
from django.utils.text import slugify
from django.views.decorators.http import require_safe

from dashboard.accounts.access import Viewer, project_page, render_page
from dashboard.accounts.models import AuditEntry
from dashboard.server.threads import streamed
from handoffs.models import Role
from handoffs.queries.text_search import containing

_PAGE = 100
_BATCH = 500
# Where a cell could start: a spreadsheet set up for semicolons or tabs splits there, and ignores our quotes.
_FORMULA_START = re.compile(r"""(?:^|(?<=[;\t\r\n]))(?=[ "]*[=+\-@＝＋－＠])|^(?=\s)""")


class _Filters(forms.Form):
    q = forms.CharField(required=False)
    action = forms.CharField(required=False)
    before = forms.IntegerField(required=False, min_value=1, max_value=2**63 - 1)


def _visible(viewer: Viewer) -> QuerySet[AuditEntry]:
    ours = Q(project=viewer.project)
    return AuditEntry.objects.filter(ours | Q(project=None) if viewer.user.is_superuser else ours)


def _matching(request: HttpRequest, viewer: Viewer) -> tuple[QuerySet[AuditEntry], dict[str, str]]:
    form = _Filters(request.GET)
    form.is_valid()
    wanted = form.cleaned_data
    entries = _visible(viewer)
    if wanted.get("action"):
        entries = entries.filter(action=wanted["action"])
    if text := wanted.get("q"):
        entries = entries.filter(containing(text, "who", "subject", "detail"))
    if wanted.get("before"):
        entries = entries.filter(pk__lt=wanted["before"])
    return entries, wanted


@project_page(Role.ADMIN)
@require_safe
def list_entries(request: HttpRequest, viewer: Viewer) -> HttpResponse:
    matching, filters = _matching(request, viewer)
    entries = list(matching.order_by("-pk")[: _PAGE + 1])
    actions = _visible(viewer).order_by("action").values_list("action", flat=True)
    context = {
        "section": "settings",
        "tab": "audit",
        "entries": entries[:_PAGE],
        "older": entries[_PAGE - 1].pk if len(entries) > _PAGE else None,
        "actions": actions.distinct(),
        "filters": filters,
    }
    return render_page(request, viewer, "accounts/settings/audit.html", context)


@project_page(Role.ADMIN)
@require_safe
def export_entries(request: HttpRequest, viewer: Viewer) -> StreamingHttpResponse:
    filename = f"audit-{slugify(viewer.project.name) or 'project'}.csv"
    return StreamingHttpResponse(
        streamed(csv_chunks(_matching(request, viewer)[0])),
        content_type="text/csv; charset=utf-8",
        headers={"Content-Disposition": content_disposition_header(True, filename)},
    )


def csv_chunks(entries: QuerySet[AuditEntry]) -> Iterator[str]:
    """Oldest first, with no cursor left open between chunks."""
    # Without the byte order mark, Excel does not take the file for UTF-8.
    yield "\ufefftime,who,action,subject,detail\r\n"
    after = 0
    while batch := list(entries.filter(pk__gt=after).order_by("pk")[:_BATCH]):
        text = io.StringIO()
        for entry in batch:
            cells = (f"{entry.at:%Y-%m-%dT%H:%M:%SZ}", entry.who, entry.action, entry.subject, entry.detail)
            csv.writer(text, quoting=csv.QUOTE_ALL).writerow(_FORMULA_START.sub("'", cell) for cell in cells)
        yield text.getvalue()
        after = batch[-1].pk
