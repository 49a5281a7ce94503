from typing import Any, NoReturn, Self

from django.contrib.auth.models import User
from django.db import models
from django.utils import timezone

from handoffs.models import Project, Role

MEMBER_ROLES = [(role.value, role.label) for role in (Role.VIEWER, Role.APPROVER, Role.ADMIN)]


class _Memberships(models.QuerySet["Membership"]):
    def in_force(self) -> Self:
        return self.exclude(granted_until__lte=timezone.now())


class Membership(models.Model):
    project = models.ForeignKey(Project, models.CASCADE, related_name="memberships")
    user = models.ForeignKey(User, models.CASCADE, related_name="memberships")
    role = models.CharField(max_length=10, choices=MEMBER_ROLES)
    granted_through = models.TextField(default="")
    granted_until = models.DateTimeField(null=True)
    """Set for a role that a RoleGrant gave. Only signing in through the provider extends it."""

    objects = _Memberships.as_manager()

    class Meta:
        constraints = [models.UniqueConstraint(fields=["project", "user"], name="membership_key")]


class RoleGrant(models.Model):
    """A role for everyone whom the OpenID provider puts in a domain or a group."""

    class Kind(models.TextChoices):
        DOMAIN = "domain", "A verified address in a domain"
        GROUP = "group", "A group"

    project = models.ForeignKey(Project, models.CASCADE, related_name="role_grants")
    kind = models.CharField(max_length=10, choices=Kind)
    value = models.CharField(max_length=255)
    role = models.CharField(max_length=10, choices=MEMBER_ROLES)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["project", "kind", "value"], name="role_grant_key")]

    @property
    def label(self) -> str:
        return f"{self.kind} {self.value}"


class SignInLink(models.Model):
    user = models.ForeignKey(User, models.CASCADE, related_name="+")
    digest = models.CharField(max_length=64, unique=True)
    expires_at = models.DateTimeField()
    bypasses_sso = models.BooleanField(default=False)


class Invitation(models.Model):
    project = models.ForeignKey(Project, models.CASCADE, related_name="invitations")
    role = models.CharField(max_length=10, choices=MEMBER_ROLES)
    invitee = models.CharField(max_length=200)
    """Whom the admin meant it for. Whoever holds the link can use it."""
    invited_by = models.ForeignKey(User, models.CASCADE, related_name="+")
    digest = models.CharField(max_length=64, unique=True)
    expires_at = models.DateTimeField()


class RoomDeciders(models.Model):
    """The only people who may decide for a room. When the last of them leaves, nobody may: it does not fall open."""

    project = models.ForeignKey(Project, models.CASCADE, related_name="room_deciders")
    room = models.CharField(max_length=200)
    people = models.ManyToManyField(User, related_name="+")

    class Meta:
        constraints = [models.UniqueConstraint(fields=["project", "room"], name="room_deciders_key")]


def _refuse_change(*arguments: Any, **options: Any) -> NoReturn:
    raise TypeError("The audit is append-only.")


class _AppendOnly(models.QuerySet["AuditEntry"]):
    update = delete = _refuse_change


class AuditEntry(models.Model):
    """It refers to runs and people by name alone, so that it outlives them."""

    project = models.ForeignKey(Project, models.CASCADE, null=True, db_index=False, related_name="+")
    """None for a sign-in by someone who is in no project."""
    at = models.DateTimeField(default=timezone.now)
    who = models.TextField()
    action = models.TextField()
    subject = models.TextField()
    detail = models.TextField()

    objects = _AppendOnly.as_manager()

    class Meta:
        indexes = [
            models.Index(fields=["project", "id"], name="audit_latest"),
            models.Index(fields=["project", "action", "id"], name="audit_action"),
        ]

    def save(self, **options: Any) -> None:
        if self.pk is not None:
            _refuse_change()
        super().save(**options)

    delete = _refuse_change
