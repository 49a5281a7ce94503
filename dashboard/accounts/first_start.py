"""What the first start creates."""

from django.contrib.auth.models import User
from django.db import transaction

from dashboard.accounts import tokens
from handoffs.models import Project, Role

FIRST_PROJECT = "default"


def first_admin() -> User | None:
    return User.objects.filter(is_superuser=True, is_active=True).order_by("pk").first()


@transaction.atomic
def set_up() -> str | None:
    """Create an admin, a project and an agent token, unless there are users already. Returns the token."""
    if User.objects.exists():
        return None
    User.objects.create_superuser("admin")
    project, _ = Project.objects.get_or_create(name=FIRST_PROJECT)
    return tokens.issue(project, "the first start", Role.AGENT, "first-agent")
