"""Checking the proof of an approval, in the tool that acts on it."""

from __future__ import annotations

import json
import time
from typing import Any

import httpx

from ._encoding import Json, checksum, copy
from ._errors import InvalidProof, TimedOut
from ._settings import Settings, tls

_KEPT_SECONDS = 300
"""How long a key that has been revoked may go on being trusted."""

_fetched: dict[str, tuple[float, Json]] = {}


def verify(
    proof: str | None,
    proposal: Any,
    *,
    project: str,
    rule: str | None = None,
    min_approvals: int = 1,
    url: str | None = None,
    keys: Json | str | None = None,
) -> str:
    """Raises `InvalidProof` unless this very proposal was approved in this way. Needs the `verify` extra.

    Args:
        proof: The `proof` of a `Decision`.
        proposal: What you are about to do, in the shape in which it was proposed.
        project: The name of the project in which it must have been approved.
        rule: An approval rule that must have bound the request.
        min_approvals: How many different approvers it must have had.
        url: Where Transom publishes its keys. Default: `TRANSOM_URL`. No token is needed.
        keys: `/.well-known/jwks.json`, as text or parsed, for a tool that should not call Transom.

    Returns:
        The request's id. A proof can be shown twice, so use this as your idempotency key.
    """
    key_set = json.loads(keys) if isinstance(keys, str) else keys
    claims = _claims(proof, project, Settings.read(url, None, 0).url, key_set)
    if claims["proposal"] != checksum(copy(proposal)):
        raise InvalidProof("This is not the proposal that was approved")
    if rule is not None and rule not in claims["rules"]:
        raise InvalidProof(f"The request was not bound by the rule {rule}")
    if (approvals := len(claims["approvers"])) < min_approvals:
        raise InvalidProof(f"It needs {min_approvals} approvals and has {approvals}")
    return str(claims["sub"])


def _claims(proof: str | None, project: str, url: str, keys: Json | None) -> Json:
    try:
        import jwt
    except ImportError:
        raise ImportError("verify needs the client's verify extra: pip install 'pyjwt[crypto]'") from None
    if not proof:
        raise InvalidProof("There is no proof. If the request was approved, its page in the inbox says why")
    try:
        kid = jwt.get_unverified_header(proof).get("kid")
        key = _published_key(url, kid) if keys is None else _key_in(keys, kid)
        if key is None:
            raise InvalidProof("The proof is not signed with any of Transom's keys")
        required = ["sub", "exp", "proposal", "rules", "approvers"]
        # The moment of approval is not checked, or a clock that is a second behind would refuse a fresh proof.
        return jwt.decode(
            proof, jwt.PyJWK(key).key, ["EdDSA"], {"require": required, "verify_iat": False}, audience=project
        )
    except jwt.ExpiredSignatureError:
        raise InvalidProof("The proof has expired") from None
    except jwt.InvalidAudienceError:
        raise InvalidProof(f"The proof is not for the project {project}") from None
    except (jwt.PyJWTError, UnicodeError) as error:
        raise InvalidProof(f"The proof is not valid: {error}") from None


def _published_key(url: str, kid: object) -> Json | None:
    """A key that is not known yet may be a new one, so the set is fetched again."""
    if url in _fetched and time.monotonic() < _fetched[url][0] and (key := _key_in(_fetched[url][1], kid)):
        return key
    try:
        keys = httpx.get(f"{url}/.well-known/jwks.json", verify=tls(), timeout=10).raise_for_status().json()
    except (httpx.HTTPError, ValueError) as error:
        raise TimedOut(f"Transom's keys could not be fetched, so the proof was not checked: {error}") from None
    _fetched[url] = time.monotonic() + _KEPT_SECONDS, keys
    return _key_in(keys, kid)


def _key_in(keys: Json, kid: object) -> Json | None:
    return next((key for key in keys["keys"] if key["kid"] == kid), None)
