"""How long a decision and the health check take while a sender in the same project does something heavy."""

import json
import multiprocessing
import time
from concurrent.futures import ThreadPoolExecutor
from itertools import count

import httpx

from tests.benchmarks import traces
from tests.benchmarks.harness import Figure, bodies, fresh_server, p95, run_events
from tests.support.agents import Agents, Api
from tests.support.server import eventually

_PAUSE = 0.05


def _post_spans(api, requests):
    for body in requests:
        api.post("/v1/traces", body, traces.PROTOBUF).raise_for_status()


def _wait_until_finished(api):
    eventually(lambda: time.sleep(0.5) or any(run["finished"] for run in api.items("runs")), 600)


def _long_trace(spans):
    def send(api, started, server):
        requests = list(traces.in_requests(traces.delegating(spans // 3)))
        started.set()
        _post_spans(api, requests)
        _wait_until_finished(api)

    return send


def _fan_out(api, started, server):
    request = traces.request_of(traces.delegating(2_000, at_once=True)).SerializeToString()
    started.set()
    _post_spans(api, [request])
    _wait_until_finished(api)


def _exporters(api, started, server):
    work = [traces.requests("Dense traces", 5)[0] for _ in range(8)]
    started.set()
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda requests: _post_spans(api, requests), work))


def _large_batches(api, started, server):
    batches = [json.dumps(run_events(2_000)).encode() for _ in range(5)]
    started.set()
    assert all(api.post("events", each).json()["accepted"] == 10_000 for each in batches)


def _large_outputs(api, started, server):
    story = Agents()
    rows = {"type": "array", "items": {"type": "object", "required": ["sku"]}}
    for _ in range(10):
        packet = story.hand_off(outputSchema={"anyOf": [rows, {"type": "null"}]})
        story.work(packet, output=[{"name": f"item {n}", "price": n} for n in range(90_000)])
    batches = [json.dumps(story.events[start : start + 3]).encode() for start in range(0, 30, 3)]
    started.set()
    assert all(api.post("events", each).json()["accepted"] == 3 for each in batches)


def _deletion(api, started, server):
    _post_spans(api, traces.in_requests(traces.delegating(5_000)))
    _wait_until_finished(api)
    for body in bodies(1, 5_000):
        api.post("events", body)
    api.client.get(server.sign_in_link())
    for run in [each["runId"] for each in api.items("runs") if each["counts"]["packets"] > 1_000]:
        path = f"/p/default/runs/{run}/delete/"
        api.client.get(path).raise_for_status()
        started.set()
        form = {"csrfmiddlewaretoken": api.client.cookies["transom_csrf"]}
        assert api.client.post(path, data=form).status_code == 302


LOADS = {
    "a trace of 50,000 spans": _long_trace(50_000),
    "a fan-out of 2,000": _fan_out,
    "8 exporters": _exporters,
    "batches of 10,000 events": _large_batches,
    "outputs of 3 MB that fail their schema": _large_outputs,
    "deleting runs of 5,000 handoffs": _deletion,
}


def _sending(load, server, token, started):
    with httpx.Client(base_url=server.url, timeout=600, trust_env=False) as http:
        load(Api(http, token), started, server)


def _timed(request):
    began = time.perf_counter()
    request().raise_for_status()
    return time.perf_counter() - began


def waits(server, load):
    """The load comes from a process of its own, so that it does not hold up the one that is timing."""
    agent, approver, story = server.api("agent"), server.api("approver"), Agents()
    ids = [story.escalate(proposal={"amount": 900}) for _ in range(2_000)]
    assert agent.post("events", story.events).json()["accepted"] == len(ids)
    approver.decide(ids.pop(), "approve").raise_for_status()
    forks = multiprocessing.get_context("fork")
    started = forks.Event()
    sender = forks.Process(target=_sending, args=(load, server, agent.token, started))
    sender.start()
    eventually(lambda: started.is_set() or not sender.is_alive(), 600)
    decisions, checks = [], []
    for turn in count():
        if not sender.is_alive():
            break
        decisions.append(_timed(lambda: approver.decide(ids.pop(), "approve")))
        if turn % 3 == 0:
            checks.append(_timed(lambda: server.http.get("/healthz")))
        time.sleep(_PAUSE)
    assert sender.exitcode == 0
    return decisions, checks


def measure():
    slowest_check = 0
    for name, load in LOADS.items():
        with fresh_server() as server:
            decisions, checks = waits(server, load)
        slowest_check = max(slowest_check, *checks)
        value = f"p95 {p95(decisions) * 1000:.0f} ms, at most {max(decisions) * 1000:.0f} ms (of {len(decisions)})"
        yield Figure(f"A decision beside {name}", "p95 250 ms, at most 1 s", value)
    yield Figure("The slowest `/healthz` beside any of these", "1 s", f"{slowest_check * 1000:.0f} ms")
