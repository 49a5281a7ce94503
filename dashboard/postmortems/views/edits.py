"""The forms of a post-mortem. They are sent in the background, and the reply is a line for the form to show."""

from collections.abc import Callable
from typing import Any

from django import forms
from django.forms import model_to_dict
from django.http import HttpRequest, HttpResponse, HttpResponseBase, JsonResponse
from django.shortcuts import redirect
from django.views.decorators.http import require_POST

from dashboard.accounts import audit
from dashboard.accounts.access import Viewer, project_page
from dashboard.links import link
from dashboard.postmortems.contributions import Conflict, editing, revise
from dashboard.postmortems.forms import ActionChangeForm, ActionForm, CommentForm, RevisionForm, VerdictForm
from dashboard.postmortems.models import Part
from dashboard.postmortems.views.pages import run_for
from handoffs.actions.escalations import judge
from handoffs.models import Role
from handoffs.protocol.refusals import Refused
from handoffs.queries.snapshots import Snapshot, current_packet_id
from handoffs.store.writer import Unavailable


def _edit(change: Callable[..., None]) -> Callable[..., HttpResponseBase]:
    @project_page(Role.APPROVER)
    @require_POST
    def view(request: HttpRequest, viewer: Viewer, /, run_id: str, **arguments: int) -> HttpResponse:
        try:
            change(request, viewer, run_for(viewer, run_id), **arguments)
            message, status = "", 200
        except Conflict as conflict:
            return JsonResponse({"text": conflict.message, "conflicts": conflict.fields}, status=409)
        except Refused as refusal:
            message, status = refusal.message, 422
        except Unavailable as problem:
            message, status = problem.message, problem.status
        return HttpResponse(message, status=status, content_type="text/plain; charset=utf-8")

    return view


@project_page(Role.APPROVER)
@require_POST
def start(request: HttpRequest, viewer: Viewer, run_id: str) -> HttpResponse:
    with editing(viewer, run_for(viewer, run_id).run.id):
        return redirect(link("post-mortem", viewer.project.name, run_id))


@project_page(Role.ADMIN)
@require_POST
def delete(request: HttpRequest, viewer: Viewer, run_id: str) -> HttpResponse:
    with editing(viewer, run_for(viewer, run_id).run.id) as post_mortem:
        post_mortem.delete()
        audit.note(viewer.project, viewer.user.username, "deleted post-mortem", run_id)
    return redirect(link("post-mortems", viewer.project.name))


@_edit
def write(request: HttpRequest, viewer: Viewer, run: Snapshot) -> None:
    data = _read(RevisionForm(request.POST))
    with editing(viewer, run.run.id) as post_mortem:
        revise(post_mortem, Part(data["part"]), data["text"].rstrip(), data["form_opened"], viewer.user.username)


@_edit
def comment(request: HttpRequest, viewer: Viewer, run: Snapshot) -> None:
    data = _read(CommentForm(request.POST))
    if data["packet"]:
        data["packet"] = _packet_in(viewer, run, data["packet"])
    with editing(viewer, run.run.id) as post_mortem:
        post_mortem.comments.create(packet_id=data["packet"], text=data["text"], written_by=viewer.user.username)


@_edit
def remove_comment(request: HttpRequest, viewer: Viewer, run: Snapshot, number: int) -> None:
    with editing(viewer, run.run.id) as post_mortem:
        comments = post_mortem.comments.filter(pk=number)
        if not viewer.is_admin and comments.exclude(written_by=viewer.user.username).exists():
            raise Refused("forbidden", "Only its writer or an admin can remove a comment.")
        comments.delete()


@_edit
def add_action(request: HttpRequest, viewer: Viewer, run: Snapshot) -> None:
    data = _read(ActionForm(request.POST))
    with editing(viewer, run.run.id) as post_mortem:
        post_mortem.actions.create(**data)


@_edit
def change_action(request: HttpRequest, viewer: Viewer, run: Snapshot, number: int) -> None:
    with editing(viewer, run.run.id) as post_mortem:
        action = post_mortem.actions.filter(pk=number).first()
        if action is None:
            raise Refused("not_found", "Someone has removed this action.")
        stored = model_to_dict(action, ["text", "owner", "done"])
        form = ActionChangeForm(stored | request.POST.dict(), initial=stored)
        if not form.is_valid() and form.conflicts:
            both = {name: {"stored": theirs, "proposed": form.data[name]} for name, theirs in form.conflicts.items()}
            raise Conflict(" ".join(str(form.errors[name][-1]) for name in both), both)
        post_mortem.actions.filter(pk=number).update(**_read(form))


@_edit
def remove_action(request: HttpRequest, viewer: Viewer, run: Snapshot, number: int) -> None:
    with editing(viewer, run.run.id) as post_mortem:
        post_mortem.actions.filter(pk=number).delete()


@_edit
def give_verdict(request: HttpRequest, viewer: Viewer, run: Snapshot) -> None:
    data = _read(VerdictForm(request.POST))
    judge(viewer.project.pk, _packet_in(viewer, run, data["packet"]), viewer.sender, data["verdict"], data["notes"])


def _read(form: forms.Form) -> dict[str, Any]:
    for field in form:
        for error in field.errors:
            raise Refused("invalid_request", f"{field.label}: {error}")
    return form.cleaned_data


def _packet_in(viewer: Viewer, run: Snapshot, packet_id: str) -> str:
    """Inference may have replaced it while the form was open."""
    if (current := current_packet_id(viewer.project, packet_id)) not in run.packets:
        raise Refused("not_found", f"This run has no handoff {packet_id}.")
    return current
