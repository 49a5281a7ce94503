from typing import Any, NoReturn

from django.contrib.auth.models import User
from django.db import models
from django.utils import timezone

from handoffs.models import Project, Role

MEMBER_ROLES = [(role.value, role.label) for role in (Role.VIEWER, Role.APPROVER, Role.ADMIN)]


class Membership(models.Model):
    project = models.ForeignKey(Project, models.CASCADE, related_name="memberships")
    user = models.ForeignKey(User, models.CASCADE, related_name="memberships")
    role = models.CharField(max_length=10, choices=MEMBER_ROLES)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["project", "user"], name="membership_key")]


class SignInLink(models.Model):
    user = models.ForeignKey(User, models.CASCADE, related_name="+")
    digest = models.CharField(max_length=64, unique=True)
    expires_at = models.DateTimeField()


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

    project = models.ForeignKey(Project, models.CASCADE, db_index=False, related_name="+")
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
