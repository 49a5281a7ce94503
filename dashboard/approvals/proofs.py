"""The proof of an approval, and the keys that sign it.

PyJWT and cryptography are large, so they are imported only where they are used.
"""

import secrets
from collections.abc import Mapping

from django.conf import settings
from django.db import transaction

from dashboard.accounts import audit
from dashboard.approvals.models import ProofKey
from handoffs.models import Project
from handoffs.protocol.escalations import Escalation
from handoffs.protocol.events import Event
from handoffs.protocol.json_values import Json, checksum
from handoffs.protocol.redaction import holds_redaction
from handoffs.protocol.refusals import Refused
from handoffs.protocol.timestamps import SECOND

_ALGORITHM = "EdDSA"


def attest(project: Project, escalation: Escalation, events: Mapping[int, Event]) -> Json:
    """For a request that has just been approved: its `proof`, or why there is `noProof`."""
    import jwt

    proposal = escalation.approved_proposal(events)
    if holds_redaction(proposal):
        return {"noProof": "The proposal holds a redacted value, so the approvers did not see all of it."}
    if (digest := checksum(proposal)) is None:
        return {"noProof": "The proposal has no canonical form: it holds a whole number over 2^53, or broken text."}
    approved_at = (escalation.settled or 0) // SECOND
    claims = {
        "sub": escalation.id,
        "aud": project.name,
        "proposal": digest,
        "askedBy": escalation.asker,
        "rules": escalation.required.rules,
        "approvers": [each.approver.name for each in escalation.all_approvals(events)],
        "iat": approved_at,
        "exp": approved_at + settings.TRANSOM_PROOF_SECONDS,
    }
    key = signing_key()
    return {"proof": jwt.encode(claims, jwt.PyJWK(key.private or {}).key, _ALGORITHM, {"kid": key.kid})}


def signing_key() -> ProofKey:
    """Made at first need. Of two servers that need it at once, one makes it and both use it."""
    return ProofKey.objects.filter(signs=True).first() or ProofKey.objects.get_or_create(_new_key(), signs=True)[0]


def public_keys() -> Json:
    signing_key()
    keys = ProofKey.objects.order_by("-pk").values_list("kid", "public")
    return {"keys": [{**public, "kid": kid, "use": "sig", "alg": _ALGORITHM} for kid, public in keys]}


@transaction.atomic
def rotate_key(who: str) -> ProofKey:
    ProofKey.objects.filter(signs=True).update(signs=None, private=None)
    key = signing_key()
    _audit(who, "rotated proof key", key.kid)
    return key


@transaction.atomic
def revoke_key(kid: str, who: str) -> None:
    """Stop publishing a retired key, so that nothing it signed verifies any more."""
    if not ProofKey.objects.filter(kid=kid, signs=None).delete()[0]:
        raise Refused("not_found", f"No retired key has the id {kid}. To revoke the key in use, rotate it first.")
    _audit(who, "revoked proof key", kid)


def _new_key() -> Json:
    from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
    from jwt.algorithms import OKPAlgorithm

    key = Ed25519PrivateKey.generate()
    private, public = (OKPAlgorithm.to_jwk(each, as_dict=True) for each in (key, key.public_key()))
    return {"kid": secrets.token_hex(8), "private": private, "public": public}


def _audit(who: str, action: str, kid: str) -> None:
    for project in Project.objects.all():
        audit.note(project, who, action, kid)
