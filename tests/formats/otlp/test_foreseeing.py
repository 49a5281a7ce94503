"""Traces that are inferred before they are stored come out as if the server had done it all, whatever came between."""

import json
import pickle

import pytest
from opentelemetry.proto.trace.v1.trace_pb2 import TracesData

from dashboard.connecting.arrivals import latest_arrival
from handoffs.formats.otlp.decode.request import JSON, PROTOBUF
from handoffs.ingest.traces import planning
from handoffs.ingest.traces.foreseeing import MOST_SPANS, foresee
from handoffs.ingest.traces.requests import store_foreseen
from handoffs.models import EventRow, FactsRow, Project, RecordRow
from handoffs.protocol.redaction import REDACTED
from handoffs.store import log
from tests.benchmarks.traces import delegating, request_of
from tests.formats.otlp.memory import APPS, CAPTURES, bodies
from tests.formats.otlp.test_decoding import as_json
from tests.formats.otlp.test_endpoint import everything, send
from tests.support.project_state import SENDER


def foreseen(project, body):
    return [pickle.loads(pickle.dumps(each)) for each in foresee(project.pk, body, PROTOBUF, SENDER)]


def store(project, parts):
    return store_foreseen(project.pk, iter(parts), SENDER)


def body_of(spans):
    return request_of(spans).SerializeToString()


def said(project):
    return {event.id: event.content for event in log.read(EventRow.objects.filter(project=project))}


@pytest.fixture
def is_as_if_sent(api, project):
    def check(*requests):
        other = Project.objects.create(name="other")
        client = api(project=other)
        send(client, requests)
        return said(project) and said(project) == said(other) and everything(api()) == everything(client)

    return check


def in_conversation(spans, name, seconds_later=0):
    for span in (spans := list(spans)):
        span.attributes.add(key="gen_ai.conversation.id").value.string_value = name
        span.start_time_unix_nano += seconds_later * 10**9
        span.end_time_unix_nano += seconds_later * 10**9
    return spans


@pytest.mark.parametrize("name", CAPTURES)
def test_a_capture_in_the_requests_that_it_came_in(project, is_as_if_sent, name):
    for body in bodies(name):
        assert store(project, foreseen(project, body)) == []
    assert is_as_if_sent(*bodies(name))


@pytest.mark.parametrize("framework", sorted({name.partition("/")[0] for name in APPS}))
def test_a_few_apps_in_one_request(project, is_as_if_sent, framework):
    body = b"".join([bodies(name)[0] for name in APPS if name.startswith(f"{framework}/")][:4])
    assert store(project, foreseen(project, body)) == []
    assert is_as_if_sent(body)


def test_the_server_infers_nothing_that_was_foreseen(project, api, monkeypatch):
    begun, turn = list(delegating(3)), in_conversation(delegating(1), "chat")
    send(api(), [body_of(begun[:4] + turn)])
    whole = [span for _ in range(30) for span in delegating(3)]
    parts = foreseen(project, body_of(begun[4:] + in_conversation(delegating(1), "chat", 60) + whole))
    monkeypatch.delattr(planning, "infer")

    assert store(project, parts) == []

    assert len(parts) > 3
    assert [run["counts"]["packets"] for run in api().items("runs")] == [4] * 32


@pytest.mark.parametrize("between", [slice(0, 3), slice(3, 6), slice(0, 10), slice(5, 10)])
def test_spans_of_the_same_trace_come_between(project, api, is_as_if_sent, between):
    spans = list(delegating(3))
    parts = foreseen(project, body_of(spans[3:]))
    send(api(), [body_of(spans[between])])

    assert store(project, parts) == []

    assert is_as_if_sent(body_of(spans[between]), body_of(spans[3:]))


@pytest.mark.parametrize("seconds_later", [-60, 60])
def test_another_trace_of_the_conversation_comes_between(project, api, is_as_if_sent, seconds_later):
    ours, theirs = (body_of(in_conversation(delegating(1), "chat", later)) for later in (0, seconds_later))
    parts = foreseen(project, ours)
    send(api(), [theirs])

    store(project, parts)

    assert is_as_if_sent(ours, theirs)


