"""The pending spans of the real Logfire count as starts."""

import gzip

from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from tests.support.server import ROOT


def test_agents_are_at_work_from_their_pending_spans_and_counted_once(api):
    app, recording = api(), gzip.decompress((ROOT / "tests/data/logfire/spans.pb.gz").read_bytes())
    shown, ids = [], set()

    for span in ExportTraceServiceRequest.FromString(recording).resource_spans:
        body = ExportTraceServiceRequest(resource_spans=[span]).SerializeToString()
        app.post("/v1/traces", body, {"Content-Type": "application/x-protobuf"})
        [run] = app.items("runs")
        packets = app.items(f"runs/{run['runId']}/packets")
        ids |= {each["packetId"] for each in packets}
        if (now := [f"{each['source']} > {each['target']}: {each['status']}" for each in packets]) not in shown:
            shown.append(now)

    assert shown == [
        ["user > chef: running"],
        ["user > chef: running", "chef > taster: running"],
        ["user > chef: running", "chef > taster: completed"],
        ["user > chef: completed", "chef > taster: completed"],
    ]
    calls = [[call["kind"] for call in app.items(f"packets/{each['packetId']}/calls")] for each in packets]
    assert (calls, len(ids)) == ([["model", "tool", "model"], ["model"]], 2)
