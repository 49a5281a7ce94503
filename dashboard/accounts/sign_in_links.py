"""One-time sign-in links, for the first admin and for anyone who has lost a password."""

import secrets
from datetime import timedelta

from django.contrib.auth.models import User
from django.contrib.sessions.backends.base import SessionBase
from django.utils import timezone

from dashboard.accounts.models import SignInLink
from dashboard.accounts.sessions import BYPASS_LIFETIME
from dashboard.links import link, public_url
from handoffs.actions.tokens import digest_of

LIFETIME = timedelta(hours=24)
USED_AT = "link_used_at"
"""In a session that began with a link, when it did."""

_TIME_TO_RESET = timedelta(minutes=15)


def create_link(user: User, bypasses_sso: bool = False) -> str:
    secret = secrets.token_urlsafe(32)
    SignInLink.objects.filter(expires_at__lt=timezone.now()).delete()
    expires_at = timezone.now() + (BYPASS_LIFETIME if bypasses_sso else LIFETIME)
    SignInLink.objects.create(user=user, digest=digest_of(secret), expires_at=expires_at, bypasses_sso=bypasses_sso)
    return public_url() + link("sign-in-link", secret)


def cancel_links(user: User) -> None:
    SignInLink.objects.filter(user=user).delete()


def just_used(session: SessionBase) -> bool:
    return bool(session.get(USED_AT, 0) > (timezone.now() - _TIME_TO_RESET).timestamp())


def redeem(secret: str) -> SignInLink | None:
    found = SignInLink.objects.filter(digest=digest_of(secret), expires_at__gt=timezone.now(), user__is_active=True)
    unused = found.select_related("user").first()
    # Of two requests at once, only the one whose delete took effect signs in.
    return unused if unused and found.delete()[0] else None
