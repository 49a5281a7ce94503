"""POST /v1/traces, with the database behind it."""

import gzip
import random
from dataclasses import replace
from functools import partial

import pytest
from django.db import OperationalError
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceResponse
from opentelemetry.proto.trace.v1.trace_pb2 import Status, TracesData

from handoffs.actions.deletion import delete_runs, delete_strays
from handoffs.actions.rebuild import rebuild
from handoffs.ingest.inferred_events import revise
from handoffs.ingest.traces import take_spans
from handoffs.models import FactsRow, Project, RecordRow, TraceRow, TraceRunRow
from handoffs.protocol.refusals import Limits
from handoffs.store import records, sql
from handoffs.store.writer import write
from tests.formats.otlp.memory import CAPTURES, Trace, bodies
from tests.formats.otlp.test_decoding import GOOD, as_json, request
from tests.support.project_state import SENDER

PROTOBUF = {"Content-Type": "application/x-protobuf"}


def send(client, requests):
    for body in requests:
        reply = client.post("/v1/traces", body, PROTOBUF)
        assert (reply.status_code, reply["Content-Type"], reply.content) == (200, "application/x-protobuf", b"")


def one_span_each(name):
    requests = []
    for resource in TracesData.FromString(b"".join(bodies(name))).resource_spans:
        for scoped in resource.scope_spans:
            for span in scoped.spans:
                alone = {"resource": resource.resource, "scope_spans": [{"scope": scoped.scope, "spans": [span]}]}
                requests.append(TracesData(resource_spans=[alone]).SerializeToString())
    return requests


def everything(client):
    """All that the API shows, but for when and in what order it arrived."""
    fields = ("runId", "source", "target", "objective", "delivery", "status", "owner", "result", "findings")
    shown = {}
    for listed in client.items("runs"):
        run = client.read(f"runs/{listed['runId']}")
        packets = client.items(f"runs/{run['runId']}/packets")
        shown[run["runId"]] = {
            **{key: run[key] for key in ("name", "finished", "counts", "firstBreak")},
            "rooms": sorted((room["name"], sorted(room["agents"])) for room in run["rooms"]),
            "packets": {packet["packetId"]: [packet.get(field) for field in fields] for packet in packets},
        }
    return shown


@pytest.mark.parametrize(
    "name",
    [
        *CAPTURES,
        "autogen/graph_with_a_join",
        "langgraph/interrupt_before",
        "agent_framework/group_chat",
        "smolagents/managed_agent_fails",
    ],
)
def test_shuffled_and_resent_spans_leave_the_same_state(api, name):
    other = Project.objects.create(name="shuffled")
    orderly, shuffled, singles = api(), api(project=other), one_span_each(name)
    random.Random(name).shuffle(singles)

    send(orderly, bodies(name))
    send(shuffled, singles + bodies(name))

    assert everything(shuffled) == everything(orderly) != {}
    rebuild(other.pk)
    assert everything(shuffled) == everything(orderly)


def test_the_handoff_that_langgraph_lost_is_the_first_break(api):
    client = api()
    send(client, bodies("langgraph"))

    first = client.read("runs/po-7")["firstBreak"]
    packet = client.read(f"packets/{first['packetId']}")
    assert (first["agent"], packet["delivery"], packet["inferred"]) == ("vendor_scout", "unacknowledged", True)


def test_gzipped_json_is_answered_in_json(api):
    client, headers = api(), {"Content-Type": "application/json; charset=utf-8", "Content-Encoding": "gzip"}
    body = gzip.compress(str(as_json(b"")).encode())
    assert client.post("/v1/traces", body, headers).json() == {}
    assert client.post("/v1/traces", as_json(b"".join(bodies("pydantic-ai")))).json() == {}
    assert [run["counts"]["packets"] for run in client.items("runs")] == [4]


def test_a_bad_span_is_a_partial_success_and_is_listed(api):
    client = api()
    answer = client.post("/v1/traces", request(GOOD | {"spanId": ""}, GOOD | {"name": "nul \x00"})).json()
    assert answer["partialSuccess"]["rejectedSpans"] == "1"
    assert [each["message"] for each in client.items("refusals")] == [answer["partialSuccess"]["errorMessage"]]
    assert [run["runId"] for run in client.items("runs")] == ["ab" * 16]

    body = TracesData(resource_spans=[{"scope_spans": [{"spans": [{"name": "no ids"}]}]}]).SerializeToString()
    partial = ExportTraceServiceResponse.FromString(client.post("/v1/traces", body, PROTOBUF).content).partial_success
    assert partial.rejected_spans == 1
    assert "traceId" in partial.error_message


