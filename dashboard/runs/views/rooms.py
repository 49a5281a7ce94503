"""Pages on which a person renames a room, moves an agent, or writes the runbook of either."""

from django import forms
from django.contrib import messages
from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import redirect

from dashboard.accounts.access import Viewer, project_page, render_page
from dashboard.accounts.audit import note
from dashboard.accounts.edit_form import EditForm, saving
from dashboard.links import link
from handoffs.models import Role
from handoffs.protocol.fields import MAX_NAME
from handoffs.protocol.json_values import clean
from handoffs.queries.snapshots import snapshot
from handoffs.store.placements import place, placements
from rooms.assignment import assign_rooms
from rooms.known_names import KnownNames, known_names
from rooms.models import Runbook, Subject, label_room, room_labels
from rooms.runbooks import LONGEST, write_runbook


class RunbookForm(EditForm):
    runbook = forms.CharField(
        required=False,
        max_length=LONGEST,
        widget=forms.Textarea({"rows": 14}),
        help_text="Markdown. It is shown beside the conversation, and to whoever is asked to approve something.",
    )

    def clean_runbook(self) -> str:
        return str(self.cleaned_data["runbook"]).replace("\r\n", "\n")


class RoomForm(RunbookForm):
    field_order = ["label"]
    label = forms.CharField(
        label="Name",
        required=False,
        max_length=MAX_NAME,
        help_text="What the pages call this room. Agents, contracts and the API go on using its own name.",
    )


class AgentForm(RunbookForm):
    field_order = ["room"]
    room = forms.CharField(
        required=False,
        max_length=MAX_NAME,
        widget=forms.TextInput({"list": "known-names"}),
        help_text="A room for it in every run, or nothing to leave that to each run. "
        "Contracts on that room's routes will bind it, so only an admin can change this.",
    )

    def clean_room(self) -> str:
        room: str = self.cleaned_data["room"]
        if room in (".", ".."):
            raise forms.ValidationError(f"A room cannot be called “{room}”.")
        return room


@project_page(Role.APPROVER)
def edit_room(request: HttpRequest, viewer: Viewer, name: str) -> HttpResponse:
    project, rooms = viewer.project, _rooms(request, viewer)
    with saving(request, project):
        labels = room_labels(project.pk)
        initial = {"runbook": _runbook(viewer, Subject.ROOM, name), "label": labels.get(name, name)}
        form = RoomForm(request.POST or None, initial=initial)
        if form.is_valid() and "label" in form.changed_data:
            label = form.cleaned_data["label"]
            if label != name and label in {labels.get(room, room) for room in {*labels, *rooms} - {name}}:
                form.add_error(
                    "label", f"Another room is already called “{label}”. Move agents into it to join the two."
                )
            else:
                label_room(project.pk, name, label)
                note(project, viewer.user.username, "renamed room", name, f"Name: {label or name}")
        if form.is_valid():
            _save_runbook(form, viewer, Subject.ROOM, name)
            return _back(request, viewer, name)
    return _form_page(request, viewer, form, Subject.ROOM, labels.get(name, name))


@project_page(Role.APPROVER)
def edit_agent(request: HttpRequest, viewer: Viewer, name: str) -> HttpResponse:
    project, known = viewer.project, known_names(viewer.project.pk)
    with saving(request, project):
        current = placements(project.pk).get(name, "")
        initial = {"runbook": _runbook(viewer, Subject.AGENT, name), "room": known.labels.get(current, current)}
        form = AgentForm(request.POST or None, initial=initial)
        form.fields["room"].disabled = not viewer.is_admin
        if form.is_valid():
            _save_runbook(form, viewer, Subject.AGENT, name)
            if "room" in form.changed_data:
                room = known.meant_by(form.cleaned_data["room"])
                place(project.pk, name, room)
                note(project, viewer.user.username, "placed agent", name, f"Room: {room or 'as each run seats it'}")
    if form.is_valid():
        return _back(request, viewer, _seats(request, viewer).get(name))
    return _form_page(request, viewer, form, Subject.AGENT, name, known)


def _runbook(viewer: Viewer, subject: Subject, name: str) -> str:
    if len(name) > MAX_NAME:
        raise Http404
    found = Runbook.objects.filter(project=viewer.project, subject=subject, name=name).first()
    return found.text if found else ""


def _save_runbook(form: RunbookForm, viewer: Viewer, subject: Subject, name: str) -> None:
    text = form.cleaned_data["runbook"]
    if text != form.initial["runbook"]:
        write_runbook(viewer.project.pk, subject, name, text, viewer.user.username)
        note(viewer.project, viewer.user.username, "edited runbook", name, subject.label)


def _seats(request: HttpRequest, viewer: Viewer) -> dict[str, str]:
    """Which room each agent is in, in the run that the person came from."""
    found = snapshot(viewer.project, clean(request.GET.get("run", "")))
    return assign_rooms(found, placements(viewer.project.pk)) if found else {}


def _rooms(request: HttpRequest, viewer: Viewer) -> set[str]:
    return set(_seats(request, viewer).values())


def _way_back(request: HttpRequest, viewer: Viewer, room: str | None) -> str:
    run_id = clean(request.GET.get("run", ""))
    if not run_id:
        return link("runs", viewer.project.name)
    return link("run", viewer.project.name, run_id, room=room, tab="runbook")


def _back(request: HttpRequest, viewer: Viewer, room: str | None) -> HttpResponse:
    messages.success(request, "Saved, for every run of this project.")
    return redirect(_way_back(request, viewer, room))


def _form_page(
    request: HttpRequest,
    viewer: Viewer,
    form: RunbookForm,
    subject: Subject,
    name: str,
    known: KnownNames | None = None,
) -> HttpResponse:
    back = _way_back(request, viewer, request.GET.get("room"))
    context = {"section": "runs", "form": form, "subject": subject, "name": name, "known": known, "back": back}
    return render_page(request, viewer, "runs/arrange.html", context, 422 if form.errors else 200)
