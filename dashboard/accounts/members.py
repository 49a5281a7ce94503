"""Changing who is in a project. Each change is audited, and reaches open sockets as soon as it is committed."""

import secrets
from collections.abc import Collection
from datetime import timedelta

from django.contrib.auth.models import User
from django.db import transaction
from django.db.models import Q, QuerySet
from django.utils import timezone

from dashboard.accounts import audit
from dashboard.accounts.access import Viewer
from dashboard.accounts.models import Invitation, Membership, RoomDeciders
from handoffs.actions.tokens import announce_access, digest_of
from handoffs.models import Project, Role
from handoffs.protocol.refusals import Refused

INVITATION_LIFETIME = timedelta(days=7)


def may_create_projects(user: User) -> bool:
    return user.is_superuser or user.memberships.in_force().filter(role=Role.ADMIN).exists()


@transaction.atomic
def create_project(user: User, name: str) -> Project:
    project, created = Project.objects.get_or_create(name=name)
    if not created:
        raise Refused("name_taken", "There is already a project of that name.")
    if not user.is_superuser:
        Membership.objects.create(project=project, user=user, role=Role.ADMIN)
    audit.note(project, user.username, "created project", name)
    return project


def possible_deciders(project: Project) -> QuerySet[User]:
    deciding = project.memberships.filter(role__in=[Role.APPROVER, Role.ADMIN]).values("user")
    return User.objects.filter(Q(pk__in=deciding) | Q(is_superuser=True), is_active=True).order_by("username")


def acting_as(name: str, project: Project) -> Viewer:
    """For a change that no admin makes at that moment. The audit gives it this name."""
    return Viewer(User(username=name, is_superuser=True), project, Role.ADMIN)


@transaction.atomic
def set_role(admin: Viewer, user: User, role: Role | None) -> None:
    """With no role, the person leaves the project. Raises Refused if that would leave nobody to run it."""
    project = admin.project
    # Without the lock, two admins could each remove the other.
    Project.objects.select_for_update().get(pk=project.pk)
    member = project.memberships.filter(user=user).first()
    if member is None or member.role == role:
        return
    other_admins = project.memberships.filter(role=Role.ADMIN, user__is_active=True, granted_until=None).exclude(
        user=user
    )
    if member.role == Role.ADMIN and not admin.user.is_superuser and not other_admins.exists():
        raise Refused("last_admin", f"{user.username} is the last admin. Make someone else an admin first.")

    if role is None:
        member.delete()
        audit.note(project, admin.user.username, "removed member", user.username, f"Role: {member.role}")
    else:
        project.memberships.filter(user=user).update(role=role)
        audit.note(project, admin.user.username, "changed role", user.username, f"From {member.role} to {role}")
    if role != Role.ADMIN:
        # A link that they kept would let them back in.
        for invitation in pending_invitations(project).filter(invited_by=user):
            revoke_invitation(admin, invitation)
    if role in (None, Role.VIEWER):
        for named in project.room_deciders.filter(people=user):
            name_deciders(admin, named.room, list(named.people.exclude(pk=user.pk)))
    announce_access()


@transaction.atomic
def name_deciders(admin: Viewer, room: str, people: Collection[User]) -> None:
    named, created = RoomDeciders.objects.get_or_create(project=admin.project, room=room)
    before = "any approver" if created else _usernames(named.people.all())
    named.people.set(people)
    if before != _usernames(people):
        detail = f"From {before} to {_usernames(people)}"
        audit.note(admin.project, admin.user.username, "named deciders", room, detail)


@transaction.atomic
def open_room(admin: Viewer, named: RoomDeciders) -> None:
    detail = f"From {_usernames(named.people.all())} to any approver"
    named.delete()
    audit.note(admin.project, admin.user.username, "named deciders", named.room, detail)


def _usernames(people: Collection[User] | QuerySet[User]) -> str:
    return ", ".join(sorted(user.username for user in people)) or "nobody"


def pending_invitations(project: Project) -> QuerySet[Invitation]:
    return project.invitations.filter(expires_at__gt=timezone.now()).select_related("invited_by").order_by("pk")


@transaction.atomic
def invite(admin: Viewer, invitee: str, role: Role) -> str:
    """Returns the link's secret, which is not kept."""
    secret, now = secrets.token_urlsafe(32), timezone.now()
    admin.project.invitations.filter(expires_at__lte=now).delete()
    admin.project.invitations.create(
        role=role,
        invitee=invitee,
        invited_by=admin.user,
        digest=digest_of(secret),
        expires_at=now + INVITATION_LIFETIME,
    )
    audit.note(admin.project, admin.user.username, "invited", invitee, f"Role: {role}")
    return secret


@transaction.atomic
def revoke_invitation(admin: Viewer, invitation: Invitation) -> None:
    if invitation.delete()[0]:
        detail = f"Role: {invitation.role}"
        audit.note(admin.project, admin.user.username, "revoked invitation", invitation.invitee, detail)


def find_invitation(secret: str) -> Invitation | None:
    found = Invitation.objects.filter(digest=digest_of(secret), expires_at__gt=timezone.now())
    return found.select_related("project", "invited_by").first()


@transaction.atomic
def accept(invitation: Invitation, user: User) -> None:
    """Saves the user too, if new. Of two people with one link, the second is Refused and gets no account."""
    if not invitation.delete()[0]:
        raise Refused("not_found", "This invitation was used a moment ago.")
    if user.pk is None:
        user.save()
    # It takes the place of a role that a domain or a group gave.
    if granted := invitation.project.memberships.filter(user=user).exclude(granted_until=None):
        set_role(acting_as(invitation.invited_by.username, invitation.project), user, Role(invitation.role))
        granted.update(granted_through="", granted_until=None)
    Membership.objects.get_or_create(project=invitation.project, user=user, defaults={"role": invitation.role})
    detail = f"Role: {invitation.role}\nInvited by: {invitation.invited_by.username}\nInvited as: {invitation.invitee}"
    audit.note(invitation.project, user.username, "joined", user.username, detail)
