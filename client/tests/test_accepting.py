"""Work starts only for the packet's one owner, and how it ends is never lost."""

import pickle
import threading

import pytest

from harness import PATIENCE, codes, despite_load, meanwhile
from transom_client import (
    ChecksumMismatch,
    Duplicate,
    NotAccepted,
    OwnedByAnother,
    PacketEnded,
    PacketRejected,
    Refused,
    TimedOut,
    Transom,
    UnknownPacket,
)

SMALL = {"type": "object", "properties": {"amount": {"type": "integer", "maximum": 500}}}


def test_a_worker_needs_only_the_id(run, lead, person):
    packet = lead.hand_off("clerk", "Refund", payload={"order": 1}, constraints="EUR only", expected_output="An id")

    with Transom().accept(packet.id, room="payments") as work:
        assert (work.name, work.run_id, work.objective) == ("clerk", run.id, "Refund")
        assert (work.payload, work.constraints) == ({"order": 1}, ("EUR only",))
        work.say("On it.")

    assert packet.wait(PATIENCE).ok
    view = person.read("packets", packet.id)
    assert (view["owner"], view["targetRoom"], view["findings"]) == ("clerk", "payments", [])
    assert person.messages(run.id) == ["On it."]


def test_an_id_may_arrive_before_its_packet(transom, relay, unique):
    relay.cut()
    Transom(relay.url).run().agent("lead").hand_off("clerk", "Refund", packet_id=unique, payload=7)
    with pytest.raises(TimedOut):
        transom.accept(unique, timeout=0.2)
    accepting = meanwhile(transom.accept, unique)

    relay.mend()

    assert accepting.result(PATIENCE).payload == 7


def test_a_packet_that_never_comes_is_unknown():
    with pytest.raises(UnknownPacket, match="no packet nothing"):
        despite_load(Transom(server_timeout=1).accept, "nothing")


def test_one_of_many_workers_of_one_name_starts(transom, lead):
    packet = lead.hand_off("clerk", "Refund")
    start = threading.Barrier(8)

    def race():
        start.wait()
        return transom.accept(packet.id)

    errors = [attempt.exception(PATIENCE) for attempt in [meanwhile(race) for _ in range(8)]]

    assert errors.count(None) == 1
    assert {(type(error), error.owner) for error in errors if error} == {(OwnedByAnother, "clerk")}


def test_a_latecomer_is_turned_away_without_marking_the_packet(run, lead, clerk):
    packet = lead.hand_off(clerk, "Refund", expected_output="An id")
    with clerk.accept(packet) as work:
        with pytest.raises(OwnedByAnother, match="owned by clerk"):
            run.agent("intern").accept(packet)
        assert work.complete("r1").findings == ()


def test_a_worker_that_crashed_takes_up_its_own_claim(lead, clerk):
    packet = lead.hand_off(clerk, "Refund", expected_output="An id")
    clerk.accept(packet, claim_id="job-7")

    with pytest.raises(OwnedByAnother):
        clerk.accept(packet, claim_id="job-8")
    assert clerk.accept(packet, claim_id="job-7").complete("r1").findings == ()


def test_a_duplicate_carries_the_earlier_result(transom, lead, clerk, person, unique):
    first = lead.hand_off(clerk, "Refund", idempotency_key=unique)
    clerk.accept(first).complete({"refund": "r1"})
    second = transom.run().agent("lead").hand_off("clerk", "Refund", idempotency_key=unique)

    with pytest.raises(Duplicate) as caught:
        transom.accept(second)

    error = pickle.loads(pickle.dumps(caught.value))
    assert (error.packet_id, error.earlier.packet_id, error.earlier.output) == (second.id, first.id, {"refund": "r1"})
    assert second.wait(PATIENCE).delivery == "rejected"
    assert person.read("packets", second.id)["owner"] is None


def test_a_duplicate_that_the_gate_denied_still_carries_the_earlier_packet(lead, clerk, person, unique):
    terms = {"idempotency_key": unique, "contract": person.contract(unique, onViolation="reject")}
    clerk.accept(lead.hand_off(clerk, "Refund", **terms))

    with pytest.raises(Duplicate) as caught:
        clerk.accept(lead.hand_off(clerk, "Refund", **terms))

    assert (caught.value.earlier.status, caught.value.earlier.ok) == ("running", False)


