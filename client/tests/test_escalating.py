"""Only a person's yes returns as a yes."""

from dataclasses import dataclass

import pytest

from harness import PATIENCE, eventually, meanwhile
from transom_client import (
    EscalationExpired,
    EscalationRejected,
    EscalationWithdrawn,
    NotApproved,
    PacketEnded,
    Refused,
    TimedOut,
    Transom,
)


@dataclass
class Refund:
    amount: int


@pytest.fixture
def packet(lead, clerk):
    return lead.hand_off(clerk, "Refund", expected_output="An id")


@pytest.fixture
def work(clerk, packet):
    return clerk.accept(packet, claim_id="job-7")


def test_an_approval_returns_the_proposal(run, work, person):
    asking = meanwhile(work.escalate, "Refund 900?", proposal={"amount": 900})

    question = person.answer(run.id, "approve", note="Fine")

    decision = asking.result(PATIENCE)
    assert (bool(decision), decision.edited, decision.by, decision.note) == (True, False, "admin", "Fine")
    assert (decision.proposal, decision.answer) == ({"amount": 900}, None)
    assert (question["packetId"], question["question"]) == (work.id, "Refund 900?")
    assert person.read("escalations", decision.escalation_id)["collected"]


def test_a_typed_proposal_can_be_edited_only_to_its_type(run, work, person):
    asking = meanwhile(work.escalate, "Refund?", proposal=Refund(900))
    [question] = person.asked(run.id)

    assert person.decide(question, "edit", proposal={"amount": "ninety"}).status_code == 422
    person.answer(run.id, "edit", proposal={"amount": 90})

    decision = asking.result(PATIENCE)
    assert (decision.edited, decision.proposal_as(Refund)) == (True, Refund(90))


def test_a_rejection_raises_and_fails_the_packet(run, packet, work, person):
    def pay():
        with work:
            work.escalate("Refund 900?", proposal={"amount": 900})

    asking = meanwhile(pay)
    person.answer(run.id, "reject", note="Too much")

    error = asking.exception(PATIENCE)
    assert (type(error), error.by, error.note) == (EscalationRejected, "admin", "Too much")
    assert packet.wait(PATIENCE).result["errorCode"] == "EscalationRejected"


def test_expiry_raises(work):
    with pytest.raises(EscalationExpired):
        work.escalate("Refund 900?", expires_in_ms=50)


def test_a_question_gets_an_answer(run, clerk, person):
    asking = meanwhile(clerk.escalate, "Which account?")

    person.answer(run.id, "respond", note="The EU one")

    decision = asking.result(PATIENCE)
    assert (decision.answer, bool(decision)) == ("The EU one", False)


def test_a_proposal_cannot_be_answered_unless_that_is_allowed(run, work, person):
    meanwhile(work.escalate, "Refund 900?", proposal={"amount": 900})
    [question] = person.asked(run.id)

    assert person.decide(question, "respond", note="No").status_code == 422


def test_an_answer_never_passes_for_an_approved_proposal(run, work, person):
    asking = meanwhile(work.escalate, "Refund 900?", proposal={"amount": 900}, allow=["approve", "respond"])

    person.answer(run.id, "respond", note="Send a voucher")

    with pytest.raises(NotApproved, match="Send a voucher"):
        asking.result(PATIENCE).proposal["amount"]


def test_code_that_reruns_collects_the_decision_made_meanwhile(run, packet, work, person):
    with pytest.raises(TimedOut):
        work.escalate("Refund?", proposal={"amount": 900, "currency": "EUR"}, timeout=0)
    meanwhile(work.escalate, "Refund?", proposal={"amount": 900, "currency": "EUR"})
    person.answer(run.id, "approve")

    again = Transom().accept(packet.id, claim_id="job-7")

    assert again.escalate("Refund?", proposal={"currency": "EUR", "amount": 900}, timeout=PATIENCE).approved
    assert len(person.events(run.id, "escalation.raised")) == 1


@pytest.mark.parametrize("change", [{"proposal": {"amount": 9000}}, {"key": "second instalment"}])
def test_an_approval_does_not_cover_another_question(run, work, person, change):
    asking = meanwhile(work.escalate, "Refund?", proposal={"amount": 900})
    person.answer(run.id, "approve")
    asking.result(PATIENCE)

    asking = meanwhile(work.escalate, "Refund?", **{"proposal": {"amount": 900}, **change})
    person.answer(run.id, "reject", note="No")

    assert isinstance(asking.exception(PATIENCE), EscalationRejected)


def test_work_that_ends_takes_its_question_out_of_the_inbox(run, work, person):
    asking = meanwhile(work.escalate, "Refund 900?")
    person.asked(run.id)

    work.fail("Shutting down")

    assert isinstance(asking.exception(PATIENCE), EscalationWithdrawn)
    assert person.inbox(run.id) == []


def test_an_approval_is_void_once_the_packet_is_cancelled(transom, run, packet, work, person):
    asking = meanwhile(work.escalate, "Refund 900?")
    [question] = person.asked(run.id)

    packet.cancel("The customer kept it")
    transom.flush(PATIENCE)
    person.decide(question, "approve")

    assert isinstance(asking.exception(PATIENCE), PacketEnded | EscalationWithdrawn)


def test_a_malformed_question_is_refused_at_once(work):
    with pytest.raises(Refused, match="allow"):
        work.escalate("Refund?", allow=["shrug"])


def test_waiting_outlasts_a_restart_of_the_server(server, transom, run, lead, clerk, work, person, unique):
    held = lead.hand_off(clerk, "Pay", payload=1, contract=person.contract(unique, requireApproval=True))
    asking, accepting = meanwhile(work.escalate, "Refund 900?", proposal=900), meanwhile(clerk.accept, held)
    person.asked(run.id, 2)

    server.kill()
    lead.say("Anyone there?")
    late = meanwhile(clerk.escalate, "Asked while it was away?")
    server.start()

    assert not (asking.done() or accepting.done() or late.done())
    for question in person.asked(run.id, 3):
        person.decide(question, "approve").raise_for_status()
    assert (asking.result(PATIENCE).proposal, accepting.result(PATIENCE).payload) == (900, 1)
    assert late.result(PATIENCE).approved
    assert eventually(lambda: person.messages(run.id)) == ["Anyone there?"]
