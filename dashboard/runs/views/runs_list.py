"""The runs list, and what needs attention across the project."""

import re
from datetime import datetime
from functools import lru_cache
from itertools import islice
from typing import Any, NamedTuple
from urllib.parse import urlencode

from django.db.models import F, Q, QuerySet
from django.http import HttpRequest, HttpResponse, QueryDict
from django.template.loader import render_to_string
from django.views.decorators.http import require_safe

from dashboard.accounts.access import Viewer, project_page, render_page
from dashboard.live.feeds import live_page, live_url
from dashboard.runs.status import statuses
from handoffs import clock
from handoffs.actions.escalations import raised
from handoffs.models import PacketRow, PresenceRow, Project, RefusalRow, RunRow
from handoffs.protocol.json_values import clean
from handoffs.protocol.timestamps import SECOND
from handoffs.queries.snapshots import snapshot
from rooms.first_break import describe_break

PAGE = 50
SEARCHED = 20_000
"""How many of the latest handoffs a search reads unless asked for all, as it runs on every key and every change."""

_RECENT = 24 * 3600 * SECOND
_MOST_WORDS, _RUNS_EXAMINED, _SHOWN = 8, 6, 3

_TROUBLED = Q(rejected__gt=0) | Q(unacknowledged__gt=0) | Q(faulty__gt=0)
_ENTANGLED = Q(state__contains='"entangled":true')
_VIEWS = {
    "": ("All", Q()),
    "problems": ("With problems", _TROUBLED | _ENTANGLED),
    "waiting": ("Waiting for a person", Q(waiting__gt=0)),
    "unacknowledged": ("Unacknowledged", Q(unacknowledged__gt=0)),
    "rejected": ("Rejected", Q(rejected__gt=0)),
    "unfinished": ("Unfinished", Q(finished=False)),
    "finished": ("Finished", Q(finished=True)),
}


@project_page()
@require_safe
def runs_page(request: HttpRequest, viewer: Viewer) -> HttpResponse:
    context = _context(viewer, request.GET) | {"section": "runs", "live_url": live_url(viewer, "runs", request.GET)}
    return render_page(request, viewer, "runs/list.html", context)


@live_page("runs")
def runs_fragments(viewer: Viewer, query: QueryDict) -> str:
    return render_to_string("runs/list_body.html", _context(viewer, query) | {"oob": True})


def _context(viewer: Viewer, query: QueryDict) -> dict[str, Any]:
    project, now = viewer.project, clock.now()
    chosen = {key: clean(text).strip()[:400] for key in ("q", "show", "tag", "all") if (text := query.get(key))}
    runs = RunRow.objects.filter(project=project)
    found = runs.filter(_VIEWS.get(chosen.get("show", ""), _VIEWS[""])[1])
    words = chosen.get("q", "").split()[:_MOST_WORDS]
    searched_since = _arrival_of_last_searched(project) if words and "all" not in chosen else None
    for word in words:
        found = found.filter(_mentions(project, word, searched_since))
    if "tag" in chosen:
        found = found.filter(tags__regex=f"(^|\n){re.escape(chosen['tag'])}(\n|$)")
    before = query.get("before", "")
    if before.isdecimal() and len(before) < 19:
        found = found.filter(opened__lt=int(before))
    rows = list(found.order_by("-opened")[: PAGE + 1])
    listed = [(row, row.run, _failures(project, row)) for row in rows[:PAGE]]
    if chosen.get("show") == "problems":
        listed = [(row, run, failures) for row, run, failures in listed if _is_troubled(row, failures)]

    status = statuses(project.pk, (run for _, run, _ in listed), now)

    def link(**changes: object) -> str:
        return "?" + urlencode({key: value for key, value in (chosen | changes).items() if value})

    return {
        "viewer": viewer,
        "project": project,
        "runs": [(row, run, failures, status[run.id]) for row, run, failures in listed],
        "has_runs": bool(rows) or runs.exists(),
        "chosen": chosen,
        "views": [(label, link(show=key), key == chosen.get("show", "")) for key, (label, _) in _VIEWS.items()],
        "older": link(before=rows[-2].opened) if len(rows) > PAGE else None,
        "newest": link() if before else None,
        "searched": SEARCHED if searched_since else None,
        "search_all": link(all=1),
        "no_tag": link(tag=None),
        "refusals": list(RefusalRow.objects.filter(project=project).order_by("-id")[:PAGE]),
        "recent": now - _RECENT,
        **_attention(project, runs, now),
    }


