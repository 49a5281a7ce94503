"""Prints what an event costs the thread that sends it, while the background thread delivers to a real Transom.

Needs TRANSOM_URL and TRANSOM_TOKEN, and leaves a run of 21,000 events in that project.
"""

import json
import statistics
import sys
import time
from collections.abc import Callable
from typing import Any

from pydantic import BaseModel

from transom_client import Transom

EVENTS = 5000
PAYLOAD = {"order": 88213, "lines": [{"sku": f"SKU-{n}", "price": 19.9, "note": "Arrived broken"} for n in range(8)]}


class Refund(BaseModel):
    order: int
    amount: float
    reason: str


def without_cards(content: dict[str, Any]) -> dict[str, Any]:
    content.get("payload", {}).pop("card", None)
    return content


def measure(name: str, transom: Transom, send: Callable[[], object], events: int = EVENTS, pause: float = 0) -> None:
    elapsed, cpu = [], 0
    for _ in range(events):
        cpu -= time.thread_time_ns()
        started = time.perf_counter_ns()
        send()
        elapsed.append((time.perf_counter_ns() - started) / 1000)
        cpu += time.thread_time_ns()
        if pause:
            time.sleep(pause)
    if not transom.flush(300) or transom.stats.dropped or transom.stats.refused:
        sys.exit(f"Not every event was stored: {transom.stats}")
    median, p99 = statistics.median(elapsed), statistics.quantiles(elapsed, n=100)[98]
    print(f"{name:<46}{cpu / events / 1000:>9.1f}{median:>9.1f}{p99:>9.1f}{statistics.mean(elapsed):>9.1f}")


def main() -> None:
    transom, redacting = Transom(), Transom(redact=without_cards)
    refund = Refund(order=88213, amount=900, reason="Arrived broken")
    terms: dict[str, Any] = {"expected_output": "A refund id", "constraints": ["EUR only"], "ack_timeout_ms": 0}
    with transom.run("Client benchmark") as run:
        lead, careful = run.agent("lead"), redacting.run(run_id=run.id).agent("lead")
        if not transom.flush():
            sys.exit("Transom did not answer; set TRANSOM_URL and TRANSOM_TOKEN.")
        print(f"{'microseconds an event':<46}{'CPU':>9}{'median':>9}{'p99':>9}{'mean':>9}")
        measure("say", transom, lambda: lead.say("Handing this to payments."))
        measure("hand_off, 500-byte payload", transom, lambda: lead.hand_off("a", "Refund", payload=PAYLOAD, **terms))
        measure(
            "hand_off, pydantic payload and output schema",
            transom,
            lambda: lead.hand_off("b", "Refund", payload=refund, output_schema=Refund, **terms),
        )
        measure(
            "hand_off, 500-byte payload, redact hook",
            redacting,
            lambda: careful.hand_off("c", "Refund", payload=PAYLOAD, **terms),
        )
        # Any call is several times slower after a sleep, when the processor's caches are cold.
        measure("say, after 2 ms asleep", transom, lambda: lead.say("Handing this to payments."), 1000, 0.002)
        measure("for scale: json.dumps(payload), likewise", transom, lambda: json.dumps(PAYLOAD), 1000, 0.002)


if __name__ == "__main__":
    main()
