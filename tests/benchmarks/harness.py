"""What the benchmarks share: a fresh server, a workload, and a figure."""

import json
import os
import statistics
import tempfile
import time
import uuid
from contextlib import contextmanager
from typing import NamedTuple

from handoffs.protocol import timestamps
from tests.support.server import Server
from tests.support.services import query

BATCH = 500


class Figure(NamedTuple):
    measure: str
    target: str
    value: str


@contextmanager
def fresh_server(**environment):
    """On PostgreSQL if DATABASE_URL is set."""
    with tempfile.TemporaryDirectory() as folder:
        server = Server(folder, **environment).start()
        try:
            yield server
        finally:
            server.kill()
            if os.environ.get("DATABASE_URL") and "DATABASE_URL" not in environment:
                # Or PostgreSQL would vacuum it and write it out during the next benchmark.
                name = server.environment["DATABASE_URL"].rpartition("/")[2]
                query(os.environ["DATABASE_URL"], f"DROP DATABASE {name} WITH (FORCE)")


def p95(values):
    return statistics.quantiles(values, n=20, method="inclusive")[-1]


def run_events(handoffs, tool_calls=1, run=None, start=None):
    """A healthy chain among seven agents. With one tool call a handoff is five events of about 500 bytes."""
    run, events = run or uuid.uuid4().hex[:12], []
    start = start or time.time_ns() // 1000 - 3600 * timestamps.SECOND

    def add(kind, packet, actor, **details):
        envelope = {"eventId": f"{run}-e{len(events)}", "event": kind, "runId": run, "packetId": f"{run}-p{packet}"}
        timestamp = timestamps.iso(start + len(events) * 100 * timestamps.MILLISECOND)
        events.append(envelope | {"actor": actor, "timestamp": timestamp, "details": details})

    for n in range(handoffs):
        source, target = f"agent-{n % 7}", f"agent-{(n + 1) % 7}"
        job = {
            "objective": f"Write part {n} of the report",
            "expectedOutput": "A page of Markdown",
            "tools": ["search"],
        }
        passed = {"payload": {"text": "x" * 500, "n": n}, "consumes": [f"{run}-p{n - 1}"] if n else []}
        add("packet.created", n, source, source=source, target=target, **job, **passed)
        add("packet.acknowledged", n, target)
        for _ in range(tool_calls):
            add("tool.invoked", n, target, toolName="search", toolInputSummary="y" * 150)
            add("tool.returned", n, target, toolName="search", toolStatus="ok")
        add("packet.terminal", n, target, finalStatus="completed", output={"text": "z" * 500})
    return events


def bodies(runs, handoffs, tool_calls=1):
    events = [event for _ in range(runs) for event in run_events(handoffs, tool_calls)]
    return [json.dumps(events[start : start + BATCH]).encode() for start in range(0, len(events), BATCH)]


def events_per_second(api, batches):
    """One sender, who waits for each receipt."""
    began = time.perf_counter()
    receipts = [api.post("events", body).json() for body in batches]
    took = time.perf_counter() - began
    assert not any(receipt["refused"] or receipt["duplicates"] for receipt in receipts)
    return sum(receipt["accepted"] for receipt in receipts) / took
