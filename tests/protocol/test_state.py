"""Delivery, status and verdict are three facts."""

import pytest

from tests.support.agents import Agents
from tests.support.project_state import take_in


def facts(agents, packet, *names):
    view = agents.packet(packet)
    return tuple(view[name] for name in names or ("delivery", "status"))


def test_a_good_handoff_can_end_in_failed_work(agents):
    packet = agents.hand_off()
    assert facts(agents, packet) == ("awaiting", "pending")

    agents.work(packet, "failed", errorCode="E7", errorMessage="The tests fail")

    assert facts(agents, packet, "delivery", "status", "owner") == ("acknowledged", "failed", "coder")
    assert agents.packet(packet)["findings"][0]["message"] == "coder failed: E7: The tests fail."


def test_any_work_acknowledges_but_an_ending_from_the_source_does_not(agents):
    worked, recalled, abandoned = agents.hand_off(), agents.hand_off(), agents.hand_off()

    agents.send("tool.invoked", worked, toolName="read")
    agents.end(recalled, "cancelled", "planner")
    agents.end(abandoned, "failed", "planner")

    assert [facts(agents, each) for each in (worked, recalled, abandoned)] == [
        ("acknowledged", "running"),
        ("withdrawn", "cancelled"),
        ("awaiting", "failed"),
    ]


def test_a_rejection_says_what_is_needed_and_later_work_is_illegal(agents):
    packet = agents.hand_off()
    agents.send("packet.rejected", packet, reason="Which branch?", needs=["branch"])
    agents.acknowledge(packet)
    assert [each["message"] for each in agents.packet(packet)["findings"]] == [
        "coder declined it: Which branch? (needs: branch)."
    ]

    agents.end(packet)

    assert facts(agents, packet, "delivery", "terminalReason", "owner") == ("rejected", "RECEIVER_REJECTED", None)
    assert agents.findings(packet) == {"rejected", "illegal_transition"}


def test_a_senders_gate_cannot_deny_once_work_has_begun(agents):
    packet = agents.hand_off()
    agents.send("tool.invoked", packet, toolName="read")

    agents.send("gate.deny", packet, "gate", gateReason="Too late")

    assert (facts(agents, packet), agents.findings(packet)) == (("acknowledged", "running"), {"illegal_transition"})


@pytest.mark.parametrize(
    ("before", "after", "status", "found"),
    [
        ("pending", "completed", "pending", {"illegal_transition"}),
        ("waiting_on_tool", "completed", "pending", {"illegal_transition"}),
        (None, "completed", "completed", set()),
        ("running", "running", "running", set()),
        ("waiting_on_tool", "cancelled", "cancelled", set()),
    ],
)
def test_only_a_stated_change_can_be_outside_the_table(agents, before, after, status, found):
    packet = agents.hand_off()

    agents.send("packet.status_changed", packet, fromStatus=before, toStatus=after)

    assert (agents.packet(packet)["status"], agents.findings(packet)) == (status, found)


def test_work_that_crosses_a_cancellation_is_no_finding(agents):
    packet = agents.hand_off()
    agents.acknowledge(packet)
    agents.end(packet, "cancelled", "planner")

    agents.end(packet)
    agents.send("packet.status_changed", packet, "router", toStatus="running")

    assert (facts(agents, packet), agents.findings(packet)) == (("acknowledged", "cancelled"), set())


@pytest.mark.parametrize("timeout_first", [True, False])
def test_a_timeout_outranks_completion(agents, timeout_first):
    packet = agents.hand_off()
    endings = [("completed", "coder", None), ("failed", "planner", "timeout")]

    for status, actor, reason in endings[::-1] if timeout_first else endings:
        agents.end(packet, status, actor, terminalReason=reason)

    assert (facts(agents, packet, "status", "terminalReason"), agents.findings(packet)) == (
        ("failed", "TIMEOUT"),
        {"failed"},
    )


