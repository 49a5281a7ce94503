"""What an event costs the thread that sends it with `transom-client`, while it is delivered to a real server."""

import sys
import time
from statistics import median

from tests.benchmarks.harness import Figure, fresh_server, p95
from tests.support.server import ROOT

PAYLOAD = {"order": 88213, "lines": [{"sku": f"SKU-{n}", "price": 19.9, "note": "Arrived broken"} for n in range(8)]}


def microseconds(transom, send):
    taken = []
    for _ in range(5_000):
        began = time.perf_counter()
        send()
        taken.append((time.perf_counter() - began) * 1e6)
    assert transom.flush(120) and not transom.stats.dropped and not transom.stats.refused
    return f"median {median(taken):.0f} µs, p95 {p95(taken):.0f} µs"


def measure():
    sys.path.append(str(ROOT / "client"))
    from transom_client import Transom

    with fresh_server() as server:
        transom = Transom(url=server.url, token=server.api().token)
        lead, terms = transom.run("Benchmark").agent("lead"), {"expected_output": "A refund id", "ack_timeout_ms": 0}
        saying = microseconds(transom, lambda: lead.say("Handing this to payments."))
        handing = microseconds(transom, lambda: lead.hand_off("clerk", "Refund", payload=PAYLOAD, **terms))
    yield Figure("The client's `say`, in the caller's thread", "50 µs", saying)
    yield Figure("Its `hand_off` with a payload of 500 bytes", "50 µs", handing)
