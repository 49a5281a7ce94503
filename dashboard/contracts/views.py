from itertools import count
from typing import Any

from django.contrib import messages
from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.views.decorators.http import require_http_methods, require_POST, require_safe

from dashboard.accounts.access import Viewer, project_page, render_page
from dashboard.contracts.review import Review, difference, unmatched_ends
from dashboard.links import link
from handoffs.actions.contracts import all_contracts, store_contracts
from handoffs.formats.contract_files import as_yaml, read_contracts
from handoffs.models import ContractRow, PacketRow, Role
from handoffs.protocol.contracts import ANYONE, Contract
from handoffs.protocol.fields import MAX_NAME
from handoffs.protocol.json_values import clean
from handoffs.protocol.refusals import Refused
from handoffs.queries import recent_packets
from rooms.known_names import known_names

_SHOWN = 100


@project_page()
@require_safe
def contracts(request: HttpRequest, viewer: Viewer) -> HttpResponse:
    breaches = recent_packets.recent_breaches(viewer.project.pk)
    rows: dict[str, dict[str, Any]] = {}
    for each in all_contracts(viewer.project.pk):
        versions = rows.get(each.name, {}).get("versions", 0) + 1
        rows[each.name] = {"contract": each, "versions": versions, "breaches": len(breaches.get(each.name, ()))}
    known = known_names(viewer.project.pk)
    for row in rows.values():
        row["unmatched"] = unmatched_ends(row["contract"], known)
    context = {"rows": rows.values(), "routes": recent_packets.busiest_routes(viewer.project.pk), "known": known}
    return _page(request, viewer, "list", context)


@project_page()
@require_safe
def contract(request: HttpRequest, viewer: Viewer, name: str) -> HttpResponse:
    versions = {
        str(row.version): row
        for row in ContractRow.objects.filter(project=viewer.project, name=name).order_by("version")
    }
    shown = versions.get(request.GET.get("version") or next(reversed(versions), ""))
    if shown is None:
        raise Http404
    earlier = [row for row in versions.values() if row.version < shown.version]
    against = versions.get(request.GET.get("against", "")) or (earlier[-1] if earlier else None)
    text = as_yaml(shown.contract.view())
    context = {
        "shown": shown,
        "versions": list(versions.values()),
        "text": text,
        "against": against,
        "difference": difference(against.contract, shown.contract) if against else None,
        "in_force": list(versions.values())[-1],
        "unmatched": unmatched_ends(shown.contract, known_names(viewer.project.pk)),
        "breaches": recent_packets.recent_breaches(viewer.project.pk).get(name, [])[:_SHOWN],
    }
    return _page(request, viewer, "contract", context)


@project_page()
@require_http_methods(["GET", "HEAD", "POST"])
def draft(request: HttpRequest, viewer: Viewer) -> HttpResponse:
    """Drafting and trying change nothing, so any member may."""
    if request.method == "POST":
        return _editor(request, viewer, request.POST.get("text", ""))
    asked = {key: clean(value) for key, value in request.GET.dict().items()}
    if newest := _in_force(viewer).get(asked.get("from", "")):
        versions = {str(each.version): each for each in all_contracts(viewer.project.pk) if each.name == newest.name}
        base = versions.get(asked.get("version", ""), newest)
        return _editor(request, viewer, as_yaml(base.view() | {"version": newest.version + 1}))
    known = known_names(viewer.project.pk)
    source, target = (known.meant_by(asked.get(end, "").strip() or ANYONE) for end in ("source", "target"))
    if "packet" in asked:
        row = PacketRow.objects.filter(project=viewer.project, packet_id=asked["packet"]).first()
        if row is None:
            raise Http404
        source, target = row.source or ANYONE, row.target or ANYONE
    learnt = recent_packets.draft(viewer.project.pk, source, target, without=asked.get("packet"))
    start = _starting_point(_in_force(viewer), source, target)
    proposed = start | {field: value for field, value in learnt.body().items() if field not in start}
    counts = {"drafted": True, "examples": learnt.examples, "not_recorded": learnt.not_recorded}
    return _editor(request, viewer, as_yaml(proposed), counts)


@project_page(Role.ADMIN)
@require_POST
def store(request: HttpRequest, viewer: Viewer) -> HttpResponse:
    text = request.POST.get("text", "")
    try:
        review = _review(viewer, _only_contract(text))
        if review.is_in_force:
            messages.info(request, "The version in force already says this, so nothing was stored.")
        elif review.confirmation not in ("", request.POST.get("confirmed")):
            return _editor(request, viewer, text, {"asking": True})
        else:
            store_contracts(viewer.project.pk, [review.to_store], viewer.sender)
            messages.success(request, f"{review.to_store.ref} is stored, and is the version in force from now on.")
    except Refused as refusal:
        return _editor(request, viewer, text, {"error": refusal.message})
    return redirect(link("contract", viewer.project.name, review.written.name))


def _in_force(viewer: Viewer) -> dict[str, Contract]:
    return {each.name: each for each in all_contracts(viewer.project.pk)}


def _review(viewer: Viewer, written: Contract) -> Review:
    return Review(written, _in_force(viewer).get(written.name), unmatched_ends(written, known_names(viewer.project.pk)))


def _starting_point(in_force: dict[str, Contract], source: str, target: str) -> dict[str, Any]:
    """The next version of this very route's contract, or else a new contract, which takes no other's place."""
    route = {"source": source, "target": target}
    for each in in_force.values():
        if "route" in each.body and {"source": ANYONE, "target": ANYONE} | each.body["route"] == route:
            return each.view() | {"version": each.version + 1}
    stem = "-to-".join("anyone" if end == ANYONE else end for end in route.values()).replace("@", "-")[: MAX_NAME - 6]
    names = (f"{stem}-{number}" if number > 1 else stem for number in count(1))
    name = next(name for name in names if name not in in_force)
    return {"name": name, "version": 1, "route": route, "onViolation": "warn"}


def _editor(request: HttpRequest, viewer: Viewer, text: str, more: dict[str, Any] | None = None) -> HttpResponse:
    context: dict[str, Any] = {"text": clean(text), "packet_id": clean(request.GET.get("packet", "")), **(more or {})}
    # It names the draft in the browser, so it stays the same through every trial.
    context["query"] = f"?{request.GET.urlencode()}" if request.GET else ""
    try:
        written = _only_contract(text)
    except Refused as refusal:
        context["error"] = refusal.message
    else:
        trial = recent_packets.try_on_history(viewer.project.pk, written)
        caught = any(catch.packet.id == context["packet_id"] for catch in trial.catches)
        context |= {"contract": written, "trial": trial, "caught": caught, "look_back": recent_packets.LOOK_BACK}
        context["review"] = _review(viewer, written)
    return _page(request, viewer, "draft", context, 422 if "error" in context else 200)


def _only_contract(text: str) -> Contract:
    written, *others = read_contracts(text)
    if others:
        raise Refused("invalid_contract", "Write one contract at a time here. `transom contract apply` takes several.")
    return written


def _page(request: HttpRequest, viewer: Viewer, name: str, context: dict[str, Any], status: int = 200) -> HttpResponse:
    return render_page(request, viewer, f"contracts/{name}.html", {"section": "contracts", **context}, status)
