"""Roles that come from a domain or a group at the OpenID provider. An invitation's role is never touched by them."""

from collections.abc import Iterable

from allauth.socialaccount.models import SocialAccount
from django.conf import settings
from django.contrib.auth.models import User
from django.db import transaction
from django.db.models import Q

from dashboard.accounts import audit, members
from dashboard.accounts.access import Viewer
from dashboard.accounts.models import Membership, RoleGrant
from dashboard.accounts.sessions import SSO_LIFETIME
from handoffs.models import Project, Role

_RISING = [Role.VIEWER, Role.APPROVER, Role.ADMIN]


@transaction.atomic
def add(admin: Viewer, kind: str, value: str, role: Role) -> None:
    grant, _ = admin.project.role_grants.update_or_create(kind=kind, value=value, defaults={"role": role})
    audit.note(admin.project, admin.user.username, "granted role", grant.label, f"Role: {role}")
    _apply_to_all(admin.project)


@transaction.atomic
def remove(admin: Viewer, grant: RoleGrant) -> None:
    grant.delete()
    audit.note(admin.project, admin.user.username, "withdrew role", grant.label, f"Role: {grant.role}")
    _apply_to_all(admin.project)


@transaction.atomic
def apply(user: User, account: SocialAccount | None) -> None:
    """Bring a person's roles into line with what the provider last said about them."""
    held = user.memberships.exclude(granted_until=None).values("project")
    granting = RoleGrant.objects.values("project")
    for project in Project.objects.filter(Q(pk__in=held) | Q(pk__in=granting)).order_by("pk"):
        _apply(project, user, account, project.role_grants.all())


def _apply_to_all(project: Project) -> None:
    grants = list(project.role_grants.all())
    accounts = SocialAccount.objects.filter(provider=settings.TRANSOM_OIDC_ISSUER).select_related("user")
    by_user = {account.user: account for account in accounts}
    holders = {each.user for each in project.memberships.exclude(granted_until=None).select_related("user")}
    for user in holders | {user for user, account in by_user.items() if _best(account, grants)}:
        _apply(project, user, by_user.get(user), grants)


def _best(account: SocialAccount | None, grants: Iterable[RoleGrant]) -> RoleGrant | None:
    said = account.extra_data if account else {}
    has = {RoleGrant.Kind.DOMAIN.value: [said.get("domain")], RoleGrant.Kind.GROUP.value: said.get("groups", [])}
    fitting = (grant for grant in grants if grant.value in has[grant.kind])
    return max(fitting, key=lambda grant: _RISING.index(Role(grant.role)), default=None)


def _apply(project: Project, user: User, account: SocialAccount | None, grants: Iterable[RoleGrant]) -> None:
    member, grant = project.memberships.filter(user=user).first(), _best(account, grants)
    if user.is_superuser or (member and member.granted_until is None):
        return
    if member:
        members.set_role(members.acting_as("single sign-on", project), user, Role(grant.role) if grant else None)
    if grant and account:
        terms = {"role": grant.role, "granted_through": grant.label, "granted_until": account.last_login + SSO_LIFETIME}
        Membership.objects.update_or_create(project=project, user=user, defaults=terms)
        if member is None:
            audit.note(project, user.username, "joined", user.username, f"Role: {grant.role}\nThrough: {grant.label}")
