"""Which account belongs to someone whom the OpenID provider vouches for.

Only the provider's subject leads to an account. An address never does, verified or not: Transom has never verified
one, and anyone who was invited could have taken an address as their username.
"""

import hashlib
import re
from dataclasses import dataclass

from allauth.socialaccount.models import SocialAccount
from django.conf import settings
from django.contrib.auth.models import User
from django.db import transaction

from dashboard.accounts import role_grants, sign_in_audit
from dashboard.accounts.sessions import factors_of, identities_of
from handoffs.actions.tokens import announce_access
from handoffs.protocol.json_values import Json, brief, clean
from handoffs.protocol.refusals import Refused

_GOOGLE = "https://accounts.google.com"
_USABLE_ADDRESS = re.compile(r"(?=.{,150}\Z)[\w.+-]+@[\w.-]+", re.ASCII)


@dataclass(frozen=True)
class Identity:
    subject: str
    name: str
    """Its address or its name, which the person may have chosen freely."""
    domain: str
    """That of its address, and empty unless the provider has verified it."""
    groups: list[str]

    @property
    def stored(self) -> Json:
        return {"name": self.name, "domain": self.domain, "groups": self.groups}


def read_claims(token: Json, user_info: Json) -> Identity:
    claims = token | user_info
    subject, address = claims["sub"], claims.get("email")
    if not isinstance(subject, str) or not 0 < len(subject) <= 191 or subject != clean(subject):
        raise ValueError("The subject cannot be stored.")
    # Entra says `xms_edov` where others say `email_verified`, and some providers say "true" as text.
    about_address = (each for each in (token, user_info) if each.get("email") == address)
    flags = (each.get(flag) for each in about_address for flag in ("email_verified", "xms_edov"))
    is_verified = isinstance(address, str) and address.isascii() and any(flag in (True, "true") for flag in flags)
    domain = str(address).rpartition("@")[2].lower() if is_verified and "@" in str(address) else ""
    # Anyone who once had an address at a company can keep a private Google account under it.
    if settings.TRANSOM_OIDC_ISSUER == _GOOGLE and domain != "gmail.com" and not claims.get("hd"):
        domain = ""
    listed = claims.get(settings.TRANSOM_OIDC_GROUPS_CLAIM)
    groups = [clean(each) for each in (listed if isinstance(listed, list) else [listed]) if isinstance(each, str)]
    name = str(address or claims.get("preferred_username") or claims.get("name") or subject)
    return Identity(subject, brief(clean(name), 254), domain, groups)


def known_user(identity: Identity) -> User | None:
    account = _account(identity)
    return account.user if account else None


@transaction.atomic
def sign_in(identity: Identity) -> SocialAccount:
    """Makes an account for someone new, which is in no project unless a grant says so. Raises Refused."""
    _check_domain(identity)
    account = _account(identity)
    if account is None:
        user = User.objects.create_user(_new_username(identity))
        account = SocialAccount(user=user, provider=settings.TRANSOM_OIDC_ISSUER, uid=identity.subject)
    elif not account.user.is_active:
        raise Refused("forbidden", "This account has been switched off.")
    return _vouch(account, identity)


@transaction.atomic
def connect(user: User, identity: Identity) -> SocialAccount:
    """For someone who has just proved both that the account is theirs and that the identity is. Raises Refused."""
    _check_domain(identity)
    User.objects.select_for_update().get(pk=user.pk)
    if identities_of(user).exists():
        raise Refused("forbidden", "This account is connected already.")
    if taken := _account(identity):
        _retire(taken)
    account = SocialAccount(user=user, provider=settings.TRANSOM_OIDC_ISSUER, uid=identity.subject)
    _vouch(account, identity)
    sign_in_audit.note(user, "connected single sign-on", f"As: {identity.name}")
    announce_access()
    return account


@transaction.atomic
def disconnect(user: User, who: str) -> None:
    if identities_of(user).delete()[0]:
        sign_in_audit.note(user, "disconnected single sign-on", who=who)
        role_grants.apply(user, None)
        announce_access()


def _account(identity: Identity) -> SocialAccount | None:
    found = SocialAccount.objects.filter(provider=settings.TRANSOM_OIDC_ISSUER, uid=identity.subject)
    return found.select_related("user").first()


def _vouch(account: SocialAccount, identity: Identity) -> SocialAccount:
    account.extra_data = identity.stored
    account.save()
    role_grants.apply(account.user, account)
    return account


def _check_domain(identity: Identity) -> None:
    if (allowed := settings.TRANSOM_OIDC_DOMAINS) and identity.domain not in allowed:
        raise Refused("forbidden", f"{identity.name} is not a verified address in a domain that may sign in here.")


def _retire(account: SocialAccount) -> None:
    """Someone who tried single sign-on before connecting got a second account. It goes, if it has nothing to lose."""
    spare = account.user
    was_invited = spare.memberships.filter(granted_until=None).exists()
    if (
        was_invited
        or spare.is_superuser
        or spare.has_usable_password()
        or factors_of(spare).exists()
        or not spare.is_active
    ):
        raise Refused("forbidden", f"That identity is connected to another account here, {spare.username}.")
    disconnect(spare, spare.username)
    spare.is_active = False
    spare.save(update_fields=["is_active"])


def _new_username(identity: Identity) -> str:
    """Decisions carry this name, so only a verified address may look like an address."""
    if identity.domain and _USABLE_ADDRESS.fullmatch(identity.name):
        namesake = User.objects.filter(username__iexact=identity.name).first()
        if namesake is None:
            return identity.name.lower()
        if namesake.is_active and not identities_of(namesake).exists():
            advice = "Sign in to it with its password or a link, and connect it."
            raise Refused("name_taken", f"There is already an account named {namesake.username}. {advice}")
    stem = re.sub(r"[^\w.+-]", "", identity.name.partition("@")[0], flags=re.ASCII)[:60].lower() or "user"
    digest = hashlib.sha256(f"{settings.TRANSOM_OIDC_ISSUER} {identity.subject}".encode()).hexdigest()
    for length in range(4, len(digest)):
        if not User.objects.filter(username__iexact=f"{stem}-{digest[:length]}").exists():
            break
    return f"{stem}-{digest[:length]}"
