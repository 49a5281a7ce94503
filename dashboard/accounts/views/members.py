"""A project's members, its invitations, and who decides for each room."""

from typing import Any

from allauth.mfa.models import Authenticator
from django.contrib import messages
from django.contrib.auth.models import User
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect
from django.views.decorators.http import require_POST

from dashboard.accounts import members
from dashboard.accounts.access import Viewer, project_page, render_page
from dashboard.accounts.forms import DecidersForm, InvitationForm, RoleForm
from dashboard.accounts.models import MEMBER_ROLES
from dashboard.accounts.views import shown_once, steps
from dashboard.links import link
from handoffs.models import Project, Role, RunRow
from handoffs.protocol.refusals import Refused
from handoffs.queries.snapshots import snapshot
from handoffs.store.placements import placements
from rooms.assignment import assign_rooms
from rooms.models import room_labels

_RECENT_RUNS = 10


@project_page()
def list_members(request: HttpRequest, viewer: Viewer) -> HttpResponse:
    project, form = viewer.project, InvitationForm()
    if request.method == "POST":
        viewer.require(Role.ADMIN)
        form = InvitationForm(request.POST)
        if form.is_valid():
            secret = members.invite(viewer, form.cleaned_data["invitee"], form.cleaned_data["role"])
            return shown_once.redirect_with(request, link("members", project.name), secret)
    labels, guarded = room_labels(project.pk), project.room_deciders.prefetch_related("people").order_by("room")
    context: dict[str, Any] = {
        "section": "settings",
        "tab": "members",
        "superusers": User.objects.filter(is_superuser=True, is_active=True).order_by("username"),
        "members": project.memberships.filter(user__is_superuser=False)
        .select_related("user")
        .order_by("user__username"),
        "rooms": [(each, labels.get(each.room)) for each in guarded],
        "grants": project.role_grants.order_by("kind", "value"),
        "with_second_factor": set(Authenticator.objects.values_list("user", flat=True)),
        **steps.sso_context(),
    }
    if viewer.is_admin:
        context |= {"form": form, "roles": MEMBER_ROLES, "invitations": members.pending_invitations(project)}
        if fresh := shown_once.carried(request):
            context["invitation_url"] = shown_once.address(request) + link("invitation", fresh)
    page = render_page(request, viewer, "accounts/settings/members.html", context, 422 if form.errors else 200)
    return shown_once.forget(request, page)


@project_page(Role.ADMIN)
@require_POST
def change_role(request: HttpRequest, viewer: Viewer, member_id: int) -> HttpResponse:
    user = get_object_or_404(viewer.project.memberships, pk=member_id).user
    form = RoleForm(request.POST)
    if not form.is_valid():
        messages.error(request, "A member is a viewer, an approver or an admin.")
    elif _set_role(request, viewer, user, form.cleaned_data["role"]):
        messages.success(request, f"{user.username} now has the {form.cleaned_data['role']} role.")
    return _back(viewer)


@project_page(Role.ADMIN)
@require_POST
def remove_member(request: HttpRequest, viewer: Viewer, member_id: int) -> HttpResponse:
    user = get_object_or_404(viewer.project.memberships, pk=member_id).user
    if _set_role(request, viewer, user, None):
        if user == viewer.user:
            messages.success(request, f"You have left {viewer.project.name}.")
            return redirect("home")
        messages.success(request, f"{user.username} is no longer a member. Revoke any token that they know, too.")
    return _back(viewer)


def _set_role(request: HttpRequest, viewer: Viewer, user: User, role: Role | None) -> bool:
    if granted := viewer.project.memberships.filter(user=user).exclude(granted_until=None).first():
        advice = "Change that, or invite them with another role."
        messages.error(request, f"{user.username} has their role through the {granted.granted_through}. {advice}")
        return False
    try:
        members.set_role(viewer, user, role)
    except Refused as refusal:
        messages.error(request, refusal.message)
        return False
    return True


@project_page(Role.ADMIN)
@require_POST
def revoke_invitation(request: HttpRequest, viewer: Viewer, invitation_id: int) -> HttpResponse:
    invitation = get_object_or_404(viewer.project.invitations, pk=invitation_id)
    members.revoke_invitation(viewer, invitation)
    messages.success(request, f"The link for {invitation.invitee} no longer works.")
    return _back(viewer)


@project_page(Role.ADMIN)
def name_deciders(request: HttpRequest, viewer: Viewer) -> HttpResponse:
    project, known = viewer.project, _recent_rooms(viewer.project)
    if request.method == "POST":
        form = DecidersForm(project, request.POST)
    else:
        room = request.GET.get("room", "").replace("\0", "")
        named = project.room_deciders.filter(room=room).first()
        form = DecidersForm(project, initial={"room": room, "people": named.people.all() if named else []})
    if form.is_valid():
        room = form.cleaned_data["room"]
        if room not in known:
            room = next((name for name, label in known.items() if label == room), room)
        members.name_deciders(viewer, room, list(form.cleaned_data["people"]))
        if room in known:
            messages.success(request, f"Only the people you named may now decide for {room}.")
        else:
            # A misspelt room would look guarded and guard nothing.
            messages.warning(request, f"Saved, but no recent run has a room named {room}. Check its spelling.")
        return _back(viewer)
    context = {"section": "settings", "tab": "members", "form": form, "known_rooms": list(known.items())[:200]}
    return render_page(request, viewer, "accounts/settings/deciders.html", context, 422 if form.errors else 200)


@project_page(Role.ADMIN)
@require_POST
def open_room(request: HttpRequest, viewer: Viewer, deciders_id: int) -> HttpResponse:
    named = get_object_or_404(viewer.project.room_deciders, pk=deciders_id)
    members.open_room(viewer, named)
    messages.success(request, f"Any approver may now decide for {named.room}.")
    return _back(viewer)


def _recent_rooms(project: Project) -> dict[str, str]:
    """Each room's name, and what the pages call it."""
    labels = room_labels(project.pk)
    placed = placements(project.pk)
    recent = RunRow.objects.filter(project=project).order_by("-updated").values_list("run_id", flat=True)
    rooms = {*placed.values(), *labels}
    for run in filter(None, (snapshot(project, run_id) for run_id in recent[:_RECENT_RUNS])):
        rooms.update(assign_rooms(run, placed).values())
    return {room: labels.get(room, room) for room in sorted(rooms)}


def _back(viewer: Viewer) -> HttpResponse:
    return redirect(link("members", viewer.project.name))
