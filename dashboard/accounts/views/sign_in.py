"""The ways in and out: a password, a one-time link, an invitation."""

from django.contrib import messages
from django.contrib.auth import login, logout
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

from dashboard.accounts import members
from dashboard.accounts.access import viewer_of
from dashboard.accounts.forms import NewAccountForm, SignInForm
from dashboard.accounts.sign_in_links import USED_AT, redeem
from dashboard.links import link
from handoffs.actions.tokens import announce_access
from handoffs.protocol.refusals import Refused

_BACKEND = "django.contrib.auth.backends.ModelBackend"


class SignIn(LoginView):
    template_name = "accounts/sign_in.html"
    form_class = SignInForm

    def form_valid(self, form: Form) -> HttpResponse:
        assert isinstance(form, SignInForm)
        _start_session(self.request, form.get_user())
        return redirect(self.get_success_url())


def _start_session(request: HttpRequest, user: User) -> None:
    replaces_another = request.user.is_authenticated
    login(request, user, _BACKEND)
    if replaces_another:
        announce_access()


@never_cache
@require_GET
def by_link(request: HttpRequest, secret: str) -> HttpResponse:
    if user := redeem(secret):
        _start_session(request, user)
        request.session[USED_AT] = timezone.now().timestamp()
    elif not request.user.is_authenticated:
        messages.error(request, "That link was used already or has expired.")
        return redirect("sign-in")
    return redirect("home")


@require_POST
def sign_out(request: HttpRequest) -> HttpResponse:
    if request.user.is_authenticated:
        logout(request)
        announce_access()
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
    member = viewer_of(request.user, project.name)
    form = None if user else NewAccountForm(request.POST if posted else None)
    if posted and not member and (form is None or form.is_valid()):
        joiner = form.save(commit=False) if form else user
        assert joiner is not None
        try:
            members.accept(invited, joiner)
        except (Refused, IntegrityError):
            # Someone else took the link, or the username, at the same moment.
            return redirect(request.path)
        if form:
            _start_session(request, joiner)
        return redirect(link("runs", project.name))
    context = {"invitation": invited, "form": form, "member": member}
    return render(request, "accounts/invitation.html", context, status=422 if posted else 200)
