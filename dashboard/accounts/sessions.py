"""What a session has proved, and whether that is enough.

It is judged on every request and by every open socket, so a requirement also reaches sessions that are older than it.
Until a session has proved enough, `request.user` is anonymous, and only the pages that finish a sign-in know better.
"""

from datetime import timedelta
from enum import StrEnum
from types import SimpleNamespace
from typing import Any, cast

from allauth.mfa.models import Authenticator
from allauth.socialaccount.models import SocialAccount
from django.conf import settings
from django.contrib import auth
from django.contrib.auth.middleware import AuthenticationMiddleware
from django.contrib.auth.models import AnonymousUser, User
from django.contrib.sessions.backends.base import SessionBase
from django.db.models import QuerySet
from django.http import HttpRequest
from django.utils import timezone
from django.utils.functional import SimpleLazyObject

from handoffs.actions.tokens import announce_access

SSO_LIFETIME = timedelta(hours=12)
"""How long the provider's word lasts, and so how long it takes for a removal there to take effect here."""

BYPASS_LIFETIME = timedelta(hours=1)
RECENT = timedelta(minutes=15)

_BACKEND = "django.contrib.auth.backends.ModelBackend"
_METHOD, _PROVED, _IDENTITY, _FACTOR = "method", "proved_at", "identity", "second_factor"


class Method(StrEnum):
    """Stored in sessions, and shown in the audit."""

    PASSWORD = "password"
    LINK = "one-time link"
    BYPASS = "one-time link that bypasses single sign-on"
    INVITATION = "invitation"
    SSO = "single sign-on"


class Step(StrEnum):
    """What a session still has to do. The value names the page for it."""

    SIGN_IN = "sign-in"
    ENTER_CODE = "second-factor"
    CONNECT = "sso-connect"
    SET_UP_FACTOR = "second-factor-new"


class SignedInMiddleware(AuthenticationMiddleware):
    def process_request(self, request: HttpRequest) -> None:
        request.user = cast(User, SimpleLazyObject(lambda: signed_in_user(request.session)))


def signed_in_user(session: SessionBase) -> User | AnonymousUser:
    user, step = progress(session)
    return user if user and step is None else AnonymousUser()


def progress(session: SessionBase) -> tuple[User | None, Step | None]:
    """Whose session it is, and the next step that it owes. With SIGN_IN it is nobody's."""
    user = auth.get_user(cast(Any, SimpleNamespace(session=session)))
    if not isinstance(user, User):
        return None, Step.SIGN_IN
    step = _next_step(user, session)
    # A session that has lain about must not be able to give its account a second factor or an identity.
    if step == Step.SIGN_IN or (step and not is_recent(session)):
        return None, Step.SIGN_IN
    return user, step


def _next_step(user: User, session: SessionBase) -> Step | None:
    method = method_of(session)
    if method == Method.SSO and not identities_of(user).filter(pk=session[_IDENTITY]).exists():
        return Step.SIGN_IN
    owes_sso = settings.TRANSOM_REQUIRE_SSO and method not in (Method.SSO, Method.BYPASS)
    if owes_sso and identities_of(user).exists():
        return Step.SIGN_IN
    factor = factors_of(user).values_list("pk", flat=True).first()
    if factor and session.get(_FACTOR) != factor:
        return Step.ENTER_CODE
    if owes_sso:
        return Step.CONNECT
    return Step.SET_UP_FACTOR if settings.TRANSOM_REQUIRE_SECOND_FACTOR and not factor else None


def identities_of(user: User) -> QuerySet[SocialAccount]:
    """Those at the provider that is set now: another provider may use the same subject for someone else."""
    found: QuerySet[SocialAccount] = SocialAccount.objects.filter(user=user, provider=settings.TRANSOM_OIDC_ISSUER)
    return found if settings.TRANSOM_OIDC_ISSUER else found.none()


def factors_of(user: User) -> QuerySet[Authenticator]:
    found: QuerySet[Authenticator] = Authenticator.objects.filter(user=user, type=Authenticator.Type.TOTP)
    return found


def start(request: HttpRequest, user: User, method: Method, identity: SocialAccount | None = None) -> None:
    replaces_another = auth.SESSION_KEY in request.session
    request.session.flush()
    auth.login(request, user, _BACKEND)
    note_recent_proof(request.session)
    set_method(request.session, method, identity)
    if replaces_another:
        announce_access()


def set_method(session: SessionBase, method: Method, identity: SocialAccount | None = None) -> None:
    session[_METHOD], session[_IDENTITY] = method.value, identity.pk if identity else None
    if lifetime := {Method.SSO: SSO_LIFETIME, Method.BYPASS: BYPASS_LIFETIME}.get(method):
        session.set_expiry(timezone.now() + lifetime)


def note_recent_proof(session: SessionBase) -> None:
    session[_PROVED] = timezone.now().timestamp()


def note_second_factor(session: SessionBase, factor: Authenticator) -> None:
    session.cycle_key()
    session[_FACTOR] = factor.pk


def end(request: HttpRequest) -> None:
    if auth.SESSION_KEY in request.session:
        auth.logout(request)
        announce_access()


def method_of(session: SessionBase) -> str:
    """Empty for a session that version 0.1.0 began."""
    return str(session.get(_METHOD, ""))


def is_recent(session: SessionBase) -> bool:
    return bool(session.get(_PROVED, 0) > (timezone.now() - RECENT).timestamp())
