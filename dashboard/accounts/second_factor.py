"""An authenticator app and its recovery codes. Allauth makes and checks the codes.

It remembers spent codes and counts guesses in one process's memory. Here both are in the database, for all servers.
"""

import base64
import math
import time

from allauth.core.internal.cryptokit import normalize_user_code
from allauth.mfa.adapter import get_adapter
from allauth.mfa.models import Authenticator
from allauth.mfa.recovery_codes.internal.auth import RecoveryCodes
from allauth.mfa.totp.internal import auth as totp
from django.contrib.auth.models import User
from django.db import transaction

from dashboard.accounts import sign_in_audit
from dashboard.accounts.sessions import factors_of
from handoffs.actions.tokens import announce_access
from handoffs.protocol.refusals import Refused

_GUESSES = 5
_FIRST_WAIT_SECONDS = 15 * 60
_LONGEST_WAIT_SECONDS = 24 * 3600
# At most three codes are valid at one time.
_SPENT_CODES_KEPT = 4


def new_secret() -> str:
    return str(totp.generate_totp_secret())


def qr_code(user: User, secret: str) -> str:
    """As a data URL."""
    adapter = get_adapter()
    svg = adapter.build_totp_svg(adapter.build_totp_url(user, secret))
    return "data:image/svg+xml;base64," + base64.b64encode(svg.encode()).decode()


@transaction.atomic
def set_up(user: User, secret: str, code: str) -> tuple[Authenticator, list[str]]:
    """Returns the recovery codes too. Raises Refused unless the code shows that the app has the secret."""
    if not totp.validate_totp_code(secret, code):
        raise Refused("forbidden", "That is not the code for this key. Check that your phone's clock is right.")
    User.objects.select_for_update().get(pk=user.pk)
    if factors_of(user).exists():
        raise Refused("forbidden", "This account was given a second factor a moment ago, in another browser.")
    factor = totp.TOTP.activate(user, secret).instance
    factor.data["spent"] = [normalize_user_code(code)]
    factor.save()
    sign_in_audit.note(user, "added second factor")
    announce_access()
    return factor, _new_recovery_codes(user)


def check(user: User, code: str) -> tuple[Authenticator, bool]:
    """The factor, and whether the code was a recovery code. Raises Refused. No code works twice."""
    with transaction.atomic():
        factor = factors_of(user).select_for_update().first()
        if factor is None:
            raise Refused("not_found", "This account has no second factor.")
        if (wait := factor.data.get("locked_until", 0) - time.time()) > 0:
            raise Refused("rate_limited", f"Too many wrong codes. Try again in {math.ceil(wait / 60)} minutes.")
        code, spent = normalize_user_code(code), factor.data.get("spent", [])
        is_from_app = code not in spent and totp.validate_totp_code(factor.data["secret"], code)
        is_recovery = not is_from_app and any(each.validate_code(code) for each in _recovery_codes(user))
        failures = 0 if is_from_app or is_recovery else factor.data.get("failures", 0) + 1
        factor.data |= {"failures": failures, "spent": [*spent, code][-_SPENT_CODES_KEPT:] if is_from_app else spent}
        if failures and failures % _GUESSES == 0:
            doubled = _FIRST_WAIT_SECONDS * 2 ** min(failures // _GUESSES - 1, 10)
            factor.data["locked_until"] = time.time() + min(doubled, _LONGEST_WAIT_SECONDS)
        factor.save()
    # Outside the transaction, or the failure would be rolled back and never counted.
    if failures:
        raise Refused("forbidden", "That code is wrong, or was used already. Wait for the next one and try again.")
    return factor, is_recovery


def recovery_codes_left(user: User) -> int:
    return sum(len(each.get_unused_codes()) for each in _recovery_codes(user))


@transaction.atomic
def replace_recovery_codes(user: User) -> list[str]:
    sign_in_audit.note(user, "replaced recovery codes")
    return _new_recovery_codes(user)


@transaction.atomic
def remove(user: User, who: str) -> None:
    if Authenticator.objects.filter(user=user).delete()[0]:
        sign_in_audit.note(user, "removed second factor", who=who)
        announce_access()


def _recovery_codes(user: User) -> list[RecoveryCodes]:
    found = Authenticator.objects.filter(user=user, type=Authenticator.Type.RECOVERY_CODES)
    return [RecoveryCodes(each) for each in found]


def _new_recovery_codes(user: User) -> list[str]:
    Authenticator.objects.filter(user=user, type=Authenticator.Type.RECOVERY_CODES).delete()
    codes = RecoveryCodes.activate(user).generate_codes()
    return ["-".join(code[at : at + 4] for at in range(0, len(code), 4)) for code in codes]
