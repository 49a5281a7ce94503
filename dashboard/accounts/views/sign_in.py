"""The ways in and out: a password, a one-time link, an invitation."""

from typing import Any

from django.conf import settings
from django.contrib import messages
from django.contrib.auth.models import User
from django.contrib.auth.views import LoginView
from django.db import IntegrityError
from django.forms import Form
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.utils import timezone
from django.views.decorators.cache import never_cache
from django.views.decorators.debug import sensitive_post_parameters
from django.views.decorators.http import require_GET, require_http_methods, require_POST

from dashboard.accounts import members, sessions, sign_in_audit
from dashboard.accounts.forms import NewAccountForm, SignInForm
from dashboard.accounts.sessions import Method
from dashboard.accounts.sign_in_links import USED_AT, redeem
from dashboard.accounts.views import steps
from dashboard.links import link
from handoffs.protocol.refusals import Refused


class SignIn(LoginView):
    template_name = "accounts/sign_in.html"
    form_class = SignInForm

    def get(self, request: HttpRequest, *arguments: Any, **options: Any) -> HttpResponse:
        user, step = sessions.progress(request.session)
        return steps.go_to(step, steps.wanted(request)) if user and step else super().get(request)

    def get_context_data(self, **context: Any) -> dict[str, Any]:
        return super().get_context_data(**context, **steps.sso_context())

    def form_valid(self, form: Form) -> HttpResponse:
        assert isinstance(form, SignInForm)
        return steps.begin(self.request, form.get_user(), Method.PASSWORD, steps.wanted(self.request))

    def form_invalid(self, form: Any) -> HttpResponse:
        if form.has_error("__all__"):
            user = User.objects.filter(username=form.cleaned_data["username"]).first()
            # While axes shuts an address out it checks no password, and there is nothing new to record.
            if getattr(self.request, "axes_failures_since_start", 0) in range(1, settings.AXES_FAILURE_LIMIT + 1):
                sign_in_audit.failed(self.request, user, "The username and the password did not match.")
        return super().form_invalid(form)


@never_cache
@require_GET
def by_link(request: HttpRequest, secret: str) -> HttpResponse:
    if used := redeem(secret):
        response = steps.begin(request, used.user, Method.BYPASS if used.bypasses_sso else Method.LINK, "")
        if sessions.progress(request.session)[0] == used.user:
            request.session[USED_AT] = timezone.now().timestamp()
        return response
    if request.user.is_authenticated:
        return redirect("home")
    sign_in_audit.failed(request, None, "A one-time link was unknown, used already or expired.")
    messages.error(request, "That link was used already or has expired.")
    return redirect("sign-in")


@require_POST
def sign_out(request: HttpRequest) -> HttpResponse:
    sessions.end(request)
    return redirect("sign-in")


@never_cache
@sensitive_post_parameters()
@require_http_methods(["GET", "HEAD", "POST"])
def invitation(request: HttpRequest, secret: str) -> HttpResponse:
    """Opening the link changes nothing, so a chat's preview of it does not use it up."""
    invited = members.find_invitation(secret)
    if invited is None:
        return render(request, "accounts/invitation_gone.html", status=404)
    project, posted = invited.project, request.method == "POST"
    user = request.user if isinstance(request.user, User) else None
    member = user and (user.is_superuser or project.memberships.filter(user=user, granted_until=None).exists())
    form = None if user or settings.TRANSOM_REQUIRE_SSO else NewAccountForm(request.POST if posted else None)
    if posted and not member and (form.is_valid() if form else user):
        joiner = form.save(commit=False) if form else user
        assert joiner is not None
        try:
            members.accept(invited, joiner)
        except (Refused, IntegrityError):
            # Someone else took the link, or the username, at the same moment.
            return redirect(request.path)
        if form:
            return steps.begin(request, joiner, Method.INVITATION, link("runs", project.name))
        return redirect(link("runs", project.name))
    context = {"invitation": invited, "form": form, "member": member, "next": request.path, **steps.sso_context()}
    return render(request, "accounts/invitation.html", context, status=422 if posted else 200)
