"""Leading a sign-in from one step to the next, and on to the page that was wanted."""

from django.conf import settings
from django.contrib import messages
from django.contrib.auth.models import User
from django.http import HttpRequest, HttpResponse, HttpResponseRedirect
from django.utils.http import url_has_allowed_host_and_scheme

from dashboard.accounts import sessions, sign_in_audit
from dashboard.accounts.sessions import Method, Step
from dashboard.links import link


def wanted(request: HttpRequest) -> str:
    url = request.POST.get("next") or request.GET.get("next", "")
    return url if url_has_allowed_host_and_scheme(url, request.get_host(), request.is_secure()) else ""


def sso_context() -> dict[str, object]:
    name = settings.TRANSOM_OIDC_NAME if settings.TRANSOM_OIDC_ISSUER else None
    return {"provider": name, "requires_sso": settings.TRANSOM_REQUIRE_SSO}


def begin(request: HttpRequest, user: User, method: Method, then: str) -> HttpResponse:
    """For every way in but the provider."""
    if settings.TRANSOM_REQUIRE_SSO and method != Method.BYPASS and sessions.identities_of(user).exists():
        sign_in_audit.failed(request, user, f"Single sign-on is required, and a {method} was used.")
        messages.error(request, f"This account signs in only through {settings.TRANSOM_OIDC_NAME}.")
        return go_to(Step.SIGN_IN, then)
    sessions.start(request, user, method)
    return advance(request, then)


def advance(request: HttpRequest, then: str, *facts: str) -> HttpResponse:
    """After a step has been passed. The last one makes it a sign-in."""
    user, step = sessions.progress(request.session)
    if user and step is None:
        method = f"With: {sessions.method_of(request.session)}"
        factor = ["Second factor: yes"] if not facts and sessions.factors_of(user).exists() else []
        sign_in_audit.note(user, "signed in", method, *facts, *factor, sign_in_audit.origin(request))
    return go_to(step, then)


def go_to(step: Step | None, then: str) -> HttpResponseRedirect:
    return HttpResponseRedirect(link(step.value, next=then) if step else then or link("home"))


def ask_to_sign_in_again(request: HttpRequest, user: User, then: str) -> HttpResponse | None:
    """Before an account gains a way in. Someone who has no password yet can set one unasked, so gains nothing."""
    if sessions.is_recent(request.session) or not (user.has_usable_password() or sessions.identities_of(user)):
        return None
    messages.info(request, "Sign in again first, to show that this is still you.")
    return go_to(Step.SIGN_IN, then)
