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
    eventually(lambda: not any(ask(server, f"SELECT count(*) FROM {each}") for each in UNSETTLED) or time.sleep(1), 900)


def seconds(server, path):
    """Each time after a new run, so that no answer can be kept."""
    times = []
    for _ in range(11):
        server.api().post("events", run(0, time.time_ns() // 1000 - 10 * timestamps.SECOND))
        began = time.perf_counter()
        server.http.get(path, headers=server.api().headers if path.startswith("/api") else {}).raise_for_status()
        times.append(time.perf_counter() - began)
    return median(times), times[0]


def measure():
    with fresh_server() as server:
        server.http.get(server.sign_in_link())
        sizes = []
        for numbers in (range(2_000), range(2_000, 20_000)):
            fill(server, numbers)
            sizes.append({name: seconds(server, path) for name, path in PATHS.items()})
    for name in PATHS:
        (small, _), (large, first) = (each[name] for each in sizes)
        print(f"  {name}: the first request took {first * 1000:.0f} ms", file=sys.stderr)
        value = f"{large / small:.1f} times ({large * 1000:.0f} ms)"
        yield Figure(f"{name}, with 20,000 runs against 2,000", "2 times slower", value)
