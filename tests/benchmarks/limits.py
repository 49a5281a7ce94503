"""The cost of bodies at and past the limits: refusals, and a server's peak under the costliest that it accepts."""

import json
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

from opentelemetry.proto.trace.v1.trace_pb2 import TracesData

from tests.benchmarks.harness import Figure, fresh_server
from tests.benchmarks.process import cpu_seconds, process_status
from tests.benchmarks.traces import PROTOBUF


def _item(megabytes, run=b"r"):
    """Empty objects take the most memory for their size."""
    return b'{"event":"custom","runId":"%s","details":{"rows":[%s{}]}}' % (run, b"{}," * int(megabytes * 1e6 / 3))


def _refused():
    span = {"trace_id": b"1" * 16, "span_id": b"1" * 8, "name": "step"}
    as_json = {"traceId": "1" * 32, "spanId": "1" * 16, "name": "step"}
    hook = b'{"session_id":"s","hook_event_name":"Stop","tool_input":%s}' % _item(30)
    wrong = {"event": "run.started", "runId": "r", "details": {"tags": [None] * 1_500_000}}
    yield "an item of 30 MB", "events", _item(30), {}
    yield "30 MB that are cut off", "events", _item(30)[:-1], {}
    yield "10 million items", "events", b"[%s{}]" % (b"{}," * 10_000_000), {}
    yield "a hook of 30 MB", "hooks/claude-code", hook, {}
    yield "a list with 1.5 million wrong elements", "events", json.dumps(wrong).encode(), {}
    spans = TracesData(resource_spans=[{"scope_spans": [{"spans": [span] * 200_000}]}])
    yield "200,000 spans", "/v1/traces", spans.SerializeToString(), PROTOBUF
    document = {"resourceSpans": [{"scopeSpans": [{"spans": [as_json] * 200_000}]}]}
    yield "200,000 spans in JSON", "/v1/traces", json.dumps(document).encode(), {"Content-Type": "application/json"}


def _reset_peak(server):
    Path(f"/proc/{server.process.pid}/clear_refs").write_text("5")
    return process_status(server, "VmRSS")


def _by_six_sockets(server, api, frame):
    def send(agent):
        agent.send(frame)
        return json.loads(agent.recv(600))

    _reset_peak(server)
    with ExitStack() as stack, ThreadPoolExecutor(6) as pool:
        # They stay open, since what an idle socket keeps counts too.
        # A socket that waits its turn is not read, so its pings would go unanswered.
        agents = [stack.enter_context(server.socket(api, ping_interval=None)) for _ in range(6)]
        return list(pool.map(send, agents)), f"{process_status(server, 'VmHWM') / 1024:,.0f} MB"


def measure():
    with fresh_server() as server:
        api = server.api("agent")
        for name, path, body, headers in _refused():
            before, worked, began = _reset_peak(server), cpu_seconds(server), time.perf_counter()
            assert api.post(path, body, headers).status_code in (400, 413, 422)
            took = f"{time.perf_counter() - began:.2f} s ({cpu_seconds(server) - worked:.2f} s of processor)"
            grew = (process_status(server, "VmHWM") - before) / 1024
            yield Figure(f"Refusing {name}", "2 s", f"{took}, {grew:.0f} MB more")
        receipts, peak = _by_six_sockets(server, api, _item(30))
        assert all(each["refused"] for each in receipts)
        yield Figure("The peak with six sockets that each send an item of 30 MB", "1,200 MB", peak)
        receipts, peak = _by_six_sockets(server, api, b"[%s]" % b",".join([_item(7.5)] * 4))
        assert all(each["accepted"] == 4 for each in receipts)
        yield Figure("… that each send four items of 7.5 MB, which are stored", "1,200 MB", peak)
