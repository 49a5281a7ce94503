import json

import pytest

from handoffs.actions.rebuild import rebuild
from handoffs.models import EventRow, PacketRow, RecordRow
from handoffs.protocol.json_values import checksum
from handoffs.protocol.redaction import REDACTED

PAYLOAD = {"customer": "c-17", "card": {"cardNumber": 4111111111111111}, "headers": [{"API-Key": "hunter2"}]}
KEPT = {"customer": "c-17", "card": {"cardNumber": REDACTED}, "headers": [{"API-Key": REDACTED}]}
CARD = {"type": "object", "properties": {"cardNumber": {"type": "integer"}}, "required": ["cardNumber"]}
SCHEMA = {"properties": {"customer": {"type": "string"}, "card": {"anyOf": [CARD, {"type": "null"}]}}}


@pytest.fixture(autouse=True)
def keys(settings):
    settings.TRANSOM_REDACT_KEYS = ["api_key", "card_number"]


def stored():
    return repr([list(table.objects.values()) for table in (EventRow, PacketRow, RecordRow)])


def test_named_keys_are_never_stored_however_they_are_spelled_or_nested(agents):
    packet = agents.hand_off(payload=PAYLOAD)
    agents.send("tool.invoked", packet, toolName="pay", toolInputSummary=json.dumps({"api_key": "hunter2", "sum": 9}))
    agents.send("custom.span", None, "coder", **{"http.request.header.api-key": "hunter2"})
    agents.end(packet, output=PAYLOAD)

    assert agents.packet(packet)["payload"] == agents.packet(packet)["result"]["output"] == KEPT
    assert "hunter2" not in stored()
    assert "4111111111111111" not in stored()


def test_records_of_other_formats_are_redacted_too(agents):
    packet = {"packetId": "m1", "type": "task.assign", "sender": "a", "target": "b", "taskId": "t", "payload": PAYLOAD}

    assert agents.api.post("events", packet).json()["accepted"] == 1
    assert agents.api.post("events", packet).json()["duplicates"] == 1
    assert agents.packet("m1")["payload"] == KEPT
    assert "hunter2" not in stored()


@pytest.mark.parametrize("seen", [PAYLOAD, KEPT])
def test_a_true_checksum_stays_true_whichever_payload_the_receiver_saw(agents, project, seen):
    packet = agents.hand_off(payload=PAYLOAD, checksum=checksum(PAYLOAD))
    agents.acknowledge(packet, checksum=checksum(seen))
    rebuild(project.pk)

    assert agents.findings(packet) == set()
    assert agents.packet(packet)["checksum"] == checksum(KEPT)


def test_a_false_checksum_stays_false(agents):
    assert agents.findings(agents.hand_off(payload=PAYLOAD, checksum=checksum({}))) == {"checksum_mismatch"}


@pytest.mark.parametrize("then", [["api_key", "card_number"], [], ["customer"]])
@pytest.mark.parametrize("first", [["api_key", "card_number"], []])
def test_a_resend_is_a_duplicate_whatever_the_setting_was_and_is(agents, settings, first, then):
    settings.TRANSOM_REDACT_KEYS = first
    packet = agents.hand_off(payload=PAYLOAD, checksum=checksum(PAYLOAD))
    agents.escalate(packet, proposal=PAYLOAD)
    nameless = agents.event("tool.invoked", packet, toolInputSummary=json.dumps(PAYLOAD)) | {"eventId": None}
    whole = {"packetId": "w", "taskId": "t", "source": "a", "target": "b", "payload": PAYLOAD}
    whole["checksum"] = checksum(PAYLOAD)
    assert agents.api.post("events", [nameless, whole]).json()["accepted"] == 2
    settings.TRANSOM_REDACT_KEYS = then

    again = [*agents.events, *(each | {"eventId": f"new-{each['eventId']}"} for each in agents.events), nameless, whole]

    assert agents.api.post("events", again).json() == {"accepted": 0, "duplicates": 6, "refused": []}


def test_a_change_to_what_was_not_redacted_is_still_a_conflict(agents):
    agents.hand_off(payload=PAYLOAD)
    (event,) = agents.events
    event["details"]["payload"] = PAYLOAD | {"customer": "c-18"}

    assert agents.api.post("events", event).json()["refused"][0]["code"] == "event_id_conflict"


def test_a_redacted_value_breaks_no_schema_and_excuses_no_other(agents, api):
    api("admin").put_contract("pay", payloadSchema=SCHEMA, outputSchema=SCHEMA, onViolation="reject")
    good = agents.hand_off(contract="pay", payload=PAYLOAD)
    agents.work(good, output=PAYLOAD)

    assert agents.packet(good)["verdict"] == "PASS"
    assert agents.findings(good) == set()
    assert "contract_breach" in agents.findings(agents.hand_off(contract="pay", payload=PAYLOAD | {"customer": 17}))


@pytest.mark.parametrize("named", [["api_key"], []])
def test_a_sender_cannot_pass_the_gate_by_writing_the_mark_itself(agents, api, settings, named):
    settings.TRANSOM_REDACT_KEYS = named
    api("admin").put_contract("pay", payloadSchema=SCHEMA, onViolation="reject")

    assert agents.packet(agents.hand_off(contract="pay", payload={"card": REDACTED}))["delivery"] == "rejected"


def test_the_protocols_own_fields_and_schemas_stay(agents, settings):
    settings.TRANSOM_REDACT_KEYS = ["target", "tokens"]
    schema = {"properties": {"tokens": {"type": "array"}}}

    view = agents.packet(agents.hand_off(payload={"target": "x"}, budget={"tokens": 5}, outputSchema=schema))

    assert (view["target"], view["budget"], view["outputSchema"]) == ("coder", {"tokens": 5}, schema)
    assert view["payload"] == {"target": REDACTED}