class _Failures(NamedTuple):
    """A run's packets that have an error, other than those that were rejected, unacknowledged or held."""

    open: int
    recovered: int = 0


def _is_troubled(row: RunRow, failures: _Failures) -> bool:
    return bool(row.rejected or row.unacknowledged or failures.open)


def _failures(project: Project, row: RunRow) -> _Failures:
    if not (row.run.needs_lineage or (row.faulty and row.run.has_repairs)):
        return _Failures(row.faulty)
    return _failures_by_lineage(project, project.created_at, row.run_id, row.version)


@lru_cache(maxsize=4096)
def _failures_by_lineage(project: Project, _born: datetime, run_id: str, _version: int) -> _Failures:
    """A contradiction, a child beyond its parent's authority, or a repair shows only when the whole run is read."""
    found = snapshot(project, run_id)
    if found is None:
        return _Failures(0)
    lineage, counted_apart = found.lineage, ("rejected", "unacknowledged", "held")
    failed = {key for key in lineage.broken if found.packets[key].state.delivery not in counted_apart}
    return _Failures(len(failed - lineage.handled), len(failed & lineage.handled))


def _arrival_of_last_searched(project: Project) -> int | None:
    """None if there are no more handoffs than a search reads."""
    latest = PacketRow.objects.filter(project=project, received__isnull=False).order_by("-received")
    arrivals = list(latest.values_list("received", flat=True)[SEARCHED - 1 : SEARCHED + 1])
    return arrivals[0] if len(arrivals) == 2 else None


def _mentions(project: Project, word: str, since: int | None) -> Q:
    def containing(*columns: str) -> Q:
        # SQLite's LIKE ignores the case of ASCII letters only. Its regular expressions know them all, and are slower.
        lookup, value = ("icontains", word) if word.isascii() else ("iregex", re.escape(word))
        return Q(*((f"{column}__{lookup}", value) for column in columns), _connector=Q.OR)

    packets = PacketRow.objects.filter(containing("source", "target", "objective"), project=project)
    agents = PresenceRow.objects.filter(containing("agent"), project=project)
    if since:
        packets = packets.filter(received__gte=since)
        agents = agents.filter(run_id__in=RunRow.objects.filter(project=project, updated__gte=since).values("run_id"))
    return (
        containing("name", "run_id", "tags")
        | Q(run_id__in=PacketRow.objects.filter(project=project, packet_id=word).values("run_id"))
        | Q(run_id__in=packets.values("run_id"))
        | Q(run_id__in=agents.values("run_id"))
    )


def _attention(project: Project, runs: QuerySet[RunRow], now: int) -> dict[str, Any]:
    """Open questions, and what is still wrong in the runs that were troubled most lately."""
    waiting = raised(project.pk).filter(status="open")
    asked = [row.escalation for row in waiting.order_by(F("due").asc(nulls_last=True), "raised_seq")[:_SHOWN]]
    recent = runs.filter(_TROUBLED | _ENTANGLED, updated__gt=now - _RECENT).order_by("-updated")[:PAGE]
    troubled = (row for row in recent if _is_troubled(row, _failures(project, row)))
    silent, broken = [], []
    for row in islice(troubled, _RUNS_EXAMINED):
        if found := snapshot(project, row.run_id):
            lineage = found.lineage
            unanswered = (found.packets[key] for key in lineage.broken - lineage.handled)
            silent += [(found.run, each) for each in unanswered if each.state.delivery == "unacknowledged"]
            if (first := describe_break(found)) and first.finding.code != "unacknowledged":
                broken.append((found.run, first))
    silent.sort(key=lambda pair: pair[1].order, reverse=True)
    return {"asked": asked, "asked_count": waiting.count(), "silent": silent[:_SHOWN], "broken": broken[:_SHOWN]}
