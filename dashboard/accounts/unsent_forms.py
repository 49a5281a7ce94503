"""A form that comes after its sign-in has lapsed leads, once the person is signed in, back to the page that it was on.

Nothing of it is kept or replayed here. static/js/drafts.js keeps what was typed until it hears that the form arrived.
"""

from typing import Any
from urllib.parse import quote, unquote, urlsplit

from django.conf import settings
from django.contrib import messages
from django.contrib.auth.views import redirect_to_login
from django.http import HttpRequest, HttpResponse, HttpResponseRedirect
from django.utils.deprecation import MiddlewareMixin
from django.utils.http import url_has_allowed_host_and_scheme
from django.views.csrf import csrf_failure as explain_csrf_failure

_RETURN_COOKIE, _RECEIPT_COOKIE = "transom_return", "transom_form"
_COOKIE_SECONDS = 3600


class UnsentFormsMiddleware(MiddlewareMixin):
    def __call__(self, request: HttpRequest) -> Any:
        is_ours = request.method == "POST" or _RETURN_COOKIE in request.COOKIES
        if is_ours and not request.path.startswith(("/api/", "/v1/")):
            return super().__call__(request)
        return self.get_response(request)

    def process_request(self, request: HttpRequest) -> HttpResponse | None:
        if request.method != "GET" or not request.user.is_authenticated:
            return None
        page = _local(request, unquote(request.COOKIES[_RETURN_COOKIE]))
        if page and _is_at(request, page):
            messages.warning(request, "What you last sent from this page was not saved. Check it, and send it again.")
        elif page and request.path == "/":
            # A one-time link signs a person in without knowing where they were.
            return HttpResponseRedirect(page)
        return None

    def process_response(self, request: HttpRequest, response: HttpResponse) -> HttpResponse:
        if request.method != "POST":
            if response.status_code != 302 and _is_at(request, unquote(request.COOKIES[_RETURN_COOKIE])):
                response.delete_cookie(_RETURN_COOKIE)
        elif _RETURN_COOKIE in response.cookies or request.path.startswith(settings.LOGIN_URL):
            pass
        elif response.get("Location", "").startswith(f"{settings.LOGIN_URL}?") and not request.user.is_authenticated:
            return _back_to_the_form(request)
        elif response.status_code not in (403, 404) and response.status_code < 500:
            _acknowledge(request, response)
        return response


def csrf_failure(request: HttpRequest, reason: str = "") -> HttpResponse:
    """Signing in again in another tab, or losing the cookies, outdates the token in a page that was left open."""
    if "form_id" in request.POST and _local(request, request.headers.get("Referer", "")):
        return _back_to_the_form(request)
    return explain_csrf_failure(request, reason)


def _back_to_the_form(request: HttpRequest) -> HttpResponse:
    page = _local(request, request.POST.get("form_page", "")) or _local(request, request.headers.get("Referer", ""))
    page = page or request.get_full_path().replace("%25", "%")
    if request.user.is_authenticated:
        response = HttpResponseRedirect(page)
    else:
        messages.warning(request, "You were signed out, so nothing was saved. Sign in to go back to where you were.")
        response = redirect_to_login(page)
    _set_cookie(response, _RETURN_COOKIE, quote(page, safe=""))
    return response


def _acknowledge(request: HttpRequest, response: HttpResponse) -> None:
    """A form was saved if its view redirected and reported no error. Otherwise it was only received."""
    if (form_id := request.POST.get("form_id", "")[:40]).isalnum() and form_id.isascii():
        pending: Any = messages.get_messages(request)
        saved = response.status_code in (302, 303) and all(each.level < messages.ERROR for each in pending)
        if response.status_code in (302, 303):
            pending.used = False
        _set_cookie(response, _RECEIPT_COOKIE, f"{form_id}.{'saved' if saved else 'received'}")


def _local(request: HttpRequest, address: str) -> str:
    """The path and query of an address of this site, or nothing."""
    if not address.isprintable() or not url_has_allowed_host_and_scheme(address, request.get_host()):
        return ""
    page = urlsplit(address)._replace(scheme="", netloc="", fragment="").geturl()
    return page if page.startswith("/") and url_has_allowed_host_and_scheme(page, None) else ""


def _is_at(request: HttpRequest, page: str) -> bool:
    # The request's path keeps the slashes and percent signs of ids encoded.
    return unquote(request.path) == unquote(page.partition("?")[0])


def _set_cookie(response: HttpResponse, name: str, value: str) -> None:
    response.set_cookie(name, value, _COOKIE_SECONDS, secure=settings.SESSION_COOKIE_SECURE, samesite="Lax")
