"""A project's deadline, vague phrases and retention."""

import math
from typing import Any

from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect

from dashboard.accounts import audit
from dashboard.accounts.access import Viewer, project_page, render_page
from dashboard.accounts.edit_form import saving
from dashboard.accounts.forms import SettingsForm
from dashboard.links import link
from dashboard.operations.retention import runs_past
from handoffs import clock
from handoffs.models import Role


@project_page()
def general(request: HttpRequest, viewer: Viewer) -> HttpResponse:
    project, context = viewer.project, dict[str, Any]()
    form = SettingsForm(project)
    if request.method == "POST":
        viewer.require(Role.ADMIN)
        with saving(request, project):
            project.refresh_from_db()
            form = SettingsForm(project, request.POST)
            days = form.cleaned_data["retention_days"] if form.is_valid() else None
            if days and days < (project.retention_days or math.inf) and request.POST.get("confirmed") != str(days):
                context = {"days": days, "doomed": runs_past(project, days, clock.now()).count()}
            elif form.is_valid():
                _save(viewer, form.project_fields())
                messages.success(request, "The settings are saved.")
                return redirect(link("settings", project.name))
    context |= {"section": "settings", "tab": "general", "form": form}
    return render_page(request, viewer, "accounts/settings/general.html", context, 422 if form.errors else 200)


def _save(admin: Viewer, values: dict[str, Any]) -> None:
    project = admin.project
    changed = [field for field, value in values.items() if getattr(project, field) != value]
    for field in changed:
        subject, detail = _describe(field, getattr(project, field), values[field])
        audit.note(project, admin.user.username, "changed setting", subject, detail)
        setattr(project, field, values[field])
    project.save(update_fields=changed)


def _describe(field: str, old: Any, new: Any) -> tuple[str, str]:
    if field == "vague_phrases":
        added = [f"Added: {phrase}" for phrase in new if phrase not in old]
        removed = [f"Removed: {phrase}" for phrase in old if phrase not in new]
        return "Vague phrases", "\n".join(added + removed) or "Reordered"
    if field == "retention_days":
        old, new = (f"{days} days" if days else "for ever" for days in (old, new))
        return "Retention", f"From {old} to {new}"
    old, new = (f"{ms / 1000:.11g} s" if ms else "none" for ms in (old, new))
    return "Acknowledgement deadline", f"From {old} to {new}"
