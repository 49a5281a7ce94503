"""What learning and problems add to ingest, and the Problems page with 1,000,000 events stored."""

import json
import random
import subprocess
import sys
import tempfile
import time
from statistics import median

from tests.benchmarks.harness import BATCH, Figure, bodies, fresh_server
from tests.benchmarks.varied_traffic import Run, healthy_run, pipelines
from tests.support.server import ROOT, Server, eventually

ROUNDS = 9


def cpu_shares():
    """In this process, so that the feature can be taken out. Prints its cost in the commit and after it."""
    import django

    django.setup()
    from django.test import Client

    from handoffs.actions.tokens import create_token
    from handoffs.models import Learning, Project, Role
    from handoffs.problems import pending
    from handoffs.problems.reviewing import catch_up
    from handoffs.store.writer import committing
    from tests.support.agents import Api

    def cpu(work):
        began = time.process_time()
        work()
        return time.process_time() - began

    def varied():
        events = [event for line in lines for _ in range(50) for event in healthy_run(dice, line).events]
        return [json.dumps(events[start : start + BATCH]).encode() for start in range(0, len(events), BATCH)]

    dice = random.Random(1)
    lines, shares = pipelines(dice), []
    for workload in (lambda: bodies(20, 50), varied):
        on, off = (Project.objects.create(name=f"{dice.random()}") for _ in range(2))
        Learning.objects.create(project=off, enabled=False)
        apis = {
            each: Api(Client(SERVER_NAME="127.0.0.1"), create_token(each, Role.AGENT, "a")[1]) for each in (on, off)
        }
        rounds = []
        for _ in range(ROUNDS):
            spent = {on: 0, off: 0}
            for body in workload():
                for project in dice.sample([on, off], 2):
                    (committing.connect if project is on else committing.disconnect)(pending._note_changed_runs)
                    began = time.process_time()
                    assert apis[project].post("events", body).json()["accepted"]
                    spent[project] += time.process_time() - began
            rounds.append((spent[on] / spent[off] - 1, cpu(lambda on=on: catch_up(on.pk, 60)) / spent[off]))
        shares.append([median(each) for each in zip(*rounds, strict=True)])
    print(json.dumps(shares))


def fill(api, events):
    """Runs of five handoffs on 20 routes. One in five fails, in one of 100 ways."""
    dice, stored = random.Random(1), 0
    lines = pipelines(dice)
    while stored < events:
        runs = [Run(dice, f"1.{stored // 100_000}") for _ in range(100)]
        for run in runs:
            line, failing = dice.choice(lines), dice.randrange(25)
            for stage, route in enumerate(line):
                error = f"{dice.choice('ABCDE')}Error: no order {run.id}" if stage == failing else None
                run.hand_off(route.source, route.target, {"topic": "Heat pumps"}, error=error)
        stored += api.post("events", [event for run in runs for event in run.events]).json()["accepted"]


def page_milliseconds(server, path):
    seconds = []
    for _ in range(7):
        server.api().post(
            "events", Run(random.Random()).hand_off("sales-0", "sales-1", {"topic": "x"}, error="No").events
        )
        began = time.perf_counter()
        server.http.get(f"/p/default/{path}").raise_for_status()
        seconds.append(time.perf_counter() - began)
    return f"{median(seconds) * 1000:.0f} ms"


def measure():
    with tempfile.TemporaryDirectory() as folder:
        scratch = Server(folder)
        scratch.run("migrate")
        environment = scratch.environment | {"DJANGO_SETTINGS_MODULE": "dashboard.settings"}
        output = subprocess.check_output([sys.executable, "-m", __name__], env=environment, cwd=ROOT)
    for traffic, (commit, review) in zip(("the `ingest` benchmark's", "varied"), json.loads(output), strict=True):
        value = f"{commit:+.0%} in the commit, {review:+.0%} after it"
        yield Figure(f"The server's CPU time for {traffic} events, against the feature taken out", "+10%", value)
    with fresh_server() as server:
        server.http.get(server.sign_in_link())
        fill(server.api(), 1_000_000)
        eventually(lambda: 'id="backlog"' not in server.http.get("/p/default/problems/").text, 900)
        commonest = max(server.api().items("problems"), key=lambda each: each["count"])["problemId"]
        yield Figure(
            "The Problems page, with 1,000,000 events stored", "200 ms", page_milliseconds(server, "problems/")
        )
        yield Figure("The page of one problem, likewise", "", page_milliseconds(server, f"problems/{commonest}/"))
        yield Figure("The runs that one agent broke, likewise", "", page_milliseconds(server, "?brokenBy=sales-1"))


if __name__ == "__main__":
    cpu_shares()
