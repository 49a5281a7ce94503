"""Sign-ins and changes to an account, in the audit of each project that the account is in."""

from datetime import timedelta

from django.contrib.auth.models import User
from django.http import HttpRequest
from django.utils import timezone

from dashboard.accounts.models import AuditEntry
from handoffs.models import Project
from handoffs.protocol.json_values import brief, clean

_STRANGER = "someone unknown"
_STRANGERS_AN_HOUR = 60


def note(user: User, action: str, *facts: str, who: str | None = None) -> None:
    """An account in no project has its entries kept under none, where the admin of every project sees them."""
    projects = Project.objects.all() if user.is_superuser else Project.objects.filter(memberships__user=user)
    _append(list(projects.values_list("pk", flat=True)) or [None], who or user.username, action, user.username, facts)


def failed(request: HttpRequest, user: User | None, why: str) -> None:
    """What a stranger typed is not kept, since it may be a password. Nor can strangers fill the database."""
    if user:
        note(user, "failed to sign in", why, origin(request))
        return
    lately = AuditEntry.objects.filter(project=None, who=_STRANGER).order_by("-pk")[_STRANGERS_AN_HOUR - 1 :].first()
    if lately is None or lately.at < timezone.now() - timedelta(hours=1):
        _append([None], _STRANGER, "failed to sign in", "No account", (why, origin(request)))


def origin(request: HttpRequest) -> str:
    return f"From: {request.META.get('REMOTE_ADDR') or 'an unknown address'}"


def _append(project_ids: list[int] | list[None], who: str, action: str, subject: str, facts: tuple[str, ...]) -> None:
    detail = "\n".join(" ".join(brief(clean(fact), 500).split()) for fact in facts)
    AuditEntry.objects.bulk_create(
        AuditEntry(project_id=each, who=who, action=action, subject=subject, detail=detail) for each in project_ids
    )
