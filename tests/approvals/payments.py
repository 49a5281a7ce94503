import jwt

SMALL = {"properties": {"amount": {"type": "number", "maximum": 500}}, "required": ["amount"]}


def put_rule(admin, name="large", **settings):
    reply = admin.request("PUT", f"approval-rules/{name}", {"unless": SMALL, "approvals": 2} | settings)
    assert reply.status_code == 200, reply.content


def delete_rule(admin, name="large"):
    assert admin.request("DELETE", f"approval-rules/{name}").status_code == 204


def outcome(reply):
    """The state that a decision left, or the code with which it was refused."""
    return reply.json()["state" if reply.status_code == 200 else "code"]


def claims_of(api, escalation, project="support", **checks):
    """As any holder of the public keys would check them."""
    proof = api.read(f"escalations/{escalation}")["decision"]["proof"]
    keys = jwt.PyJWKSet.from_dict(api.client.get("/.well-known/jwks.json").json())
    return jwt.decode(
        proof, keys[jwt.get_unverified_header(proof)["kid"]].key, ["EdDSA"], audience=project, options=checks
    )
