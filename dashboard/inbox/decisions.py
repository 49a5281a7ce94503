"""Deciding from a page. Only a POST decides, and only about the request and the edit that were on the screen."""

from itertools import islice
from typing import Any
from urllib.parse import urlencode

from django.contrib import messages
from django.http import HttpRequest, HttpResponse, HttpResponseRedirect, QueryDict
from django.template.loader import render_to_string
from django.utils.http import url_has_allowed_host_and_scheme
from django.views.decorators.http import require_http_methods

from dashboard.accounts.access import Viewer, project_page, render_page
from dashboard.approvals import deciding
from dashboard.display import json_exact
from dashboard.inbox import editing
from dashboard.inbox.cards import MOST_CHANGES, Request, details_of
from dashboard.inbox.claude_code import with_answers
from dashboard.inbox.views import render_inbox, request_for
from dashboard.links import link
from dashboard.live.feeds import live_page, live_url
from handoffs.actions import escalations
from handoffs.ingest.submit import limits
from handoffs.models import Role
from handoffs.protocol.decisions import Choice, Decider, check_edit_allowed, required_of_edit
from handoffs.protocol.escalations import check_decision
from handoffs.protocol.events import check_limits
from handoffs.protocol.json_values import Json, clean, fingerprint
from handoffs.protocol.refusals import Refused
from handoffs.store.writer import Unavailable


@project_page(Role.APPROVER)
@require_http_methods(["GET", "HEAD", "POST"])
def decide(request: HttpRequest, viewer: Viewer, escalation_id: str) -> HttpResponse:
    it, decision = request_for(viewer, escalation_id), request.POST.get("decision", "")
    if request.method != "POST":
        return _to_request(request, it)
    try:
        is_answer = decision == "edit" and it.asked.prompt and it.asked.prompt.questions
        asked = details_of(it.project.pk, it.proposal_seq)["proposal"] if is_answer else None
        return _decide(request, it, decision, asked and with_answers(asked, request.POST))
    except (Refused, Unavailable) as problem:
        draft = {"problem": problem.message, "draft": {"decision": decision, "note": _note(request)}}
        return render_inbox(
            request, viewer, QueryDict(urlencode({"request": escalation_id})), _status(problem), **draft
        )


@project_page(Role.APPROVER)
@require_http_methods(["GET", "HEAD", "POST"])
def edit(request: HttpRequest, viewer: Viewer, escalation_id: str) -> HttpResponse:
    """The form, then the form with the difference, then the decision if that difference is still the one shown."""
    it = request_for(viewer, escalation_id)
    if request.method == "POST" and _repeats_our_edit(request, it):
        return _to_request(request, it)
    if not it.is_open or "edit" not in it.escalation.allow:
        if request.method == "POST":
            _explain_loss(request, escalations.views(it.project.pk, [it.escalation])[0])
        return _to_request(request, it)
    if request.method == "POST" and _revision(request) not in (None, it.escalation.revision):
        messages.error(request, f"Your edit was not recorded: {_edited_meanwhile(it)}")
        return _to_request(request, it)
    asked = details_of(it.project.pk, it.escalation.raised_seq)
    original, form = details_of(it.project.pk, it.proposal_seq).get("proposal"), request.POST
    fields = editing.fields_for(asked.get("proposalSchema"), original)
    as_fields = bool(fields) and (form or request.GET).get("mode") != "json"
    text = form["json"] if "json" in form else editing.as_json(original)
    context: dict[str, Any] = {}
    status = 200
    try:
        if request.method == "POST":
            proposal = editing.edited(original, fields, form) if as_fields else editing.from_json(text)
            editing.check_whole_numbers(fields, proposal)
            check_limits({"details": {"proposal": proposal}}, limits())
            if form.get("step") == "json":
                as_fields, text = False, editing.as_json(proposal)
            else:
                context = _review(it, asked, original, proposal)
                if form.get("step") == "approve":
                    if form.get("reviewed") == context["reviewed"]:
                        return _decide(request, it, "edit", proposal)
                    raise Refused("changed", "You changed more after the review. Read the difference again.")
    except editing.Unreadable as problem:
        context["problem"], status = clean(str(problem)), 422
    except (Refused, Unavailable) as problem:
        context["problem"], status = problem.message, _status(problem)
    context |= {
        "section": "inbox",
        "live_url": live_url(viewer, "inbox-edit", {"request": escalation_id}),
        "it": it,
        "fields": fields if as_fields else None,
        "json": clean(text) if len(text) <= editing.LONGEST_JSON or "json" in form else None,
        "note": _note(request),
    }
    return render_page(request, viewer, "inbox/edit.html", context, status)


