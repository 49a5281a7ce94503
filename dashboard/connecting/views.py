"""The page for one framework: its lines to paste, a token, and what has arrived."""

import shlex
from typing import Any

from django.http import Http404, HttpRequest, HttpResponse, QueryDict
from django.template.loader import render_to_string
from django.views.decorators.http import require_http_methods

from dashboard.accounts import tokens
from dashboard.accounts.access import Viewer, project_page, render_page
from dashboard.accounts.views import shown_once
from dashboard.connecting.arrivals import latest_arrival
from dashboard.connecting.frameworks import FRAMEWORKS
from dashboard.links import link
from dashboard.live.feeds import live_page, live_url
from handoffs import clock
from handoffs.models import Role
from handoffs.protocol.timestamps import SECOND

_LATELY = 10 * 60 * SECOND


@project_page()
@require_http_methods(["GET", "HEAD", "POST"])
def connect_page(request: HttpRequest, viewer: Viewer, framework: str) -> HttpResponse:
    if framework not in FRAMEWORKS:
        raise Http404
    project, chosen = viewer.project, FRAMEWORKS[framework]
    if request.method == "POST":
        viewer.require(Role.ADMIN)
        secret = tokens.issue(project, viewer.user.username, Role.AGENT, f"{chosen.name} app", maker=viewer.sender)
        return shown_once.redirect_with(request, link("connect", project.name, framework), secret)
    context = _arrival(viewer) | {
        "section": "runs",
        "live_url": live_url(viewer, "connect"),
        "framework": chosen,
        "secret": shown_once.carried(request),
        "address": shlex.quote(shown_once.address(request)),
        "quoted_project": shlex.quote(project.name),
    }
    return shown_once.forget(request, render_page(request, viewer, "connecting/page.html", context))


@live_page("connect")
def connect_fragments(viewer: Viewer, query: QueryDict) -> str:
    return render_to_string("connecting/status.html", _arrival(viewer) | {"oob": True})


def _arrival(viewer: Viewer) -> dict[str, Any]:
    return {"project": viewer.project, "arrival": latest_arrival(viewer.project, since=clock.now() - _LATELY)}
