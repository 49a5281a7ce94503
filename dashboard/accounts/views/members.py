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
from dashboard.accounts.edit_form import saving
from dashboard.accounts.forms import DecidersForm, InvitationForm, RoleForm
from dashboard.accounts.models import MEMBER_ROLES
from dashboard.accounts.views import shown_once, steps
from dashboard.links import link
from handoffs.models import Role
from handoffs.protocol.refusals import Refused
from rooms.known_names import known_names


@project_page()
def list_members(request: HttpRequest, viewer: Viewer) -> HttpResponse:
    project, form = viewer.project, InvitationForm()
    if request.method == "POST":
        viewer.require(Role.ADMIN)
        form = InvitationForm(request.POST)
        if form.is_valid():
            secret = members.invite(viewer, form.cleaned_data["invitee"], form.cleaned_data["role"])
            return shown_once.redirect_with(request, link("members", project.name), secret)
    known, guarded = known_names(project.pk), project.room_deciders.prefetch_related("people").order_by("room")
    context: dict[str, Any] = {
        "section": "settings",
        "tab": "members",
        "superusers": User.objects.filter(is_superuser=True, is_active=True).order_by("username"),
        "members": project.memberships.filter(user__is_superuser=False)
        .select_related("user")
        .order_by("user__username"),
        "rooms": [(each, known.labels.get(each.room), known.warning(each.room)) for each in guarded],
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
    project, known = viewer.project, known_names(viewer.project.pk)
    with saving(request, project):
        asked = request.GET.get("room", "").replace("\0", "")
        edited = project.room_deciders.filter(room=asked).first()
        initial = {"room": asked, "people": edited.people.all() if edited else []}
        form = DecidersForm(project, request.POST if request.method == "POST" else None, initial)
        if form.is_valid():
            room, people = known.meant_by(form.cleaned_data["room"]), set(form.cleaned_data["people"])
            if edited and edited.room != room:
                members.open_room(viewer, edited)
            if room != asked and (already := project.room_deciders.filter(room=room).first()):
                # They were not on the form, so nobody chose to drop them.
                people.update(already.people.all())
            members.name_deciders(viewer, room, people)
            names = ", ".join(sorted(each.username for each in people))
            messages.success(request, f"Only these people may now decide for {room}: {names}.")
            return _back(viewer)
    context = {"section": "settings", "tab": "members", "form": form, "known": known}
    return render_page(request, viewer, "accounts/settings/deciders.html", context, 422 if form.errors else 200)


@project_page(Role.ADMIN)
@require_POST
def open_room(request: HttpRequest, viewer: Viewer, deciders_id: int) -> HttpResponse:
    named = get_object_or_404(viewer.project.room_deciders, pk=deciders_id)
    members.open_room(viewer, named)
    messages.success(request, f"Any approver may now decide for {named.room}.")
    return _back(viewer)


def _back(viewer: Viewer) -> HttpResponse:
    return redirect(link("members", viewer.project.name))
