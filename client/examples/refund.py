"""One agent hands a refund to another, which asks a person before it pays."""

from transom_client import Transom

with Transom().run("Refund 88213") as run:  # reads TRANSOM_URL and TRANSOM_TOKEN
    lead, clerk = run.agent("lead", room="research"), run.agent("clerk", room="payments")
    lead.say("Handing this to payments.")
    packet = lead.hand_off(clerk, "Refund order 88213", payload={"order": 88213}, expected_output="A refund id")
    with clerk.accept(packet.id) as work:
        decision = work.escalate("Refund 900 EUR?", proposal={"amount": 900})
        work.complete(output={"refunded": decision.proposal["amount"]})

print(f"Refunded {decision.proposal['amount']} EUR.")