def test_errors_are_in_the_encoding_of_the_request(api):
    def refusal(client, body=b"", **headers):
        reply = client.post("/v1/traces", body, PROTOBUF | headers)
        assert reply["Content-Type"] == "application/x-protobuf"
        assert Status.FromString(reply.content).message.endswith(".")
        return reply.status_code

    body = bodies("langgraph")[0]
    assert refusal(api(), body, Authorization="Bearer wrong") == 401
    assert refusal(api("viewer"), body) == refusal(api(agent="coder"), body) == 403
    assert refusal(api(), b"\xff\xff") == 400
    assert api().post("/v1/traces", b"{").json()["code"] == 3
    assert api().post("/v1/traces", b"{}", {"Content-Type": "text/plain"}).status_code == 415


def test_limits(api, settings):
    client, limits = api(), settings.TRANSOM_LIMITS
    many = [{"key": f"k{number}", "value": {"stringValue": "x"}} for number in range(300)]
    large = GOOD | {"spanId": "ef" * 8, "attributes": many}

    settings.TRANSOM_LIMITS = replace(limits, item_bytes=2000)
    assert (
        "TRANSOM_MAX_ITEM_BYTES"
        in client.post("/v1/traces", request(GOOD, large)).json()["partialSuccess"]["errorMessage"]
    )
    assert RecordRow.objects.count() == 1
    for limit in ({"request_items": 1}, {"request_bytes": 2000}):
        settings.TRANSOM_LIMITS = replace(limits, **limit)
        assert client.post("/v1/traces", request(GOOD, large)).status_code == 413


def test_an_exporter_is_told_to_retry_when_the_database_is_away(api, monkeypatch):
    def away(*arguments):
        raise OperationalError

    client = api()
    monkeypatch.setattr(sql, "lock_project", away)
    monkeypatch.setattr("django.db.connection.close", lambda: None)
    reply = client.post("/v1/traces", bodies("langgraph")[0], PROTOBUF)
    assert (reply.status_code, reply["Retry-After"]) == (503, "1")


def test_forgetting_a_run_deletes_its_spans_and_leaves_the_others(api, project):
    client = api()
    send(client, bodies("autogen") + bodies("langgraph"))
    doomed = {run["runId"] for run in client.items("runs")} - {"rfq-3"}

    delete_runs(project.pk, doomed)

    for words, kept in (("A-19", False), ("laptops", False), ("monitor", True)):
        left = (records.find_record(project.pk, key) for key in RecordRow.objects.values_list("key", flat=True))
        assert any(words in str(each.body) for each in left) == kept
        assert any(words.encode() in bytes(facts.body) for facts in FactsRow.objects.all()) == kept


def test_a_trace_in_two_runs_stays_until_both_go(api, project):
    trace = Trace("first")
    first = trace.agent("writer", 0, 1, "f" * 16)
    trace.conversation = "second"
    take_spans(project.pk, [first, trace.agent("editor", 1, 2, "f" * 16)], SENDER)

    delete_runs(project.pk, ["first"])
    assert RecordRow.objects.count() == 2
    delete_runs(project.pk, ["second"])
    assert [table.objects.count() for table in (RecordRow, FactsRow, TraceRow, TraceRunRow)] == [0, 0, 0, 0]


def test_old_traces_that_are_in_no_run_are_forgotten(api, project, clock):
    client = api()
    send(client, bodies("autogen") + bodies("pydantic-ai"))
    stored = RecordRow.objects.count()
    assert delete_strays(project.pk, clock.now(), 1000) == 0

    assert delete_strays(project.pk, clock.now() + 1, 1000) > 0

    # Three agents were constructed, and the runtime acknowledged two tasks.
    assert RecordRow.objects.count() == stored - 5
    assert delete_strays(project.pk, clock.now() + 1, 1000) == 0


def test_a_name_or_an_ending_that_is_taken_back_gives_way_to_the_one_before(agents, project):
    agents.send("run.started", name="Stated")
    agents.hand_off()
    agents.send("run.finished")
    stated = everything(agents.api)
    guesses = [agents.event("run.started", name="Guessed"), agents.event("run.finished")]

    for events, name in ((guesses, "Guessed"), ([], "Stated")):
        revision = partial(revise, inferred={"guess": events}, sender=SENDER, now=0, limits=Limits(), default_run=None)
        assert write(project.pk, revision) == {}
        assert agents.api.read(f"runs/{agents.run}")["name"] == name

    assert everything(agents.api) == stated
