"""A worker process is given the same refund twice, and pays once."""

import uuid
from concurrent.futures import ProcessPoolExecutor

from transom_client import Duplicate, Transom


def refund(packet_id: str) -> str:
    try:
        with Transom().accept(packet_id, room="payments") as work:
            amount = work.escalate("Refund 900 EUR?", proposal={"amount": 900}).proposal["amount"]
            with work.tool("pay", f"{amount} EUR for order {work.payload['order']}"):
                receipt = f"Refunded {amount} EUR."
            work.complete(output=receipt)
            return receipt
    except Duplicate as duplicate:
        return f"Already done: {duplicate.earlier.output}"


if __name__ == "__main__":
    order = uuid.uuid4().hex[:6]
    with Transom().run(f"Refund {order}") as run, ProcessPoolExecutor(1) as worker:
        lead = run.agent("lead", room="research")
        for _ in range(2):
            packet = lead.hand_off(
                "clerk",
                f"Refund order {order}",
                payload={"order": order},
                expected_output="A receipt",
                idempotency_key=f"refund/{order}",
            )
            print(worker.submit(refund, packet.id).result())
