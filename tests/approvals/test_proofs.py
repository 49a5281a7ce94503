import hashlib

import jwt
import pytest

from dashboard.approvals import proofs
from dashboard.approvals.models import ProofKey
from handoffs.protocol.refusals import Refused
from tests.approvals.payments import claims_of, put_rule

pytestmark = pytest.mark.django_db(transaction=True)


def test_a_proof_says_what_was_approved_and_by_whom(settings, admin, agents, ana, token, signed_in):
    settings.TRANSOM_PROOF_SECONDS = 120
    put_rule(admin)
    maker, escalation = signed_in(), agents.escalate(proposal={"amount": 900}, actor="refunder")
    ana.decide(escalation, "edit", proposal={"to": "Müller", "amount": 800.0})
    token("bot", maker).decide(escalation, "approve", revision=2)

    claims = claims_of(agents.api, escalation)
    assert claims.pop("exp") - claims.pop("iat") == 120
    assert claims == {
        "sub": escalation,
        "aud": "support",
        "proposal": "sha256:" + hashlib.sha256('{"amount":800,"to":"Müller"}'.encode()).hexdigest(),
        "askedBy": "refunder",
        "rules": ["large"],
        "approvers": ["ana", maker.user.username],
    }


@pytest.mark.parametrize(
    ("proposal", "reason"),
    [({"account": 2**63}, "no canonical form"), ({"to": "\ud800"}, "no canonical form"), ({"card": "41"}, "redacted")],
)
def test_the_view_says_why_there_is_no_proof(settings, agents, ana, proposal, reason):
    settings.TRANSOM_REDACT_KEYS = ["card"]
    decision = ana.decide(agents.escalate(proposal=proposal), "approve").json()["decision"]
    assert decision["proof"] is None and reason in decision["noProof"]


def test_an_answer_is_not_signed(agents, ana):
    decision = ana.decide(agents.escalate(), "respond", note="Yes").json()["decision"]
    assert decision["proof"] is decision["noProof"] is None


def test_older_proofs_verify_after_a_rotation_until_their_key_is_revoked(client, agents, ana):
    old, new = agents.escalate(), agents.escalate()
    retired = jwt.get_unverified_header(ana.decide(old, "approve").json()["decision"]["proof"])["kid"]
    with pytest.raises(Refused, match="rotate it first"):
        proofs.revoke_key(retired, "operator")
    proofs.rotate_key("operator")
    ana.decide(new, "approve")

    assert [claims_of(ana, each)["sub"] for each in (old, new)] == [old, new]
    assert ProofKey.objects.get(kid=retired).private is None
    published = client.get("/.well-known/jwks.json").json()["keys"]
    assert [sorted(key) for key in published] == [["alg", "crv", "kid", "kty", "use", "x"]] * 2
    proofs.revoke_key(retired, "operator")
    assert claims_of(ana, new)["sub"] == new
    with pytest.raises(KeyError):
        claims_of(ana, old)