def test_a_packet_that_a_queue_delivers_again_is_a_duplicate_of_itself(lead, clerk):
    packet = lead.hand_off(clerk, "Refund")
    clerk.accept(packet, claim_id="job-7").complete("r1")

    with pytest.raises(Duplicate) as caught:
        clerk.accept(packet, claim_id="job-7")

    assert caught.value.earlier.output == "r1"


def test_a_lost_packet_and_its_retry_never_both_start(lead, clerk, unique):
    lost = lead.hand_off(clerk, "Refund", idempotency_key=unique, ack_timeout_ms=50)
    assert lost.wait(PATIENCE).delivery == "unacknowledged"
    clerk.accept(lost.retry(ack_timeout_ms=0)).complete("r1")

    with pytest.raises(Duplicate) as caught:
        clerk.accept(lost)

    assert caught.value.earlier.output == "r1"


def test_a_lost_packet_does_not_start_on_a_resource_that_another_has_taken(lead, clerk, unique):
    lost = lead.hand_off(clerk, "Refund", owns=unique, ack_timeout_ms=50)
    lost.wait(PATIENCE)
    clerk.accept(lost.retry(ack_timeout_ms=0))

    with pytest.raises(OwnedByAnother):
        clerk.accept(lost)


def test_a_payload_that_does_not_match_its_checksum_is_declined(lead, clerk, person):
    packet = lead.hand_off(clerk, "Refund", payload={"amount": 9000}, checksum="sha256:" + "0" * 64)

    with pytest.raises(ChecksumMismatch):
        clerk.accept(packet)

    assert packet.wait(PATIENCE).delivery == "rejected"


def test_a_packet_that_the_gate_denied_says_why(lead, clerk, person, unique):
    contract = person.contract(unique, payloadSchema=SMALL, onViolation="reject")

    with pytest.raises(PacketRejected, match="amount"):
        clerk.accept(lead.hand_off(clerk, "Refund", payload={"amount": 900}, contract=contract))


def test_a_breach_that_only_warns_is_shown_to_the_worker(lead, clerk, person, unique):
    contract = person.contract(unique, payloadSchema=SMALL)

    work = clerk.accept(lead.hand_off(clerk, "Refund", payload={"amount": 900}, contract=contract))

    assert "contract_breach" in [finding.code for finding in work.findings]


def test_a_held_packet_starts_on_the_payload_as_approved(run, lead, clerk, person, unique):
    contract = person.contract(unique, payloadSchema=SMALL, onViolation="escalate")
    packet = lead.hand_off(clerk, "Refund", payload={"amount": 900}, contract=contract)
    with pytest.raises(TimedOut):
        clerk.accept(packet, timeout=0.3)
    accepting = meanwhile(clerk.accept, packet)

    person.answer(run.id, "edit", proposal={"amount": 90})

    work = accepting.result(PATIENCE)
    assert work.payload == {"amount": 90}
    assert work.complete("r1").ok
    assert person.read("runs", run.id)["firstBreak"] is None


def test_a_held_packet_that_a_person_rejects_never_starts(run, lead, clerk, person, unique):
    packet = lead.hand_off(clerk, "Refund", contract=person.contract(unique, requireApproval=True))
    accepting = meanwhile(clerk.accept, packet)

    person.answer(run.id, "reject", note="Not today")

    with pytest.raises(PacketRejected, match="Not today"):
        accepting.result(PATIENCE)


def test_a_person_may_release_a_duplicate(run, lead, clerk, person, unique):
    terms = {"idempotency_key": unique, "contract": person.contract(unique, onViolation="escalate")}
    clerk.accept(lead.hand_off(clerk, "Refund", **terms)).complete("r1")
    accepting = meanwhile(clerk.accept, lead.hand_off(clerk, "Refund again", **terms))

    person.answer(run.id, "approve")

    assert accepting.result(PATIENCE).objective == "Refund again"


