"""Idempotency keys and owned resources."""

import pytest

from tests.support.agents import Agents


def test_a_key_is_free_after_a_failure_and_kept_after_a_payment(agents):
    agents.work(agents.hand_off(idempotencyKey="pay-1"), "failed")
    paid = agents.hand_off(idempotencyKey="pay-1", outputSchema=False)
    agents.work(paid)
    elsewhere = Agents(agents.api)

    again = elsewhere.hand_off(idempotencyKey="pay-1")

    assert (agents.packet(paid)["duplicateOf"], agents.packet(again)["duplicateOf"]) == (None, paid)


def test_compensation_frees_a_key(agents):
    paid = agents.hand_off(idempotencyKey="pay-1")
    agents.work(paid)

    agents.send("packet.compensated", paid, note="Charge reversed")

    assert agents.findings(agents.hand_off(idempotencyKey="pay-1")) == set()


@pytest.mark.parametrize(
    ("claim", "code"), [({"idempotencyKey": "pay-1"}, "duplicate_work"), ({"owns": ["order/1"]}, "split_ownership")]
)
@pytest.mark.parametrize("sign", ["packet.acknowledged", "tool.invoked"])
def test_a_lost_packet_and_its_retry_never_both_get_an_owner(agents, clock, claim, code, sign):
    lost = agents.hand_off(**claim)
    clock.advance(61)
    retry = agents.hand_off(**claim, meta={"retryOf": lost})

    agents.send(sign, lost)
    agents.acknowledge(retry)

    assert (agents.packet(lost)["owner"], agents.findings(lost)) == (None, {"unacknowledged", code})
    assert (agents.packet(retry)["owner"], agents.findings(retry)) == ("coder", set())


@pytest.mark.parametrize("run_finished", [False, True])
def test_a_late_acknowledgement_takes_back_a_key_that_nobody_took(agents, clock, run_finished):
    late = agents.hand_off(idempotencyKey="pay-1")
    agents.send("run.finished") if run_finished else clock.advance(61)

    agents.acknowledge(late)

    assert agents.packet(agents.hand_off(idempotencyKey="pay-1"))["duplicateOf"] == late


def test_a_resource_is_shared_only_with_descendants_and_only_while_live(agents):
    owner = agents.hand_off(owns=["ticket/1"])
    child = agents.hand_off(parentPacketId=owner, owns=["ticket/1"])
    rival = agents.hand_off(owns=["ticket/1"])
    agents.send("run.finished")

    later = agents.hand_off(owns=["ticket/1"])

    assert ["split_ownership" in agents.findings(each) for each in (child, rival, later)] == [False, True, False]


def test_the_first_acknowledgement_to_arrive_owns_whatever_its_timestamp(agents):
    packet = agents.hand_off()
    agents.acknowledge(packet, claimId="host-1")
    agents.seconds -= 60

    agents.acknowledge(packet, claimId="host-2")

    assert (agents.packet(packet)["ownerClaimId"], agents.findings(packet)) == ("host-1", {"split_ownership"})


@pytest.mark.parametrize(("status", "found"), [("failed", {"failed", "duplicate_work"}), ("cancelled", set())])
def test_a_packet_that_its_source_gave_up_on_gets_no_owner_beside_its_retry(agents, status, found):
    first = agents.hand_off(idempotencyKey="pay-1")
    agents.end(first, status, "planner", terminalReason="TIMEOUT")
    agents.acknowledge(agents.hand_off(idempotencyKey="pay-1", meta={"retryOf": first}))
    agents.seconds -= 60

    agents.acknowledge(first)

    assert (agents.packet(first)["owner"], agents.findings(first)) == (None, found)


def test_a_late_receiver_is_blamed_and_not_the_source_that_retried(agents, clock):
    lost = agents.hand_off(idempotencyKey="pay-1")
    clock.advance(61)
    agents.hand_off(idempotencyKey="pay-1", meta={"retryOf": lost})

    agents.acknowledge(lost)

    assert [agents.first_break()[name] for name in ("packetId", "side", "agent")] == [lost, "handoff", "coder"]
