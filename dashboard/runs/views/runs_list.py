"""The runs list, and what needs attention across the project."""

from typing import Any

from django.db.models import F
from django.http import HttpRequest, HttpResponse, QueryDict
from django.template.loader import render_to_string
from django.views.decorators.http import require_safe

from dashboard.accounts.access import Viewer, project_page, render_page
from dashboard.connecting.arrivals import WITHOUT_AGENT
from dashboard.live.feeds import live_page, live_url
from dashboard.problems.charts import chart_of
from dashboard.runs.filters import PERIODS, VIEWS, Filters
from dashboard.runs.status import statuses
from handoffs import clock
from handoffs.actions.escalations import raised
from handoffs.models import Project, RefusalRow, RunRow
from handoffs.problems import queries
from handoffs.problems.models import State
from handoffs.problems.reviewing import catch_up
from handoffs.protocol.timestamps import SECOND

PAGE = 50

_RECENT = 24 * 3600 * SECOND
_SHOWN = 3
_NO_AGENT, _EXAMINED = "no-agent", 1_000
"""Traces with no agent have a tab of their own, while there is one among so many of the latest runs."""


@project_page()
@require_safe
def runs_page(request: HttpRequest, viewer: Viewer) -> HttpResponse:
    catch_up(viewer.project.pk)
    context = _context(viewer, request.GET) | {"section": "runs", "live_url": live_url(viewer, "runs", request.GET)}
    return render_page(request, viewer, "runs/list.html", context)


@live_page("runs")
def runs_fragments(viewer: Viewer, query: QueryDict) -> str:
    return render_to_string("runs/list_body.html", _context(viewer, query) | {"oob": True})


def _context(viewer: Viewer, query: QueryDict) -> dict[str, Any]:
    project, now = viewer.project, clock.now()
    filters = Filters.read(project, query)
    chosen, link = filters.chosen, filters.link
    found, all_runs = filters.runs(now), RunRow.objects.filter(project=project)
    views = {key: label for key, (label, _) in VIEWS.items()}
    if chosen.get("show") == _NO_AGENT:
        found = found.filter(WITHOUT_AGENT)
    elif "q" not in chosen:
        found = found.exclude(WITHOUT_AGENT)
    latest = all_runs.order_by("-opened").values("pk")[:_EXAMINED]
    if chosen.get("show") == _NO_AGENT or RunRow.objects.filter(WITHOUT_AGENT, pk__in=latest).exists():
        views[_NO_AGENT] = "No agent"
    page = found
    before = query.get("before", "")
    if before.isdecimal() and len(before) < 19:
        page = found.filter(opened__lt=int(before))
    rows = list(page.order_by("-opened")[: PAGE + 1])
    listed = rows[:PAGE]
    summaries = queries.summaries_of(project, listed)
    broken = {run_id for run_id, summary in summaries.items() if summary.broken_by}
    status = statuses(project.pk, (row.run for row in listed), broken, now)
    breakers = queries.breakers(project.pk, chosen.get("brokenBy"))
    searched = chosen.get("q", "").strip()
    return {
        "viewer": viewer,
        "project": project,
        "runs": [(row, row.run, summaries[row.run_id], status[row.run_id]) for row in listed],
        "total": found.count() if before or len(rows) > PAGE else len(rows),
        "has_runs": bool(rows) or all_runs.exclude(WITHOUT_AGENT).exists(),
        "chosen": chosen,
        "unsearched": filters.unsearched,
        "views": [(label, link(show=key), key == chosen.get("show", "")) for key, label in views.items()],
        "breakers": breakers.items(),
        "releases": queries.releases(project.pk, chosen.get("release")),
        "periods": [(key, label) for key, (label, _) in PERIODS.items()],
        "problem": queries.problems_of(project.pk).filter(problem_id=chosen["problemId"]).first()
        if "problemId" in chosen
        else None,
        "searched_breaker": searched in breakers and "brokenBy" not in chosen and link(q=None, brokenBy=searched),
        "older": link(before=rows[-2].opened) if len(rows) > PAGE else None,
        "newest": link() if before else None,
        "without": {key: link(**{key: None}) for key in ("tag", "problemId")},
        # Each is completed by the template.
        "with": {key: f"{link(**{key: None})}&{key}=".replace("?&", "?") for key in ("tag", "release", "brokenBy")},
        "refusals": list(RefusalRow.objects.filter(project=project).order_by("-id")[:PAGE]),
        "recent": now - _RECENT,
        "backlog": queries.backlog(project.pk),
        "lists_a_break": any(each.broken_by for each in summaries.values()),
        **_attention(project, now),
    }


def _attention(project: Project, now: int) -> dict[str, Any]:
    """Open questions, and the open problems that were seen most lately."""
    waiting = raised(project.pk).filter(status="open")
    asked = [row.escalation for row in waiting.order_by(F("due").asc(nulls_last=True), "raised_seq")[:_SHOWN]]
    problems = queries.problems_of(project.pk).filter(state=State.OPEN)
    # Those that broke something come before mere warnings.
    latest = sorted(
        problems.order_by("-last_seen")[:PAGE], key=lambda each: each.last_seen < now - _RECENT or not each.breaks
    )
    return {
        "asked": asked,
        "asked_count": waiting.count(),
        "problems": [(each, chart_of(each, now)) for each in latest[:_SHOWN]],
        "problem_count": problems.count(),
        "unsettled": queries.may_have_broken(project.pk),
    }
