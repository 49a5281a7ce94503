"""Settings, Approval rules. Every member may read them."""

import json
from typing import Any

from django.contrib import messages
from django.http import Http404, HttpRequest, HttpResponse, HttpResponseRedirect
from django.views.decorators.http import require_http_methods, require_POST

from dashboard.accounts.access import Viewer, project_page, render_page
from dashboard.approvals import rules
from dashboard.approvals.cautions import cautions
from dashboard.approvals.forms import RuleForm, limit_of
from dashboard.links import link
from handoffs.models import Role
from handoffs.protocol.approval_rules import ApprovalRule
from handoffs.protocol.refusals import Refused
from handoffs.protocol.timestamps import MILLISECOND
from handoffs.store.writer import Unavailable
from rooms.known_names import KnownNames, known_names

_FORM_METHODS = ["GET", "HEAD", "POST"]


@project_page()
@require_http_methods(_FORM_METHODS)
def list_rules(request: HttpRequest, viewer: Viewer) -> HttpResponse:
    return _page(request, viewer, None)


@project_page(Role.ADMIN)
@require_http_methods(_FORM_METHODS)
def change_rule(request: HttpRequest, viewer: Viewer, name: str) -> HttpResponse:
    if stored := rules.find_rule(viewer.project.pk, name):
        return _page(request, viewer, stored)
    if request.method != "POST":
        raise Http404
    messages.error(request, f"Nothing was saved: someone has deleted the rule {name}.")
    return _to_list(viewer)


@project_page(Role.ADMIN)
@require_POST
def delete_rule(request: HttpRequest, viewer: Viewer, name: str) -> HttpResponse:
    try:
        rules.delete_rule(viewer.project, name, viewer.sender, request.POST.get("based_on"))
    except (Refused, Unavailable) as problem:
        messages.error(request, f"{problem.message} It was not deleted.")
    else:
        messages.success(request, f"The rule {name} is deleted. Requests that are open stay under it.")
    return _to_list(viewer)


def _page(request: HttpRequest, viewer: Viewer, stored: ApprovalRule | None) -> HttpResponse:
    project, form = viewer.project, RuleForm(stored)
    if request.method == "POST":
        viewer.require(Role.ADMIN)
        form = RuleForm(stored, request.POST.copy())
        if form.is_valid() and _save(viewer, form, stored):
            messages.success(request, f"The rule {form.rule.name} is in force, for open requests too.")
            return _to_list(viewer)
    known = known_names(project.pk)
    context = {
        "section": "settings",
        "tab": "approval-rules",
        "form": form,
        "changing": stored,
        "rules": [_shown(viewer, each, known) for each in ([stored] if stored else rules.all_rules(project.pk))],
        "known": known,
    }
    return render_page(request, viewer, "approvals/rules.html", context, 422 if form.is_bound else 200)


def _save(viewer: Viewer, form: RuleForm, stored: ApprovalRule | None) -> bool:
    try:
        rules.store_rule(viewer.project, form.rule, viewer.sender, form.cleaned_data["based_on"])
    except (Refused, Unavailable) as problem:
        form.add_error(None, problem.message)
        if stored and problem.code == "changed":
            form.add_error(None, "It is shown here as it now stands. Save again to replace it with yours.")
            form.data["based_on"] = rules.version_of(stored)  # type: ignore[index]
    return not form.errors


def _shown(viewer: Viewer, rule: ApprovalRule, known: KnownNames) -> dict[str, Any]:
    return {
        "rule": rule,
        "version": rules.version_of(rule),
        "limit": limit_of(rule.unless),
        "schema": None if rule.unless is None else json.dumps(rule.unless, indent=2),
        "expires": rule.expires_in_ms and rule.expires_in_ms * MILLISECOND,
        # They name tokens, which only an admin may list.
        "cautions": list(cautions(viewer.project, rule, known)) if viewer.is_admin else [],
    }


def _to_list(viewer: Viewer) -> HttpResponse:
    return HttpResponseRedirect(link("approval-rules", viewer.project.name), status=303)
