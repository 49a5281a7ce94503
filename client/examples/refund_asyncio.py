"""The refund with asyncio, and with types for the proposal and the output."""

import asyncio
from dataclasses import dataclass

from transom_client import AsyncTransom


@dataclass
class Refund:
    amount: int


async def main() -> None:
    async with AsyncTransom().run("Refund 88213, with asyncio") as run:
        lead, clerk = run.agent("lead", room="research"), run.agent("clerk", room="payments")
        packet = lead.hand_off(clerk, "Refund order 88213", payload={"order": 88213}, output_schema=Refund)
        async with clerk.accept(packet.id) as work:
            decision = await work.escalate("Refund 900 EUR?", proposal=Refund(amount=900))
            outcome = await work.complete(output=decision.proposal_as(Refund))
    if outcome.ok:
        print(f"Refunded {outcome.output_as(Refund).amount} EUR.")


asyncio.run(main())