@pytest.mark.parametrize("behind", [0, 600])
def test_a_new_target_starts_ownership_afresh(agents, behind):
    packet = agents.hand_off()
    agents.acknowledge(packet)
    agents.send("packet.assigned", packet, "router", target="tester")
    assert facts(agents, packet, "target", "delivery", "owner") == ("tester", "awaiting", None)

    agents.seconds -= behind
    agents.acknowledge(packet, "tester")

    assert (agents.packet(packet)["owner"], agents.findings(packet)) == ("tester", set())


def test_the_latest_verdict_of_each_verifier_counts_and_the_worst_wins(agents, api):
    packet = agents.hand_off()
    agents.work(packet)
    for verifier, verdict in [("style", "FAIL"), ("facts", "warn"), ("style", "PASS")]:
        agents.send("verification.verdict", packet, verifierId=verifier, verdict=verdict)
    assert agents.packet(packet)["verdict"] == "WARN"

    Agents(api(), agents.run).send("verification.verdict", packet, verifierId="style", verdict="VIOLATION")
    agents.send("verification.verdict", packet, verifierId="style", verdict="PASS")
    assert facts(agents, packet, "status", "terminalReason") == ("blocked", "SCOPE_VIOLATION")

    api("approver").post(f"packets/{packet}/verdict", {"verdict": "PASS", "notes": "It was allowed to"})
    assert (facts(agents, packet, "status", "verdict"), agents.findings(packet)) == (("completed", "PASS"), set())


def test_a_finished_run_closes_its_loose_ends_until_a_later_packet(agents):
    ignored, unfinished, asking = agents.hand_off(), agents.hand_off(), agents.hand_off()
    agents.acknowledge(unfinished)
    agents.acknowledge(asking)
    agents.escalate(asking)
    agents.send("run.finished")
    assert agents.api.read(f"runs/{agents.run}")["finished"]

    later = agents.hand_off()

    assert [agents.findings(each) for each in (ignored, unfinished, asking, later)] == [
        {"unacknowledged"},
        {"stalled"},
        set(),
        set(),
    ]
    assert not agents.api.read(f"runs/{agents.run}")["finished"]


def test_what_is_kept_of_a_packet_does_not_grow_with_its_tool_calls():
    agents = Agents()
    packet = agents.hand_off()
    for _ in range(300):
        agents.send("packet.status_changed", packet, toStatus="waiting_on_tool")
        agents.send("tool.invoked", packet, toolName="read")
        agents.send("packet.status_changed", packet, toStatus="running")

    kept = take_in(agents.events[::-1]).packets[packet]

    assert (kept.tool_calls, kept.state.status) == (300, "running")
    assert len(kept.steps) <= 9


def test_a_former_target_neither_takes_nor_declines_for_the_new_one(agents):
    packet = agents.hand_off()
    agents.send("packet.assigned", packet, "router", target="tester")

    agents.send("tool.invoked", packet, "coder", toolName="read")
    agents.send("packet.rejected", packet, "coder", reason="Not mine")

    assert facts(agents, packet, "delivery", "owner") == ("awaiting", None)


def test_a_packet_names_its_latest_escalation_whichever_arrived_last(agents):
    packet = agents.hand_off()
    latest = agents.escalate(packet)
    agents.seconds -= 60

    agents.escalate(packet)

    assert agents.packet(packet)["escalationId"] == latest


def test_a_question_withdrawn_twice_stops_waiting_at_the_earlier_time(agents):
    packet = agents.hand_off()
    escalation = agents.escalate(packet)
    kinds = ["escalation.withdrawn", "run.finished", "escalation.withdrawn"]
    events = [agents.event(kind, escalationId=escalation) for kind in kinds]

    agents.api.post("events", events[::-1])

    assert agents.findings(packet) == {"unacknowledged"}


def test_a_packet_that_came_back_keeps_its_owner_when_the_assignment_is_repeated(agents):
    packet = agents.hand_off()
    for target in ("coder", "tester", "coder"):
        agents.send("packet.assigned", packet, "router", target=target)
    agents.acknowledge(packet)

    agents.send("packet.assigned", packet, "router", target="coder")

    assert facts(agents, packet, "delivery", "owner") == ("acknowledged", "coder")
