"""Entering a code, and setting up or changing a second factor."""

from django.conf import settings
from django.contrib import messages
from django.contrib.auth.models import User
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.cache import never_cache
from django.views.decorators.debug import sensitive_post_parameters

from dashboard.accounts import second_factor, sessions, sign_in_audit
from dashboard.accounts.access import personal_page
from dashboard.accounts.forms import CodeForm
from dashboard.accounts.sessions import Step
from dashboard.accounts.views import steps
from dashboard.links import link
from handoffs.protocol.refusals import Refused

_NEW_SECRET = "new_second_factor"


@never_cache
@sensitive_post_parameters()
def enter_code(request: HttpRequest) -> HttpResponse:
    (user, step), then = sessions.progress(request.session), steps.wanted(request)
    if user is None or step != Step.ENTER_CODE:
        return steps.go_to(step, then)
    form = CodeForm(request)
    if form.is_valid():
        try:
            factor, is_recovery = second_factor.check(user, form.cleaned_data["code"])
        except Refused as refusal:
            _refuse(request, user, form, refusal)
        else:
            sessions.note_second_factor(request.session, factor)
            if not is_recovery:
                return steps.advance(request, then)
            left = second_factor.recovery_codes_left(user)
            messages.warning(request, f"You used a recovery code, and have {left} left. Make new ones under Account.")
            return steps.advance(request, then, "Second factor: a recovery code")
    return _form_page(request, "accounts/enter_code.html", form, person=user)


@never_cache
@sensitive_post_parameters()
def set_up(request: HttpRequest) -> HttpResponse:
    user, step = sessions.progress(request.session)
    then = steps.wanted(request) or (link("home" if step else "account") if user else request.path)
    if user is None or step not in (None, Step.SET_UP_FACTOR) or sessions.factors_of(user).exists():
        return steps.go_to(step, then)
    if detour := steps.ask_to_sign_in_again(request, user, request.get_full_path()):
        return detour
    secret, form = request.session.setdefault(_NEW_SECRET, second_factor.new_secret()), CodeForm(request)
    if form.is_valid():
        try:
            factor, codes = second_factor.set_up(user, secret, form.cleaned_data["code"])
        except Refused as refusal:
            form.add_error("code", refusal.message)
        else:
            del request.session[_NEW_SECRET]
            sessions.note_second_factor(request.session, factor)
            if step:
                steps.advance(request, then)
            return _show_codes(request, codes, then)
    key = " ".join(secret[at : at + 4] for at in range(0, len(secret), 4))
    context = {"person": user, "is_owed": bool(step), "key": key, "qr_code": second_factor.qr_code(user, secret)}
    return _form_page(request, "accounts/new_second_factor.html", form, **context)


@sensitive_post_parameters()
@personal_page
def change(request: HttpRequest, user: User) -> HttpResponse:
    if not sessions.factors_of(user).exists():
        return redirect("account")
    form, action = CodeForm(request), request.POST.get("action")
    if form.is_valid() and action in ("codes", "remove"):
        try:
            second_factor.check(user, form.cleaned_data["code"])
        except Refused as refusal:
            _refuse(request, user, form, refusal)
        else:
            if action == "codes":
                return _show_codes(request, second_factor.replace_recovery_codes(user), link("account"))
            second_factor.remove(user, user.username)
            # The code was a fresh proof, so a new app can be set up at once where one is required.
            sessions.note_recent_proof(request.session)
            messages.success(request, "Your second factor and its recovery codes are removed.")
            return steps.go_to(sessions.progress(request.session)[1], link("account"))
    context = {"section": "account", "is_required": settings.TRANSOM_REQUIRE_SECOND_FACTOR}
    return _form_page(request, "accounts/change_second_factor.html", form, **context)


def _refuse(request: HttpRequest, user: User, form: CodeForm, refusal: Refused) -> None:
    form.add_error("code", refusal.message)
    if refusal.code != "rate_limited":
        sign_in_audit.failed(request, user, "The code of the second factor was wrong.")


def _form_page(request: HttpRequest, template: str, form: CodeForm, **context: object) -> HttpResponse:
    return render(request, template, {"form": form, **context}, status=422 if form.errors else 200)


def _show_codes(request: HttpRequest, codes: list[str], then: str) -> HttpResponse:
    return render(request, "accounts/recovery_codes.html", {"codes": "\n".join(codes), "then": then})
