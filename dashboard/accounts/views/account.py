"""A person's own pages, which belong to no project."""

from django.conf import settings
from django.contrib import messages
from django.contrib.auth import update_session_auth_hash
from django.contrib.auth.models import User
from django.core.exceptions import PermissionDenied
from django.db.models import OuterRef, Subquery
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.debug import sensitive_post_parameters

from dashboard.accounts import members, second_factor, sessions, sign_in_audit, sign_in_links
from dashboard.accounts.access import personal_page, projects_of
from dashboard.accounts.forms import PasswordForm, ProjectForm
from dashboard.accounts.views import steps
from dashboard.links import link
from handoffs.actions.tokens import announce_access
from handoffs.models import Role, RunRow
from handoffs.protocol.refusals import Refused


@personal_page
def home(request: HttpRequest, user: User) -> HttpResponse:
    """Go to the project in which something happened last."""
    updates = RunRow.objects.filter(project=OuterRef("pk")).order_by("-updated").values("updated")
    projects = projects_of(user).annotate(active=Subquery(updates[:1]))
    project = max(projects, key=lambda each: each.active or 0, default=None)
    if project is None:
        return render(request, "accounts/no_project.html", {"may_create": members.may_create_projects(user)})
    return redirect(link("runs", project.name))


@sensitive_post_parameters()
@personal_page
def account(request: HttpRequest, user: User) -> HttpResponse:
    # Whoever has just come in by a one-time link has probably lost the password.
    asks_current = user.has_usable_password() and not sign_in_links.just_used(request.session)
    identity = sessions.identities_of(user).first()
    # A password would let someone whom the provider has dropped go on signing in.
    may_have_password = user.has_usable_password() or not identity or sign_in_links.just_used(request.session)
    form = PasswordForm(request, user, asks_current) if may_have_password and not settings.TRANSOM_REQUIRE_SSO else None
    if form and form.is_valid():
        form.save()
        sign_in_audit.note(user, "changed password", sign_in_audit.origin(request))
        sign_in_links.cancel_links(user)
        request.session.pop(sign_in_links.USED_AT, None)
        update_session_auth_hash(request, user)
        announce_access()
        messages.success(request, "Your password is saved, and you are signed out everywhere else.")
        return redirect("account")
    roles = dict(user.memberships.values_list("project", "role"))
    context = {
        "section": "account",
        "form": form,
        "roles": [(each, Role.ADMIN if user.is_superuser else roles[each.pk]) for each in projects_of(user)],
        "may_create": members.may_create_projects(user),
        "identity": identity,
        "has_second_factor": sessions.factors_of(user).exists(),
        "recovery_codes": second_factor.recovery_codes_left(user),
        **steps.sso_context(),
    }
    return render(request, "accounts/account.html", context, status=422 if form and form.errors else 200)


@personal_page
def new_project(request: HttpRequest, user: User) -> HttpResponse:
    if not members.may_create_projects(user):
        raise PermissionDenied("Only someone who is already the admin of a project can create another.")
    form = ProjectForm(request.POST if request.method == "POST" else None)
    if form.is_valid():
        try:
            return redirect(link("runs", members.create_project(user, form.cleaned_data["name"]).name))
        except Refused as refusal:
            form.add_error("name", refusal.message)
    return render(request, "accounts/new_project.html", {"form": form}, status=422 if form.errors else 200)
