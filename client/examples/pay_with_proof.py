"""The tool that pays trusts a signed approval, and not the agent that calls it. It needs the `verify` extra."""

import os

from transom_client import InvalidProof, Transom, verify

PROJECT = os.environ.get("TRANSOM_PROJECT", "default")
paid: set[str] = set()  # In earnest: a unique column, or your payment provider's idempotency key.


def pay(order: int, amount: int, proof: str | None) -> str:
    """In earnest this runs in a service of its own, which alone holds the bank's credentials."""
    try:
        approvals = 2 if amount > 1000 else 1
        key = verify(proof, {"order": order, "amount": amount}, project=PROJECT, min_approvals=approvals)
    except InvalidProof as refusal:
        return f"Refused {amount} EUR: {refusal}."
    if key in paid:
        return "Already paid."
    paid.add(key)
    return f"Refunded {amount} EUR."


with Transom().run("Refund 88213, with a proof") as run:
    lead, clerk = run.agent("lead", room="research"), run.agent("clerk", room="payments")
    packet = lead.hand_off(clerk, "Refund order 88213", payload={"order": 88213}, expected_output="A receipt")
    with clerk.accept(packet.id) as work:
        decision = work.escalate("Refund 900 EUR?", proposal={"order": 88213, "amount": 900})
        order, amount = decision.proposal["order"], decision.proposal["amount"]
        print(pay(order, amount + 50, decision.proof))  # An agent that changes the amount gets nowhere.
        receipt = pay(order, amount, decision.proof)
        print(receipt)
        print(pay(order, amount, decision.proof))
        work.complete(output=receipt)
