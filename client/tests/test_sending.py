"""What `hand_off` and its kin put on record."""

import hashlib
from dataclasses import dataclass
from datetime import date
from decimal import Decimal

import pytest
from pydantic import BaseModel, Field

from harness import PATIENCE, codes
from transom_client import Duplicate, Transom, UnknownPacket


class Order(BaseModel, strict=True):
    number: int = Field(alias="orderNumber")
    total: Decimal
    placed: date


@dataclass
class Receipt:
    refund_id: str
    amount: Decimal


def test_a_run_shows_its_rooms_and_messages_and_finishes_with_its_block(transom, person):
    with transom.run("Refund 88213", tags="eu", release="1.4.0") as run:
        lead, clerk = run.agent("lead", room="research"), run.agent("clerk", room="payments", role="Pays")
        lead.say("Handing this to payments.", to=clerk)
    assert transom.flush(PATIENCE)

    view = person.read("runs", run.id)
    assert (view["name"], view["release"], view["finished"]) == ("Refund 88213", "1.4.0", True)
    assert {room["name"]: room["agents"] for room in view["rooms"]} == {"research": ["lead"], "payments": ["clerk"]}
    [message] = person.events(run.id, "message.posted")
    assert (message["actor"], message["details"]) == ("lead", {"text": "Handing this to payments.", "to": "clerk"})


def test_joining_a_run_keeps_its_name(transom, run, person):
    transom.run(run_id=run.id).agent("latecomer").say("Hello.")
    transom.flush(PATIENCE)

    assert person.read("runs", run.id)["name"] == "test_joining_a_run_keeps_its_name"
    assert person.messages(run.id) == ["Hello."]


def test_every_packet_field_arrives_under_its_name(transom, lead, clerk, person, unique):
    earlier = lead.hand_off(clerk, "Look the order up")
    packet = lead.hand_off(
        clerk,
        "Refund the order",
        packet_id=f"{unique}/a b?",
        task_id="t1",
        parent_packet_id=earlier,
        idempotency_key=unique,
        contract=person.contract(unique),
        retry_of=earlier,
        tags=["eu"],
        ack_required=True,
        meta={"shift": "late"},
        rationale="It broke",
        scope={"in": ["refunds"], "out": ["credit"]},
        constraints="EUR only",
        stop_conditions=("Over 1000",),
        payload={"b": 1.0, "a": "é"},
        inputs=[{"id": "order"}],
        evidence=["photo.png"],
        consumes=earlier,
        reviews=[earlier.id],
        references={"policy.md": "7"},
        rederive=["the total"],
        ack_timeout_ms=0,
        tools=["pay"],
        delegable_tools=["look"],
        owns=[f"order/{unique}"],
        budget={"tokens": 100, "toolCalls": 2},
        timeout_ms=600_000,
        expected_output="A refund id",
        acceptance_criteria=["Paid"],
        output_schema={"type": "object"},
        evidence_required=True,
    )
    transom.flush(PATIENCE)

    expected = {
        "packetId": f"{unique}/a b?",
        "source": "lead",
        "target": "clerk",
        "objective": "Refund the order",
        "taskId": "t1",
        "parentPacketId": earlier.id,
        "idempotencyKey": unique,
        "contract": unique,
        "meta": {"shift": "late", "retryOf": earlier.id, "tags": ["eu"], "ackRequired": True},
        "rationale": "It broke",
        "scope": {"in": ["refunds"], "out": ["credit"]},
        "constraints": ["EUR only"],
        "stopConditions": ["Over 1000"],
        "payload": {"a": "é", "b": 1.0},
        "checksum": "sha256:" + hashlib.sha256('{"a":"é","b":1}'.encode()).hexdigest(),
        "inputs": [{"id": "order"}],
        "evidence": ["photo.png"],
        "consumes": [earlier.id],
        "reviews": [earlier.id],
        "references": [{"uri": "policy.md", "version": "7"}],
        "rederive": ["the total"],
        "ackTimeoutMs": 0,
        "tools": ["pay"],
        "delegableTools": ["look"],
        "owns": [f"order/{unique}"],
        "budget": {"tokens": 100, "toolCalls": 2},
        "timeoutMs": 600_000,
        "expectedOutput": "A refund id",
        "acceptanceCriteria": ["Paid"],
        "outputSchema": {"type": "object"},
        "evidenceRequired": True,
        "findings": [],
    }
    view = clerk.accept(packet.id).packet
    assert {name: view.get(name) for name in expected} == expected


def test_a_misspelt_field_is_an_error(lead):
    with pytest.raises(TypeError, match="idempotency_kye"):
        lead.hand_off("clerk", "Refund", idempotency_kye="r1")


def test_models_and_dataclasses_make_the_round_trip(lead, clerk):
    order = Order(orderNumber=88213, total=Decimal("900.10"), placed=date(2026, 3, 1))
    packet = lead.hand_off(clerk, "Refund", payload=order, output_schema=Receipt)

    with clerk.accept(packet) as work:
        assert work.payload == {"orderNumber": 88213, "total": "900.10", "placed": "2026-03-01"}
        assert work.payload_as(Order) == order
        assert work.complete(Receipt("r1", order.total)).verdict == "PASS"

    assert packet.wait(PATIENCE).output_as(Receipt) == Receipt("r1", Decimal("900.10"))


@pytest.mark.parametrize(
    ("sent", "received"),
    [
        ({"ratio": float("nan"), "tiny": 1e-7, "huge": 1e21}, {"ratio": None, "tiny": 1e-7, "huge": 1e21}),
        ({"id": 2**70}, {"id": 2**70}),
        ({1: ("a", "b")}, {"1": ["a", "b"]}),
        ({"snake_case": None, "😀": "\x00\u2028"}, {"snake_case": None, "😀": "\x00\u2028"}),
        (0, 0),
        ("", ""),
    ],
)
def test_awkward_payloads_arrive_with_no_false_mismatch(lead, clerk, sent, received):
    work = clerk.accept(lead.hand_off(clerk, "Refund", payload=sent, expected_output="An id"))

    assert (work.payload, work.findings) == (received, ())