def test_a_span_that_differs_from_the_stored_one_is_refused_and_draws_nothing(project, api, is_as_if_sent):
    spans = list(delegating(3))
    first, changed = body_of(spans[:3]), TracesData.FromString(body_of(spans))
    agent = changed.resource_spans[0].scope_spans[0].spans[1]
    next(each for each in agent.attributes if each.key == "gen_ai.agent.name").value.string_value = "impostor"
    send(api(), [first])

    (reason,) = store(project, foreseen(project, changed.SerializeToString()))

    assert "already used for a record with other content" in reason
    assert is_as_if_sent(body_of(spans))


def test_large_traces_and_bad_spans_are_left_to_the_server(project, is_as_if_sent):
    (nameless,) = delegating(0)
    nameless.span_id = b""
    good = [*delegating(MOST_SPANS // 3 + 1), *delegating(1)]
    *_, rest = parts = foreseen(project, body_of([*good, nameless]))

    (reason,) = store(project, parts)

    assert "needs a spanId" in reason
    assert len(rest.records) == len(good) - 4 == RecordRow.objects.count() - 4
    assert is_as_if_sent(body_of(good))


def test_json_gives_the_same(project, is_as_if_sent):
    (nameless,) = delegating(0)
    nameless.span_id, good = b"", [*delegating(3), *delegating(1)]
    parts = foresee(project.pk, json.dumps(as_json(body_of([*good, nameless]))).encode(), JSON, SENDER)

    (reason,) = store(project, parts)

    assert "needs a spanId" in reason
    assert is_as_if_sent(body_of(good))


@pytest.mark.parametrize("by_server", [True, False])
def test_a_trace_that_came_whole_keeps_no_facts_and_still_takes_late_spans(project, api, is_as_if_sent, by_server):
    whole, begun, turn = list(delegating(3)), list(delegating(3))[:4], in_conversation(delegating(1), "chat")
    first, late = body_of(whole[3:] + begun + turn), body_of(whole[:3])

    store(project, foreseen(project, first))
    with_facts = set(FactsRow.objects.values_list("trace_id", flat=True))
    send(api(), [late]) if by_server else store(project, foreseen(project, late))

    assert with_facts == {begun[0].trace_id.hex(), turn[0].trace_id.hex()}
    assert len(api().items(f"runs/{whole[0].trace_id.hex()}/packets")) == 4
    assert is_as_if_sent(first, late)


@pytest.mark.parametrize(("kept", "lacks"), [("name", "content"), ("model", "agent"), ("", None)])
def test_what_a_foreseen_trace_lacks_is_still_known(project, kept, lacks):
    for span in (spans := list(delegating(1))):
        for pair in [pair for pair in span.attributes if not pair.key.endswith(kept)]:
            span.attributes.remove(pair)

    store(project, foreseen(project, body_of(spans)))

    assert latest_arrival(project).lacks == lacks


def test_what_is_foreseen_is_redacted(project, is_as_if_sent, settings):
    settings.TRANSOM_REDACT_KEYS = ["task"]
    body = body_of(delegating(2))

    store(project, foreseen(project, body))

    payloads = [each["details"].get("payload") for each in said(project).values()]
    assert payloads.count({"task": REDACTED}) == 2
    assert is_as_if_sent(body)


def test_a_payload_that_would_make_a_long_transaction_is_not_foreseen(project, is_as_if_sent):
    heavy = list(delegating(1))
    next(each for each in heavy[2].attributes if each.key.endswith("arguments")).value.string_value = "x" * 1_500_000
    body = body_of([*heavy, *(span for _ in range(5) for span in delegating(3))])
    *batches, _ = parts = foreseen(project, body)

    store(project, parts)

    assert heavy[0].trace_id.hex() not in {change.plan.trace.id for each in batches for change in each.changes}
    assert is_as_if_sent(body)
