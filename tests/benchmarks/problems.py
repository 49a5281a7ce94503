"""False alarms, misses and messages, on seeded traffic."""

import json
import random
import re
import threading
import time
from collections import Counter
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from handoffs.problems.rates import is_rising
from tests.benchmarks.harness import Figure, fresh_server
from tests.benchmarks.varied_traffic import Run, healthy_run, pipelines, planted

SEEDS = (1, 2, 3)
TRIALS = 20
TRIGGERS = ["problem.new", "problem.returned", "problem.rising"]
UNTIL_TOLD = 14


@contextmanager
def webhook():
    """Its address, and each item of each message."""
    items = []

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            items.extend(json.loads(self.rfile.read(int(self.headers["content-length"])))["data"]["items"])
            self.send_response(204)
            self.end_headers()

        def log_message(self, *arguments):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as receiver:
        threading.Thread(target=receiver.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{receiver.server_port}/", items
        receiver.shutdown()


def add_rule(server, project, url):
    page = f"/p/{project}/settings/notifications/"
    token = re.search(r'name="csrf-token" content="(\w+)"', server.http.get(page).text)[1]
    form = {"name": "Team", "triggers": TRIGGERS, "channel": "webhook", "url": url, "csrfmiddlewaretoken": token}
    server.http.post(page, data=form)
    assert "Team" in server.http.get(page).text


def send(api, runs):
    """Returns the problems that are open afterwards."""
    assert not api.post("events", [event for run in runs for event in run.events]).json()["refused"]
    return api.items("problems?state=open")


def healthy_then_planted(server, seed, url, told):
    project, api = server.new_project()
    add_rule(server, project, url)
    dice, opened, runs = random.Random(seed), set(), []
    lines = pipelines(dice)
    while sum(len(run.packets) for run in runs) < 10_000:
        runs += (batch := [healthy_run(dice, line) for line in lines for _ in range(3)])
        opened.update(each["problemId"] for each in send(api, batch))
    time.sleep(UNTIL_TOLD)
    messages, still_open = len(told), len(api.items("problems?state=open"))
    warnings = sum(each["count"] for each in api.items("problems") + api.items("problems?state=watched"))

    faults = [
        (path, Run(dice).hand_off(route.source, route.target, payload))
        for line in lines
        for route in line
        for path, payload in planted(dice, route)
    ]
    send(api, [run for _, run in faults])
    found = sum(
        path in [each["path"] for each in api.read(f"packets/{run.packets[0]}")["findings"]] for path, run in faults
    )
    time.sleep(UNTIL_TOLD)
    told.clear()
    return len(opened), still_open, messages, warnings, found, len(faults)


def failing(server, url, told):
    """Messages for each of 20 routes, after each stretch of runs."""
    project, api = server.new_project()
    add_rule(server, project, url)
    dice = random.Random(1)

    def stretch(name, runs, rate):
        for _ in range(runs // 10):
            errors = [
                f"LookupError: no order {dice.random()}" if dice.random() < rate else None for _ in range(10 * TRIALS)
            ]
            send(
                api, [Run(dice).hand_off(name, f"clerk-{n % TRIALS}", {}, error=each) for n, each in enumerate(errors)]
            )
        time.sleep(UNTIL_TOLD)
        return Counter((each["type"], each["target"]) for each in told if each["source"] == name)

    def once(messages, trigger):
        return sum(count == 1 for (kind, _), count in messages.items() if kind == trigger)

    stretch("jump", 100, 0)
    soon, later = stretch("jump", 30, 0.2), stretch("jump", 270, 0.2)
    value = f"{once(soon, 'problem.new')} of {TRIALS}; {later.total()} messages in all after 300 runs"
    yield Figure("Routes with one message within 30 runs of going from 0 to 20% failures", "all", value)
    steady, risen = stretch("steady", 600, 0.05), stretch("steady", 100, 0.3)
    value = f"{sum(kind == 'problem.rising' for kind, _ in steady)} of {TRIALS}"
    yield Figure("Routes called rising in 600 runs at a steady 5%", "0", value)
    yield Figure("… and within 100 runs of then going to 30%", "", f"{once(risen, 'problem.rising')} of {TRIALS}")


def steady_series_called_rising(series, runs):
    """The test alone, made after every failure."""
    dice, count = random.Random(1), 0
    for _ in range(series):
        hits = [position for position in range(runs) if dice.random() < 0.05]
        count += any(is_rising(hits[max(0, n - 100) : n + 1], hits[0], last) for n, last in enumerate(hits))
    return count


def measure():
    with fresh_server(TRANSOM_NOTIFY_PRIVATE_ADDRESSES="1") as server, webhook() as (url, told):
        server.http.get(server.sign_in_link())
        rounds = [healthy_then_planted(server, seed, url, told) for seed in SEEDS]
        opened, still_open, messages, warnings, found, faults = zip(*rounds, strict=True)

        def each_seed(counts):
            return ", ".join(map(str, counts))

        yield Figure("Planted faults found on their first occurrence", "all", f"{sum(found):,} of {sum(faults):,}")
        yield Figure("Problems opened by 10,000 healthy handoffs on 20 routes", "5", each_seed(opened))
        yield Figure("… still open at the end", "", each_seed(still_open))
        yield Figure("… messages about them", "", each_seed(messages))
        yield Figure("… handoffs with a warning", "", each_seed(warnings))
        yield from failing(server, url, told)
    value = f"{steady_series_called_rising(200, 5_000)} of 200"
    yield Figure("Steady series of 5,000 runs at 5% that the test alone ever calls rising", "0", value)