@live_page("inbox-edit", personal=True, role=Role.APPROVER)
def _live_edit(viewer: Viewer, query: QueryDict) -> str:
    it = request_for(viewer, clean(query.get("request", "")))
    return render_to_string("inbox/card.html", {"it": it, "editing": True, "oob": True})


def _review(it: Request, asked: Json, original: Any, proposal: Any) -> dict[str, Any]:
    schemas = [asked["proposalSchema"]] if "proposalSchema" in asked else []
    check_decision(it.escalation, "edit", None, proposal, schemas)
    changes = list(islice(json_exact.changes(original, proposal), MOST_CHANGES + 1))
    if len(changes) > MOST_CHANGES or not all(each.after.whole for each in changes if each.after):
        raise Refused("invalid_decision", "That is more change than a page can show. Make it through the API.")
    if not changes and "approve" in it.escalation.allow:
        raise Refused("invalid_decision", "Nothing is changed yet. To take the proposal as it is, go back and approve.")
    required = required_of_edit(it.escalation, details_of(it.project.pk, it.escalation.rules_seq), proposal)
    check_edit_allowed(required)
    return {"changes": changes, "reviewed": fingerprint(proposal), "required": required}


def _decide(request: HttpRequest, it: Request, decision: str, proposal: Any) -> HttpResponse:
    if it.refusal:
        raise Refused("forbidden", it.refusal)
    if request.POST.get("seen") != str(it.escalation.raised_seq):
        raise Refused("changed", "This is not the request that your page showed. Read it again before you decide.")
    if it.is_open and decision in ("approve", "edit") and not it.is_whole and "read_whole" not in request.POST:
        raise Refused("invalid_decision", "Only part of this proposal is shown. Confirm that you have read it all.")
    choice = Choice(decision, _note(request) or None, proposal, _revision(request))
    try:
        won, view = deciding.decide(it.project, it.escalation.id, Decider(it.viewer.sender), choice)
    except Refused as refusal:
        it = request_for(it.viewer, it.escalation.id)
        if refusal.code == "already_approved" or _repeats_our_edit(request, it):
            return _to_request(request, it)
        raise Refused("changed", _edited_meanwhile(it)) if refusal.code == "stale_revision" else refusal from None
    back, made = request.headers.get("Referer", ""), view["decision"] or {}
    # A double click sends the form twice, and the second must not be told that it was not recorded.
    made_as = "edit" if decision == "approve" and it.escalation.edited_seq else decision
    ours = {"by": it.viewer.sender.name, "decision": made_as, "note": _note(request) or None}
    if not won and not (ours.items() <= made.items() and (decision != "edit" or made["proposal"] == proposal)):
        _explain_loss(request, view)
    elif "stay" in request.POST and url_has_allowed_host_and_scheme(back, request.get_host()):
        asker = it.escalation.asker or "an unnamed agent"
        if view["state"] == "open":
            messages.success(request, f"You approved the request of {asker}. It still waits for someone else.")
        else:
            messages.success(request, f"You {view['state']} the request of {asker}.")
        return HttpResponseRedirect(back, status=303)
    return _to_request(request, it)


def _repeats_our_edit(request: HttpRequest, it: Request) -> bool:
    each = it.escalation
    by, seq = (each.edited_by, each.edited_seq) if it.is_open else (each.decided_by, each.settled_seq)
    if by != it.viewer.sender.name or (it.is_open and _revision(request) == each.revision):
        return False
    return request.POST.get("reviewed") == fingerprint(details_of(it.project.pk, seq).get("proposal"))


def _revision(request: HttpRequest) -> int | None:
    text = request.POST.get("revision", "")
    return int(text) if text.isdecimal() and len(text) < 10 else None


def _edited_meanwhile(it: Request) -> str:
    return f"{it.escalation.edited_by or 'Someone'} edited this request after your page showed it. Read it again."


def _explain_loss(request: HttpRequest, view: Json) -> None:
    if view["decision"]:
        reason = f"{view['decision']['by']} had already {view['state']} this request"
    else:
        reasons = {"expired": "this request had already expired", "withdrawn": "this request had been withdrawn"}
        reason = reasons.get(view["state"], "this request cannot be edited")
    messages.error(request, f"Your decision was not recorded: {reason}.")


def _note(request: HttpRequest) -> str:
    return clean(request.POST.get("note", "")).replace("\r\n", "\n").strip()


def _status(problem: Refused | Unavailable) -> int:
    return (
        problem.status
        if isinstance(problem, Unavailable)
        else {"forbidden": 403, "changed": 409}.get(problem.code, 422)
    )


def _to_request(request: HttpRequest, it: Request) -> HttpResponse:
    show = "yours" if request.POST.get("show") == "yours" else None
    return HttpResponseRedirect(link("inbox", it.project.name, show=show, request=it.escalation.id), status=303)
