"""Figures and searches with 20,000 runs stored, against 2,000."""

import json
import random
import sys
import time
from statistics import median

from more_itertools import chunked

from handoffs.protocol import timestamps
from tests.benchmarks.harness import Figure, fresh_server, run_events
from tests.benchmarks.storage import ask
from tests.support.long_talk import prose
from tests.support.server import eventually

PATHS = {
    "`/api/v1/routes`": "/api/v1/routes",
    "`/api/v1/figures`": "/api/v1/figures",
    "The Routes page": "/p/default/routes/",
    "A search that finds nothing": "/p/default/?q=no-such-words",
    "A search that finds one run": "/p/default/?q=invoice-77-x",
    "A search that finds every run": "/p/default/?q=agent-1",
}
UNSETTLED = ("pending_run", "block WHERE NOT counted")
HANDOFFS, DAYS = 3, 20


def run(number, start):
    """Its times and objectives are its own. One in ten fails."""
    chance, events = random.Random(number), run_events(HANDOFFS, tool_calls=0)
    for event in events:
        start += chance.randrange(timestamps.SECOND)
        event["timestamp"] = timestamps.iso(start)
        if event["event"] == "packet.created":
            event["details"]["objective"] = f"invoice-{number}-x {prose(60, chance.random())}"
    if chance.random() < 0.1:
        events[-1]["details"]["finalStatus"] = "failed"
    return events


def fill(server, numbers):
    """Spread over the same days at each size, so that the page has as many columns."""
    step = DAYS * 86_400 * timestamps.SECOND // len(numbers)
    first = time.time_ns() // 1000 - (len(numbers) + 10) * step
    for batch in chunked(enumerate(numbers), 100):
        events = [event for index, number in batch for event in run(number, first + index * step)]
        assert server.api().post("events", json.dumps(events).encode()).json()["accepted"] == len(events)
    wait_until_reviewed(server)


def wait_until_reviewed(server):
    eventually(lambda: not any(ask(server, f"SELECT count(*) FROM {each}") for each in UNSETTLED) or time.sleep(1), 900)


def seconds(server, path):
    """After a new run, so that no answer can be kept."""
    server.api().post("events", run(0, time.time_ns() // 1000 - 10 * timestamps.SECOND))
    began = time.perf_counter()
    server.http.get(path, headers=server.api().headers if path.startswith("/api") else {}).raise_for_status()
    return time.perf_counter() - began


def measure():
    """The two servers are asked in turn, so that whatever else the machine does slows both alike."""
    with fresh_server() as small, fresh_server() as large:
        for server, runs in ((small, 2_000), (large, 20_000)):
            server.http.get(server.sign_in_link())
            fill(server, range(runs))
        for name, path in PATHS.items():
            few, many = zip(*[(seconds(small, path), seconds(large, path)) for _ in range(15)], strict=True)
            print(f"  {name}: the first request took {many[0] * 1000:.0f} ms", file=sys.stderr)
            value = f"{median(many) / median(few):.1f} times ({median(many) * 1000:.0f} ms)"
            yield Figure(f"{name}, with 20,000 runs against 2,000", "2 times slower", value)
