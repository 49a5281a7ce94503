from difflib import SequenceMatcher
from typing import Any

from django.contrib import messages
from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.views.decorators.http import require_http_methods, require_POST, require_safe

from dashboard.accounts.access import Viewer, project_page, render_page
from dashboard.links import link
from handoffs.actions.contracts import all_contracts, store_contracts
from handoffs.formats.contract_files import as_yaml, read_contracts
from handoffs.models import ContractRow, PacketRow, Role
from handoffs.protocol.contracts import ANYONE, Contract
from handoffs.protocol.fields import MAX_NAME
from handoffs.protocol.json_values import clean
from handoffs.protocol.refusals import Refused
from handoffs.queries import recent_packets

_SHOWN = 100


@project_page()
@require_safe
def contracts(request: HttpRequest, viewer: Viewer) -> HttpResponse:
    breaches = recent_packets.recent_breaches(viewer.project.pk)
    rows: dict[str, dict[str, Any]] = {}
    for each in all_contracts(viewer.project.pk):
        versions = rows.get(each.name, {}).get("versions", 0) + 1
        rows[each.name] = {"contract": each, "versions": versions, "breaches": len(breaches.get(each.name, ()))}
    context = {"rows": rows.values(), "routes": recent_packets.busiest_routes(viewer.project.pk)}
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
        "difference": _difference(as_yaml(against.contract.body), as_yaml(shown.contract.body)) if against else None,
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
    newest = {each.name: each for each in all_contracts(viewer.project.pk)}
    if base := newest.get(asked.get("from", "")):
        return _editor(request, viewer, as_yaml(base.view() | {"version": base.version + 1}))
    source, target = asked.get("source") or ANYONE, asked.get("target") or ANYONE
    if "packet" in asked:
        row = PacketRow.objects.filter(project=viewer.project, packet_id=asked["packet"]).first()
        if row is None:
            raise Http404
        source, target = row.source or ANYONE, row.target or ANYONE
    learnt = recent_packets.draft(viewer.project.pk, source, target, without=asked.get("packet"))
    name = "-to-".join("anyone" if end == ANYONE else end for end in (source, target)).replace("@", "-")[:MAX_NAME]
    version = newest[name].version + 1 if name in newest else 1
    head = {"name": name, "version": version, "route": {"source": source, "target": target}, "onViolation": "warn"}
    counts = {"drafted": True, "examples": learnt.examples, "not_recorded": learnt.not_recorded}
    return _editor(request, viewer, as_yaml(head | learnt.body()), counts)


@project_page(Role.ADMIN)
@require_POST
def store(request: HttpRequest, viewer: Viewer) -> HttpResponse:
    text = request.POST.get("text", "")
    try:
        written = _only_contract(text)
        store_contracts(viewer.project.pk, [written], viewer.sender)
    except Refused as refusal:
        return _editor(request, viewer, text, {"error": refusal.message})
    messages.success(request, f"{written.ref} is stored. It binds packets that arrive from now on.")
    return redirect(link("contract", viewer.project.name, written.name, version=written.version))


def _editor(request: HttpRequest, viewer: Viewer, text: str, more: dict[str, Any] | None = None) -> HttpResponse:
    context: dict[str, Any] = {"text": clean(text), "packet_id": clean(request.GET.get("packet", "")), **(more or {})}
    try:
        written = _only_contract(text)
    except Refused as refusal:
        context["error"] = refusal.message
    else:
        trial = recent_packets.try_on_history(viewer.project.pk, written)
        caught = any(catch.packet.id == context["packet_id"] for catch in trial.catches)
        context |= {"contract": written, "trial": trial, "caught": caught, "look_back": recent_packets.LOOK_BACK}
    return _page(request, viewer, "draft", context, 422 if "error" in context else 200)


def _only_contract(text: str) -> Contract:
    written, *others = read_contracts(text)
    if others:
        raise Refused("invalid_contract", "Write one contract at a time here. `transom contract apply` takes several.")
    return written


def _difference(before: str, after: str) -> list[tuple[str, str]]:
    old, new = before.splitlines(), after.splitlines()
    lines: list[tuple[str, str]] = []
    for change, old_start, old_end, new_start, new_end in SequenceMatcher(None, old, new).get_opcodes():
        lines += [("same" if change == "equal" else "removed", line) for line in old[old_start:old_end]]
        lines += [("added", line) for line in new[new_start:new_end] if change != "equal"]
    return lines


def _page(request: HttpRequest, viewer: Viewer, name: str, context: dict[str, Any], status: int = 200) -> HttpResponse:
    return render_page(request, viewer, f"contracts/{name}.html", {"section": "contracts", **context}, status)