def test_half_an_emoji_does_not_lose_a_message(transom, run, lead, person):
    lead.say("Cut short \ud83d")
    transom.flush(PATIENCE)

    assert person.messages(run.id)[0].startswith("Cut short ")


def test_a_payload_changed_after_the_handoff_is_sent_as_it_was(lead, clerk):
    payload = {"lines": [1]}
    packet = lead.hand_off(clerk, "Refund", payload=payload)
    payload["lines"].append(2)

    assert clerk.accept(packet).payload == {"lines": [1]}
    assert clerk.accept(packet.retry()).payload == {"lines": [1]}


def test_a_payload_that_is_not_data_stops_the_receiver_but_not_the_sender(lead, clerk):
    packet = lead.hand_off(clerk, "Refund", payload={"connection": object()})

    with pytest.raises(UnknownPacket, match="unknown type"):
        clerk.accept(packet)


def test_a_refused_packet_tells_its_receiver_why(lead, clerk, caplog):
    packet = lead.hand_off(clerk, "Refund", timeout_ms="soon")

    with pytest.raises(UnknownPacket, match="timeoutMs"):
        clerk.accept(packet)
    assert "timeoutMs" in caplog.text


def test_a_child_inherits_constraints_and_the_task(lead, clerk):
    packet = lead.hand_off(clerk, "Refund", task_id="t1", constraints=["EUR only", "No credit"])

    with clerk.accept(packet) as work:
        child = work.hand_off("bank", "Pay", constraints=["No credit", "Today"], expected_output="An id")
        view = Transom().accept(child).packet

    assert (view["source"], view["parentPacketId"], view["taskId"]) == ("clerk", packet.id, "t1")
    assert (view["constraints"], view["findings"]) == (["EUR only", "No credit", "Today"], [])


def test_a_retry_links_itself_and_mends_the_run(run, lead, clerk, person, unique):
    terms = {"idempotency_key": unique, "tags": ["eu"], "expected_output": "An id"}
    first = lead.hand_off(clerk, "Refund", payload={"try": 1}, **terms)
    clerk.accept(first).fail("The bank is down")

    second = first.retry(payload={"try": 2})
    with clerk.accept(second) as work:
        assert work.payload == {"try": 2}
        assert work.packet["meta"] == {"tags": ["eu"], "retryOf": first.id}
        assert work.complete("r1").findings == ()

    assert person.read("runs", run.id)["firstBreak"] is None


def test_a_completed_packet_is_repeated_only_after_it_is_compensated(lead, clerk, unique):
    packet = lead.hand_off(clerk, "Refund", idempotency_key=unique)
    clerk.accept(packet).complete("r1")
    with pytest.raises(Duplicate):
        clerk.accept(packet.retry())

    packet.compensate("Charged back")

    assert clerk.accept(packet.retry()).complete("r2").ok


def test_the_senders_own_verdict_counts(lead, clerk):
    packet = lead.hand_off(clerk, "Refund")
    clerk.accept(packet).complete("r1")
    assert packet.wait(PATIENCE).ok

    packet.verify("FAIL", "No such refund at the bank")

    outcome = packet.wait(PATIENCE)
    assert (outcome.verdict, outcome.ok) == ("FAIL", False)


def test_waiting_for_a_packet_that_nobody_takes_ends_at_its_deadline(lead):
    outcome = lead.hand_off("nobody", "Refund", ack_timeout_ms=50).wait(PATIENCE)

    assert (outcome.delivery, outcome.ok) == ("unacknowledged", False)


def test_tool_calls_are_recorded_and_checked(run, lead, clerk, person):
    with clerk.accept(lead.hand_off(clerk, "Refund", tools=["look"], expected_output="An id")) as work:
        with work.tool("look", "order 88213"):
            pass
        with pytest.raises(ZeroDivisionError), work.tool("pay"):
            raise ZeroDivisionError
        outcome = work.complete("r1")

    assert [event["details"]["toolStatus"] for event in person.events(run.id, "tool.returned")] == ["ok", "error"]
    assert (codes(person.read("packets", work.id)), outcome.ok) == ({"scope_violation"}, False)


def test_model_calls_are_recorded_and_priced(lead, clerk, person):
    messages = [{"role": "user", "content": "Refund it?"}]
    with clerk.accept(lead.hand_off(clerk, "Refund", expected_output="An id")) as work:
        with work.model_call("gpt-4o-mini", messages) as call:
            call.returned("Yes", input_tokens=100, output_tokens=20)
        with pytest.raises(TimeoutError), work.model_call("gpt-4o-mini"):
            raise TimeoutError("No reply")
        work.complete("r1")

    packet = person.read("packets", work.id)
    answered, failed = person.items(f"packets/{work.id}/calls")
    assert (answered["input"], answered["output"], answered["usage"]["cost"]) == (messages, "Yes", 0.000027)
    assert (failed["status"], failed["error"]) == ("error", "TimeoutError: No reply")
    assert (packet["usage"]["tokens"], packet["usage"]["unpricedCalls"]) == (120, 1)


def test_a_retry_can_mend_a_payload_that_was_not_data(lead, clerk):
    packet = lead.hand_off(clerk, "Refund", payload=object(), constraints="EUR only")

    work = clerk.accept(packet.retry(payload=7))

    assert (work.payload, work.constraints) == (7, ("EUR only",))
