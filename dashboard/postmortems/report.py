"""A post-mortem as one file that needs nothing else."""

import re
from functools import cache
from pathlib import Path
from typing import Literal

from django.contrib.staticfiles import finders
from django.http import HttpResponse
from django.template.loader import render_to_string
from django.utils.http import content_disposition_header
from django.utils.safestring import SafeString, mark_safe
from django.utils.text import slugify

from dashboard.postmortems.contributions import contributions_to
from dashboard.postmortems.draft import Draft
from dashboard.postmortems.markdown_report import as_markdown
from handoffs import clock
from handoffs.models import Project
from handoffs.queries.snapshots import Snapshot

_STYLES = ("tokens", "base", "components", "pictures", "post-mortems", "report")
_POLICY = "default-src 'none'; style-src 'unsafe-inline'; base-uri 'none'; form-action 'none'"


def report_response(
    project: Project, run: Snapshot, kind: Literal["html", "md"], download: bool = True
) -> HttpResponse:
    draft, written = Draft(run), contributions_to(project.pk, run.run.id)
    if kind == "md":
        response = HttpResponse(as_markdown(project, draft, written), content_type="text/markdown; charset=utf-8")
    else:
        context = {
            "project": project,
            "run": run.run,
            "draft": draft,
            "written": written,
            "comments": [(each, draft.handoffs.get(each.packet_id)) for each in written.comments],
            "styles": _styles(),
            "policy": _POLICY,
            "now": clock.now(),
            "standalone": True,
        }
        response = HttpResponse(render_to_string("postmortems/report.html", context))
    name = f"post-mortem-{slugify(run.run.title)[:80] or 'run'}.{kind}"
    response["Content-Disposition"] = content_disposition_header(download, name) or ""
    response["Content-Security-Policy"] = f"{_POLICY}; frame-ancestors 'none'"
    return response


@cache
def _styles() -> SafeString:
    sheets = (Path(str(finders.find(f"css/{name}.css"))).read_text("utf-8") for name in _STYLES)
    return mark_safe(re.sub(r"/\*.*?\*/\s*", "", "".join(sheets), flags=re.DOTALL))