def test_a_cancelled_packet_never_starts(lead, clerk):
    packet = lead.hand_off(clerk, "Refund")
    packet.cancel("The customer kept it")

    with pytest.raises(PacketEnded, match="cancelled"):
        clerk.accept(packet)


def test_a_reassigned_packet_goes_to_its_new_target(transom, lead, clerk):
    packet = lead.hand_off(clerk, "Refund")
    packet.assign("treasurer")

    assert transom.accept(packet).name == "treasurer"


def test_a_stale_reference_is_flagged(lead, clerk):
    packet = lead.hand_off(clerk, "Refund", references={"policy.md": "7"}, expected_output="An id")

    work = clerk.accept(packet, references={"policy.md": "8"})

    assert [finding.code for finding in work.findings] == ["stale_reference"]


def test_a_token_bound_to_another_agent_is_refused(transom, server, lead):
    packet = lead.hand_off("clerk", "Refund")
    transom.flush(PATIENCE)

    with pytest.raises(Refused) as caught:
        Transom(token=server.token("agent", "--agent", "intern")).accept(packet)

    assert caught.value.code == "wrong_agent"


def test_an_exception_fails_the_packet_and_is_raised_again(lead, clerk):
    packet = lead.hand_off(clerk, "Refund")

    with pytest.raises(KeyError), clerk.accept(packet):
        raise KeyError("iban")

    outcome = packet.wait(PATIENCE)
    assert (outcome.status, outcome.result["errorCode"], outcome.result["errorMessage"]) == (
        "failed",
        "KeyError",
        "'iban'",
    )
    with pytest.raises(NotAccepted, match="failed"):
        clerk.accept(packet)


def test_an_exception_after_completing_leaves_the_work_done(lead, clerk, person):
    packet = lead.hand_off(clerk, "Refund", expected_output="An id")

    with pytest.raises(KeyError), clerk.accept(packet) as work:
        work.complete("r1")
        raise KeyError

    assert packet.wait(PATIENCE).ok
    assert codes(person.read("packets", packet.id)) == set()


def test_bad_output_does_not_advance(lead, clerk):
    with clerk.accept(lead.hand_off(clerk, "Refund", output_schema=SMALL)) as work:
        outcome = work.complete({"amount": 900})

    assert (outcome.status, outcome.verdict, bool(outcome)) == ("completed", "FAIL", False)
    assert any("amount" in finding.message for finding in outcome.findings)


@pytest.mark.parametrize(
    "result", [{"output": "x" * (9 << 20)}, {"confidence": "high"}], ids=["too large", "malformed"]
)
def test_a_result_that_is_refused_still_holds_the_key(lead, clerk, unique, result):
    packet = lead.hand_off(clerk, "Refund", idempotency_key=unique)

    with clerk.accept(packet) as work:
        outcome = work.complete(**result)

    assert (outcome.status, outcome.result["errorCode"], outcome.ok) == ("completed", "RESULT_NOT_RECORDED", False)
    with pytest.raises(Duplicate):
        clerk.accept(packet.retry())


def test_a_slip_in_reporting_does_not_undo_the_work(lead, clerk):
    packet = lead.hand_off(clerk, "Refund")

    with pytest.raises(TypeError, match="sumary"), clerk.accept(packet) as work:
        work.complete({"receipt": threading.Lock}, sumary="Paid")

    outcome = packet.wait(PATIENCE)
    assert outcome.status == "completed"
    assert "lock" in outcome.output["receipt"]


def test_a_worker_may_reject_or_block(lead, clerk):
    vague, stuck = lead.hand_off(clerk, "Refund"), lead.hand_off(clerk, "Refund 88213")

    with clerk.accept(vague) as work:
        work.reject("Which order?", needs="The order number")
    with clerk.accept(stuck) as work:
        work.block("The account is frozen", needs="An open account")
        with pytest.raises(RuntimeError, match="already ended"):
            work.complete("r1")

    assert vague.wait(PATIENCE).delivery == "rejected"
    blocked = stuck.wait(PATIENCE)
    assert (blocked.status, blocked.result["needs"]) == ("blocked", ["An open account"])
