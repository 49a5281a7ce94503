"""OTLP spans until they can be read, beside Phoenix on the same workloads."""

import json
import os
import subprocess
import sys
import time
from functools import cache
from statistics import median

from tests.benchmarks.harness import Figure, fresh_server
from tests.benchmarks.traces import PROTOBUF, WORKLOADS, requests


def spans_per_second(server, workload):
    """Transom answers only once the handoffs are readable."""
    _, api = server.new_project()
    bodies, spans, traces = requests(workload, 20)
    began = time.perf_counter()
    assert all(api.post("/v1/traces", body, PROTOBUF).status_code == 200 for body in bodies)
    took = time.perf_counter() - began
    runs = api.items("runs")
    assert len(runs) == traces
    assert all(run["counts"]["packets"] for run in runs)
    return spans / took


@cache
def phoenix():
    """Its gRPC port binds every interface whatever it is told, so it gets a network of its own with loopback alone."""
    script = 'ip link set lo up && exec "$0" -m tests.benchmarks.phoenix'
    unshare = ["unshare", "--net", *(["--map-root-user"] if os.geteuid() else [])]
    return json.loads(subprocess.check_output([*unshare, "sh", "-c", script, sys.executable]))


def measure():
    theirs = phoenix() if os.environ.get("PHOENIX") else None
    for workload in WORKLOADS:
        with fresh_server() as server:
            ours = median(spans_per_second(server, workload) for _ in range(3))
        if theirs:
            rate = theirs["spans_per_second"][workload]
            value = f"{ours / rate:.0f} times ({ours:,.0f} spans/s against {rate:.0f})"
            yield Figure(f"{workload} until readable, against Phoenix", "30 times; aim 100", value)
        else:
            yield Figure(f"{workload} until readable", "", f"{ours:,.0f} spans/s")
    if theirs:
        yield Figure(
            "Phoenix's start to ready, and idle memory", "", f"{theirs['ready']:.1f} s, {theirs['megabytes']:.0f} MB"
        )
