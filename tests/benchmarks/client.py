"""What an event costs the thread that sends it with `transom-client`, while it is delivered to a real server."""

import sys
import time
from statistics import median

from tests.benchmarks.harness import Figure, fresh_server
from tests.support.server import ROOT

PAYLOAD = {"order": 88213, "lines": [{"sku": f"SKU-{n}", "price": 19.9, "note": "Arrived broken"} for n in range(8)]}


def measure():
    sys.path.append(str(ROOT / "client"))
    from transom_client import Transom

    with fresh_server() as server:
        transom, seconds = Transom(url=server.url, token=server.api().token), []
        with transom.run("Benchmark") as run:
            lead = run.agent("lead")
            for _ in range(5_000):
                began = time.perf_counter()
                lead.hand_off("clerk", "Refund", payload=PAYLOAD, expected_output="A refund id", ack_timeout_ms=0)
                seconds.append(time.perf_counter() - began)
        assert transom.flush(120) and not transom.stats.dropped and not transom.stats.refused
        transom.close()
    yield Figure(
        "The client's `hand_off` with 500 bytes, in the caller's thread",
        "50 µs",
        f"median {median(seconds) * 1e6:.0f} µs",
    )
