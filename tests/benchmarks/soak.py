"""A server's memory over 20 minutes of light traffic: events, traces, decisions, a socket and page loads."""

import json
import os
import sys
import time
from statistics import median

import httpx

from tests.benchmarks.harness import Figure, fresh_server, run_events
from tests.benchmarks.process import process_status
from tests.benchmarks.traces import PROTOBUF, WORKLOADS, just_ended
from tests.support.agents import Agents

MINUTES = int(os.environ.get("SOAK_MINUTES", "20"))
_ROUND_SECONDS = 2
_PAGES = ["", "inbox/", "problems/", "routes/", "contracts/"]


def megabytes(server):
    return process_status(server, "VmRSS") / 1024


def _round(server, api, browser, number):
    """Two new runs, a decision, and three pages."""
    assert api.post("events", run_events(5)).json()["refused"] == []
    spans = just_ended(WORKLOADS["OpenAI Agents traces"]()).SerializeToString()
    assert api.post("/v1/traces", spans, PROTOBUF).status_code == 200
    story = Agents()
    escalation = story.escalate(proposal={"amount": 900})
    with server.socket(api) as agent:
        agent.send(json.dumps(story.events))
        agent.recv(60)
        assert api.decide(escalation, "approve").status_code == 200
        assert json.loads(agent.recv(60))["state"] == "approved"
    runs = [f"runs/{run['runId']}/" for run in api.read("runs?limit=3")["items"][-2:]]
    for page in [*runs, _PAGES[number % len(_PAGES)]]:
        browser.get(f"/p/default/{page}").raise_for_status()


def measure():
    minutes = []
    with fresh_server() as server, httpx.Client(base_url=server.url, trust_env=False, timeout=60) as browser:
        api, idle = server.api("admin"), megabytes(server)
        browser.get(server.sign_in_link())
        due = time.monotonic()
        for minute in range(MINUTES):
            samples = []
            for number in range(60 // _ROUND_SECONDS):
                _round(server, api, browser, number)
                due += _ROUND_SECONDS
                time.sleep(max(0, due - time.monotonic()))
                samples.append(megabytes(server))
            minutes.append(median(samples))
            print(f"Minute {minute + 1}: {minutes[-1]:.1f} MB", file=sys.stderr)
    shown = [f"{minutes[each - 1]:.0f} MB in minute {each}" for each in (1, 5, 10, 15, 20) if each <= MINUTES]
    yield Figure("Memory under light traffic", "flat", ", ".join([f"{idle:.0f} MB at the start", *shown]))
