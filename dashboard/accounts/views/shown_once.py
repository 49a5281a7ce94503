"""Carrying a new secret across a redirect, so that reloading neither shows it again nor makes another.

It travels in a cookie, because a session would put it in the database.
"""

from django.conf import settings
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect

from dashboard.links import routable

_COOKIE = "transom_once"
_SECONDS = 60


def redirect_with(request: HttpRequest, path: str, secret: str) -> HttpResponse:
    response = redirect(path)
    response.set_signed_cookie(
        _COOKIE,
        secret,
        _salt(request, routable(path.encode())),
        max_age=_SECONDS,
        httponly=True,
        secure=request.is_secure(),
        samesite="Strict",
    )
    return response


def carried(request: HttpRequest) -> str | None:
    return request.get_signed_cookie(_COOKIE, None, _salt(request, request.path), _SECONDS)


def forget(request: HttpRequest, response: HttpResponse) -> HttpResponse:
    if carried(request):
        response.delete_cookie(_COOKIE, samesite="Strict")
    return response


def address(request: HttpRequest) -> str:
    """Where the secret is to be used: the public address, or else the one by which this admin came."""
    return settings.TRANSOM_URL or request.build_absolute_uri("/").removesuffix("/")


def _salt(request: HttpRequest, path: str) -> str:
    """Only the page that it is meant for shows the secret, and only to the person who asked."""
    return f"{request.user.pk}:{path}"
