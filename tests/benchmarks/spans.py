"""OTLP spans until they can be read, beside Phoenix on the same workloads."""

import os
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from statistics import median

from tests.benchmarks.harness import Figure, fresh_server
from tests.benchmarks.process import cpu_seconds
from tests.benchmarks.traces import PROTOBUF, WORKLOADS, requests
from tests.support.server import eventually

ROUNDS = 5


def spans_per_second(server, workload, exporters=1):
    """Transom answers only once the handoffs are readable."""
    _, api = server.new_project()
    bodies, spans, traces = requests(workload, 20)
    began = time.perf_counter()
    with ThreadPoolExecutor(exporters) as pool:
        assert set(pool.map(lambda body: api.post("/v1/traces", body, PROTOBUF).status_code, bodies)) == {200}
    took = time.perf_counter() - began
    runs = api.items("runs")
    assert len(runs) == traces
    assert all(run["counts"]["packets"] for run in runs)
    eventually(lambda: is_idle(server))
    return spans / took


def is_idle(server):
    """The reviews that follow a burst must not slow down whatever is timed next."""
    before = cpu_seconds(server)
    time.sleep(2.5)
    return cpu_seconds(server) - before < 0.2


def start_phoenix():
    """Its gRPC port binds every interface whatever it is told, so it gets a network of its own with loopback alone."""
    script = 'ip link set lo up && exec "$0" -m tests.benchmarks.phoenix'
    unshare = ["unshare", "--net", *(["--map-root-user"] if os.geteuid() else [])]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    return subprocess.Popen([*unshare, "sh", "-c", script, sys.executable], **pipes)


def phoenix_spans_per_second(phoenix, workload):
    print(workload, file=phoenix.stdin, flush=True)
    return float(phoenix.stdout.readline())


def cases(workload):
    """Phoenix answers before it stores, so one exporter keeps it busy. Transom waits for that one's next request."""
    several = {f"{workload} from 4 exporters at once": 4} if workload == "Dense traces" else {}
    return {workload: 1} | several


def beside_phoenix():
    """They take turns, so that whatever else the machine does slows both alike."""
    with start_phoenix() as phoenix:
        yield Figure("Phoenix's start to ready, and idle memory", "", phoenix.stdout.readline().strip())
        for workload in WORKLOADS:
            for name, exporters in cases(workload).items():
                with fresh_server() as server:
                    rounds = [
                        (spans_per_second(server, workload, exporters), phoenix_spans_per_second(phoenix, workload))
                        for _ in range(ROUNDS)
                    ]
                ours, theirs = map(median, zip(*rounds, strict=True))
                value = f"{ours / theirs:.0f} times ({ours:,.0f} spans/s against {theirs:.0f})"
                yield Figure(f"{name} until readable, against Phoenix", "30 times; aim 100", value)


def alone():
    for workload in WORKLOADS:
        for name, exporters in cases(workload).items():
            with fresh_server() as server:
                ours = median(spans_per_second(server, workload, exporters) for _ in range(ROUNDS))
            yield Figure(f"{name} until readable", "", f"{ours:,.0f} spans/s")


def measure():
    return beside_phoenix() if os.environ.get("PHOENIX") else alone()
