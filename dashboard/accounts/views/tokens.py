"""A project's tokens."""

from django.contrib import messages
from django.db.models.functions import Coalesce
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect
from django.views.decorators.http import require_POST

from dashboard.accounts import tokens
from dashboard.accounts.access import Viewer, project_page, render_page
from dashboard.accounts.forms import TokenForm
from dashboard.accounts.views import shown_once
from dashboard.links import link
from handoffs.actions.tokens import tokens_in_force
from handoffs.models import Role
from rooms.known_names import known_names


@project_page(Role.ADMIN)
def list_tokens(request: HttpRequest, viewer: Viewer) -> HttpResponse:
    project = viewer.project
    form = TokenForm(request.POST if request.method == "POST" else None)
    if form.is_valid():
        secret = tokens.issue(project, viewer.user.username, maker=viewer.sender, **form.cleaned_data)
        return shown_once.redirect_with(request, link("tokens", project.name), secret)
    in_force = tokens_in_force().filter(project=project)
    ended = project.tokens.exclude(pk__in=in_force)
    context = {
        "section": "settings",
        "tab": "tokens",
        "form": form,
        "known": known_names(project.pk),
        "secret": shown_once.carried(request),
        "address": shown_once.address(request),
        "tokens": in_force.order_by("-pk"),
        "revoked": ended.annotate(ended_at=Coalesce("revoked_at", "expires_at")).order_by("-ended_at")[:50],
    }
    page = render_page(request, viewer, "accounts/settings/tokens.html", context, 422 if form.errors else 200)
    return shown_once.forget(request, page)


@project_page(Role.ADMIN)
@require_POST
def revoke_token(request: HttpRequest, viewer: Viewer, token_id: int) -> HttpResponse:
    token = get_object_or_404(viewer.project.tokens, pk=token_id)
    tokens.revoke(token, viewer.user.username)
    messages.success(request, f"The token {token.name} is revoked.")
    return redirect(link("tokens", viewer.project.name))
