"""The page that compares a run with another."""

from typing import Any

from django.core.paginator import Paginator
from django.http import HttpRequest, HttpResponse
from django.views.decorators.http import require_safe

from dashboard.accounts.access import Viewer, project_page, render_page
from dashboard.postmortems.run_diff import Comparison
from dashboard.postmortems.views.pages import run_for
from handoffs.models import RunRow
from handoffs.protocol.json_values import brief, clean
from handoffs.protocol.runs import Run
from handoffs.queries.run_batches import stored_runs
from handoffs.queries.snapshots import Snapshot, snapshot
from handoffs.queries.text_search import containing
from rooms.scene_builder import build_scene

_PAIRS_A_PAGE, _RUNS_CONSIDERED, _PACKETS_CONSIDERED, _MOST_OFFERED = 50, 60, 10_000, 12


@project_page()
@require_safe
def compare(request: HttpRequest, viewer: Viewer, run_id: str) -> HttpResponse:
    ours, wanted = run_for(viewer, run_id), clean(request.GET.get("with", "")).strip()
    theirs = snapshot(viewer.project, wanted) if wanted and wanted != run_id else None
    context: dict[str, Any] = {"section": "runs", "run": ours.run, "wanted": wanted}
    if theirs:
        context |= _comparison(ours, theirs, request.GET.get("row"), request.GET.get("page"))
    else:
        context["offers"] = _offers(ours, wanted)
    return render_page(request, viewer, "postmortems/compare.html", context)


def _comparison(ours: Snapshot, theirs: Snapshot, row: str | None, page_number: str | None) -> dict[str, Any]:
    comparison = Comparison(ours, theirs)
    pairs, parting = comparison.pairs, comparison.parting()
    chosen = next((pair for index, pair in enumerate(pairs) if str(index) == row), parting)
    page = Paginator(pairs, _PAIRS_A_PAGE).get_page(
        page_number or (pairs.index(chosen) // _PAIRS_A_PAGE + 1 if chosen else 1)
    )
    our_handoffs, their_handoffs = ({each.id: each for each in build_scene(run).handoffs} for run in (ours, theirs))
    rows = [
        {
            "index": index,
            "pair": pair,
            "contrast": contrast,
            "sides": [pair.ours and our_handoffs[pair.ours.id], pair.theirs and their_handoffs[pair.theirs.id]],
        }
        for index, (pair, contrast) in enumerate(
            zip(page, comparison.contrasts(list(page)), strict=True), page.start_index() - 1
        )
    ]
    context: dict[str, Any] = {"other": theirs.run, "parting": parting, "chosen": chosen, "page": page, "rows": rows}
    context["our_name"], context["their_name"] = _names(ours.run, theirs.run)
    if parting is None:
        context["all_recorded"] = comparison.is_all_recorded()
    if chosen:
        (contrast,) = comparison.contrasts([chosen])
        context["contrast"] = contrast
        context["groups"] = {
            "Outcome": contrast.outcome,
            "What it was given": contrast.passed,
            "What it returned": contrast.returned,
        }
        titles = {"payload": "What it was given", "output": "What it returned"}
        context["not_compared"] = [titles[field] for field in contrast.not_recorded]
        context["faults"] = [
            [each for each in run.lineage.findings[packet.id][:5] if each.severity == "error"] if packet else []
            for run, packet in ((ours, chosen.ours), (theirs, chosen.theirs))
        ]
    return context


def _names(*runs: Run) -> list[str]:
    """Two runs that would be shown under one name are told apart by their ids."""
    titles = [brief(run.title, 60) for run in runs]
    if len(set(titles)) == len(titles):
        return titles
    return [f"{title} ({run.id})" if run.name else run.id for title, run in zip(titles, runs, strict=True)]


def _offers(ours: Snapshot, search: str) -> list[dict[str, Any]]:
    """Recent runs: those that share a route and did not break first, then by how alike their routes are."""
    rows = RunRow.objects.filter(project_id=ours.project_id, packets__gt=0).exclude(run_id=ours.run.id)
    if search:
        rows = rows.filter(containing(search, "name", "run_id"))
    run_ids, packets = [], 0
    for run_id, count in rows.order_by("-opened").values_list("run_id", "packets")[:_RUNS_CONSIDERED]:
        if packets < _PACKETS_CONSIDERED:
            run_ids.append(run_id)
            packets += count
    routes = {(each.source, each.target) for each in ours.packets.values()}
    ranked = []
    for stored in stored_runs(ours.project_id, run_ids):
        theirs = {(each.source, each.target) for each in stored.lineage.packets.values()}
        shared, broke = len(routes & theirs), stored.lineage.first_break is not None
        offer = {"run": stored.run, "broke": broke, "shared": shared, "routes": len(routes)}
        ranked.append(((not shared, broke, -shared / max(len(routes | theirs), 1)), offer))
    return [offer for _, offer in sorted(ranked, key=lambda each: each[0])[:_MOST_OFFERED]]
