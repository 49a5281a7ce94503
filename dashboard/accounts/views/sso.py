"""Single sign-on: going to the provider, coming back, and the roles that it gives."""

from django.conf import settings
from django.contrib import messages
from django.contrib.auth.models import User
from django.db import IntegrityError
from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_GET, require_POST

from dashboard.accounts import identities, role_grants, sessions, sign_in_audit
from dashboard.accounts.access import Viewer, personal_page, project_page, render_page
from dashboard.accounts.forms import RoleGrantForm
from dashboard.accounts.sessions import Method, Step
from dashboard.accounts.views import steps
from dashboard.links import link
from handoffs.models import Role
from handoffs.protocol.json_values import Json
from handoffs.protocol.refusals import Refused


@never_cache
@require_POST
def start(request: HttpRequest) -> HttpResponse:
    _needs_provider()
    return _to_provider(request, {"then": steps.wanted(request)})


@never_cache
def connect(request: HttpRequest) -> HttpResponse:
    _needs_provider()
    user, step = sessions.progress(request.session)
    then = steps.wanted(request) or (link("home" if step else "account") if user else request.path)
    if user is None or step not in (None, Step.CONNECT) or sessions.identities_of(user).exists():
        return steps.go_to(step, then)
    if detour := steps.ask_to_sign_in_again(request, user, request.get_full_path()):
        return detour
    if request.method == "POST":
        return _to_provider(request, {"then": then, "connect": user.pk})
    context = {"person": user, "is_owed": bool(step), "provider": settings.TRANSOM_OIDC_NAME}
    return render(request, "accounts/connect.html", context)


def _to_provider(request: HttpRequest, purpose: Json) -> HttpResponse:
    from dashboard.accounts import openid

    try:
        url = openid.authorization_url(request, purpose)
    except Refused as refusal:
        return _back(request, refusal.message, purpose["then"])
    # Browsers hold a redirect after a form to the policy that forms stay on this site. A page may go anywhere.
    context = {"url": url, "provider": settings.TRANSOM_OIDC_NAME}
    return render(request, "accounts/to_provider.html", context)


@never_cache
@require_GET
def callback(request: HttpRequest) -> HttpResponse:
    from dashboard.accounts import openid

    _needs_provider()
    identity, purpose = None, {"then": ""}
    try:
        identity, purpose = openid.finish(request)
        if "connect" in purpose:
            return _connect(request, identity, purpose)
        account = identities.sign_in(identity)
    except Refused as refusal:
        sign_in_audit.failed(request, identities.known_user(identity) if identity else None, refusal.message)
        return _back(request, refusal.message, purpose["then"])
    except IntegrityError:
        return _back(request, "The same person was signing in somewhere else at that moment. Try again.", "")
    sessions.start(request, account.user, Method.SSO, account)
    return steps.advance(request, purpose["then"])


def _connect(request: HttpRequest, identity: identities.Identity, purpose: Json) -> HttpResponse:
    user, step = sessions.progress(request.session)
    if user is None or user.pk != purpose["connect"] or step not in (None, Step.CONNECT):
        raise Refused("forbidden", "Your sign-in ended before the account was connected. Sign in and try again.")
    account = identities.connect(user, identity)
    request.session.cycle_key()
    sessions.set_method(request.session, Method.SSO, account)
    messages.success(request, f"{user.username} is now connected to {identity.name}.")
    return steps.advance(request, purpose["then"]) if step else steps.go_to(None, purpose["then"])


def _back(request: HttpRequest, problem: str, then: str) -> HttpResponse:
    messages.error(request, problem)
    step = sessions.progress(request.session)[1]
    return steps.go_to(step, then) if step else redirect("account")


def _needs_provider() -> None:
    if not settings.TRANSOM_OIDC_ISSUER:
        raise Http404


@personal_page
@require_POST
def disconnect(request: HttpRequest, user: User) -> HttpResponse:
    if settings.TRANSOM_REQUIRE_SSO or not user.has_usable_password():
        messages.error(request, "This account has no other way to sign in.")
    else:
        identities.disconnect(user, user.username)
        messages.success(request, f"This account is no longer connected to {settings.TRANSOM_OIDC_NAME}.")
    return redirect("account")


@project_page(Role.ADMIN)
def grant_role(request: HttpRequest, viewer: Viewer) -> HttpResponse:
    form = RoleGrantForm(request.POST if request.method == "POST" else None)
    if form.is_valid():
        role_grants.add(viewer, **form.cleaned_data)
        return redirect(link("members", viewer.project.name))
    identity = sessions.identities_of(viewer.user).first()
    context = {"section": "settings", "tab": "members", "form": form, "said": identity and identity.extra_data}
    return render_page(request, viewer, "accounts/settings/role_grant.html", context, 422 if form.errors else 200)


@project_page(Role.ADMIN)
@require_POST
def withdraw_role(request: HttpRequest, viewer: Viewer, grant_id: int) -> HttpResponse:
    grant = get_object_or_404(viewer.project.role_grants, pk=grant_id)
    role_grants.remove(viewer, grant)
    messages.success(request, f"The {grant.label} no longer gives a role.")
    is_still_in = viewer.user.is_superuser or viewer.project.memberships.filter(user=viewer.user).exists()
    return redirect(link("members", viewer.project.name) if is_still_in else link("home"))
