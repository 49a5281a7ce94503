"""Approval rules as the client meets them, and `verify`."""

import json
import subprocess
import sys
import time
from dataclasses import dataclass

import httpx
import jwt
import pytest
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from harness import COMMAND, PATIENCE, meanwhile
from transom_client import InvalidProof, TimedOut, verify

REFUND = {"order": "88213", "amount": 900}
TERMS = {"project": "shop", "rule": "large", "min_approvals": 2}


@dataclass
class Refund:
    amount: float
    order: str


@pytest.fixture
def decision(run, person, two_approvals):
    """An edit to REFUND that two have approved."""
    asking = meanwhile(run.agent("careful").escalate, "Refund?", proposal=REFUND | {"amount": 9000})
    two_approvals(run.id, asking, REFUND)
    return asking.result(PATIENCE)


def test_only_this_proposal_approved_in_this_way_verifies(decision):
    assert (decision.proposal, decision.edited) == (REFUND, True)
    for same in (REFUND, Refund(900.0, "88213")):
        assert verify(decision.proof, same, **TERMS) == decision.escalation_id

    others = [{"amount": 9000}, {"amount": "900"}, {"amount": float("nan")}, {"amount": 10**30}, {"to": None}]
    for other in others:
        with pytest.raises(InvalidProof, match="not the proposal"):
            verify(decision.proof, REFUND | other, **TERMS)
    for terms, cause in [({"project": "sho"}, "project"), ({"rule": "larg"}, "rule"), ({"min_approvals": 3}, "has 2")]:
        with pytest.raises(InvalidProof, match=cause):
            verify(decision.proof, REFUND, **TERMS | terms)


def test_a_proof_that_transom_did_not_sign_is_refused(decision):
    claims = jwt.decode(decision.proof, options={"verify_signature": False})
    header, key = {"kid": jwt.get_unverified_header(decision.proof)["kid"]}, Ed25519PrivateKey.generate()
    made_up = [
        jwt.encode(claims, key, "EdDSA", header),
        jwt.encode(claims, key, "EdDSA", {"kid": "another"}),
        jwt.encode(claims, None, "none", header),
        jwt.encode(claims, "x" * 32, "HS256", header),
    ]
    for proof in [*made_up, decision.proof[:-8], "yes", "", None, 1]:
        with pytest.raises(InvalidProof):
            verify(proof, REFUND, **TERMS)


def test_an_expired_proof_is_refused(decision):
    claims, key = jwt.decode(decision.proof, options={"verify_signature": False}), Ed25519PrivateKey.generate()
    keys = {"keys": [json.loads(jwt.algorithms.OKPAlgorithm.to_jwk(key.public_key())) | {"kid": "ours"}]}

    def signed(**times):
        return jwt.encode(claims | times, key, "EdDSA", {"kid": "ours"})

    assert verify(signed(iat=int(time.time()) + 30), REFUND, keys=keys, **TERMS)
    with pytest.raises(InvalidProof, match="expired"):
        verify(signed(exp=int(time.time()) - 1), REFUND, keys=keys, **TERMS)


def test_a_new_key_is_fetched_and_an_outage_verifies_nothing_new(decision, server, relay, clerk, run, person):
    keys = httpx.get(f"{server.url}/.well-known/jwks.json").json()
    assert verify(decision.proof, REFUND, url=relay.url, **TERMS)
    subprocess.run([*COMMAND, "proof-key", "rotate"], env=server.env, check=True)
    asking = meanwhile(clerk.escalate, "Refund?", proposal=REFUND)
    person.answer(run.id, "approve")
    later = asking.result(PATIENCE).proof

    relay.cut()
    assert verify(decision.proof, REFUND, keys=keys, **TERMS)
    assert verify(decision.proof, REFUND, keys=json.dumps(keys), **TERMS)
    with pytest.raises(TimedOut):
        verify(later, REFUND, project="shop", url=relay.url)
    relay.mend()
    assert verify(later, REFUND, project="shop", url=relay.url) and verify(decision.proof, REFUND, **TERMS)


def test_the_client_needs_no_jwt_library_until_it_verifies():
    program = "import sys; sys.modules['jwt'] = None; import transom_client; transom_client.verify('', 1, project='a')"
    failed = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert failed.stderr.endswith("pip install 'pyjwt[crypto]'\n")
