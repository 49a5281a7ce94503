"""Bad bytes and huge values cost only themselves."""

import json
from dataclasses import replace

import pytest
from opentelemetry.proto.trace.v1.trace_pb2 import TracesData

from handoffs.models import RecordRow
from handoffs.store.records import find_record
from tests.formats.otlp.test_decoding import as_json
from tests.formats.otlp.test_endpoint import PROTOBUF, send

JSON = {"Content-Type": "application/json"}


def batch(*values, name="invoke_agent clerk"):
    """One span for each set of attributes. The first has an event with the same."""
    spans = []
    for number, given in enumerate(values, 1):
        agent = {"gen_ai.operation.name": "invoke_agent", "gen_ai.agent.name": "clerk"} | given
        attributes = [{"key": key, "value": {"string_value": each}} for key, each in agent.items()]
        ids = {"trace_id": bytes([number]) * 16, "span_id": bytes([number]) * 8}
        events = [{"name": "said", "attributes": attributes}] * (number == 1)
        spans.append({**ids, "name": name, "start_time_unix_nano": 10**18, "attributes": attributes, "events": events})
    return TracesData(resource_spans=[{"scope_spans": [{"spans": spans}]}]).SerializeToString()


def stored():
    return [find_record(row.project_id, row.key).body for row in RecordRow.objects.order_by("key")]


def test_text_that_was_cut_inside_a_character_is_mended_alike_on_every_way_in(files):
    whole = batch({"input.value": "caf~"}, {"input.value": "tea"}, name="ask ~")
    protobuf, text = (each.replace(b"~", b"\xc3") for each in (whole, json.dumps(as_json(whole)).encode()))

    send(files.api, [protobuf, protobuf])

    assert [each["attributes"]["input.value"] for each in stored()] == ["caf\ufffd", "tea"]
    assert (stored()[0]["name"], stored()[0]["events"][0]["attributes"]["input.value"]) == ("ask \ufffd", "caf\ufffd")
    assert files.api.post("/v1/traces", text, JSON).json() == {}
    assert [files.upload("t", each)["duplicates"] for each in (protobuf, text)] == [2, 2]


@pytest.fixture
def small_items(settings):
    settings.TRANSOM_LIMITS = replace(settings.TRANSOM_LIMITS, item_bytes=20_000)


def test_an_oversized_span_loses_its_attachment_and_keeps_its_conversation(files, small_items):
    parts = [{"type": "blob", "content": "A" * 50_000}, {"type": "text", "content": "Check this invoice."}]
    body = batch({"gen_ai.input.messages": json.dumps([{"role": "user", "parts": parts}]), "note": "n" * 1000})

    send(files.api, [body, body])

    (span,) = stored()
    blob, words = json.loads(span["attributes"]["gen_ai.input.messages"])[0]["parts"]
    assert blob["content"].endswith("[cut by Transom from 50,000 characters]") and words == parts[1]
    assert (span["attributes"]["transom.cut"], span["attributes"]["note"]) == (["gen_ai.input.messages"], "n" * 1000)
    assert len(json.dumps(span)) < 20_000
    assert files.handoffs(*files.run_ids()) == [("user", "clerk", "acknowledged", "completed")]
    assert files.api.post("/v1/traces", as_json(body)).json() == {}
    for saved in (body, json.dumps(as_json(body), indent=1).encode()):
        assert files.upload("t", saved)["duplicates"] == 1


def test_a_cut_span_is_no_conflict_after_the_limit_changes(files, small_items, settings):
    body = batch({"input.value": "é" * 200_000})
    send(files.api, [body])
    settings.TRANSOM_LIMITS = replace(settings.TRANSOM_LIMITS, item_bytes=300_000)

    send(files.api, [body])

    assert len(stored()) == 1


def test_cutting_hides_no_secret_from_redaction(files, small_items, settings):
    settings.TRANSOM_REDACT_KEYS = ["api_key"]

    send(files.api, [batch({"input.value": json.dumps({"api_key": "hunter2", "rows": list(range(40_000))})})])

    assert "cut by Transom" in str(stored()) and "hunter2" not in str(stored())


def test_a_batch_that_is_lost_is_listed(files):
    assert files.api.post("/v1/traces", b"\xff\xff", PROTOBUF).status_code == 400
    assert [each["code"] for each in files.api.items("refusals")] == ["invalid_body"]
