"""Ingest and every page with 1,000,000 events stored, against 100,000."""

import json
import sys
import time
import uuid
from statistics import median

from handoffs.protocol import timestamps
from tests.benchmarks.harness import Figure, bodies, events_per_second, fresh_server, run_events

PAGES = [
    "",
    "?q=no-such-words",
    "runs/{run}/",
    "runs/{run}/post-mortem/",
    "runs/{run}/compare/",
    "packets/{run}-p7/",
    "inbox/",
    "inbox/?show=decided&q=no-such-words",
    "routes/",
    "contracts/",
    "contract-draft/?source=agent-1&target=agent-2",
    "post-mortems/",
    "settings/",
    "settings/audit/",
]
EVENTS_A_RUN = 250


def fill(api, runs):
    """Runs of 50 handoffs from the last six days. One in ten fails at its end, and one in fifty asks a question."""
    now = time.time_ns() // 1000
    for first in range(0, runs, 8):
        events = []
        for number in range(first, first + 8):
            run = uuid.uuid4().hex[:12]
            events += run_events(50, run=run, start=now - (1 + number % 144) * 3600 * timestamps.SECOND)
            if number % 10 == 0:
                events[-1]["details"]["finalStatus"] = "failed"
            if number % 50 == 0:
                events.append(
                    {"event": "escalation.raised", "runId": run, "details": {"escalationId": run, "expiresInMs": 1}}
                )
        assert api.post("events", json.dumps(events).encode()).json()["accepted"] == len(events)


def page_seconds(server, path):
    """Each time after a new run, so that nothing cached serves."""
    seconds = []
    for _ in range(7):
        events = run_events(50)
        server.api().post("events", events)
        began = time.perf_counter()
        server.http.get(f"/p/default/{path.format(run=events[0]['runId'])}").raise_for_status()
        seconds.append(time.perf_counter() - began)
    return median(seconds)


def measure():
    pages, rates, stored = [], [], 0
    with fresh_server() as server:
        server.http.get(server.sign_in_link())
        for size in (100_000, 1_000_000):
            fill(server.api(), (size - stored) // EVENTS_A_RUN)
            pages.append({path: page_seconds(server, path) for path in PAGES})
            rates.append(median(events_per_second(server.api(), bodies(40, 50)) for _ in range(3)))
            stored = size + 30_000 + len(pages[0]) * 7 * EVENTS_A_RUN
    small, large = pages
    for path in PAGES:
        print(f"  /{path}: {small[path] * 1000:.0f} ms, then {large[path] * 1000:.0f} ms", file=sys.stderr)
    worst = max(PAGES, key=lambda path: large[path] / small[path])
    yield Figure(
        "Ingest with 1,000,000 events stored, against 100,000", "2 times slower", f"{rates[0] / rates[1]:.1f} times"
    )
    value = f"{large[worst] / small[worst]:.1f} times ({large[worst] * 1000:.0f} ms, `/{worst}`)"
    yield Figure(f"The page that slows most of {len(PAGES)}, likewise", "2 times slower", value)
