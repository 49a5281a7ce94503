"""One fault is planted in a random pipeline. Exactly that packet and exactly its downstream must be found."""

import random

import pytest

from handoffs.protocol.json_values import checksum
from tests.support.agents import Agents
from tests.support.project_state import codes, lineage_of

SCHEMA = {"type": "object", "required": ["total"], "properties": {"total": {"type": "number"}}}
FAULTS = {
    "failed": "task",
    "blocked": "task",
    "verification_failed": "task",
    "scope_violation": "task",
    "stalled": "task",
    "illegal_transition": "task",
    "rejected": "handoff",
    "unacknowledged": "handoff",
    "checksum_mismatch": "handoff",
    "split_ownership": "handoff",
}


def play(agents, packet, fault):
    if fault == "rejected":
        agents.send("packet.rejected", packet, reason="Which ledger?")
    elif fault != "unacknowledged":
        agents.acknowledge(packet, checksum=checksum(0 if fault == "checksum_mismatch" else {"n": 1}))
        if fault == "split_ownership":
            agents.acknowledge(packet, "stranger")
        agents.send("tool.invoked", packet, toolName="delete" if fault == "scope_violation" else "read")
        if fault != "stalled":
            status = fault if fault in ("failed", "blocked") else "completed"
            agents.end(packet, status, output={"total": "many" if fault == "verification_failed" else 3})
        if fault == "illegal_transition":
            agents.send("packet.status_changed", packet, toStatus="running")


def pipeline(dice, fault):
    """Stages that consume earlier stages, some with workers of their own. Returns the events and what must be found."""
    agents, stages, stands_on, routes = Agents(), [], {}, {}
    terms = {"payload": {"n": 1}, "outputSchema": SCHEMA, "tools": ["read"]}

    def hand_off(source, target, **links):
        packet = agents.hand_off(source, target, **terms, **links)
        routes[packet], stands_on[packet] = (source, target), list(links.get("consumes", []))
        return packet

    for stage in range(dice.randint(2, 10)):
        used = dice.sample(stages, min(len(stages), dice.randint(0, 2)))
        stages.append(hand_off(f"agent-{stage}", f"agent-{stage + 1}", consumes=used))
        for worker in range(dice.choice([0, 0, 2, 3])):
            stands_on[stages[-1]].append(hand_off(f"agent-{stage + 1}", f"worker-{worker}", parentPacketId=stages[-1]))
    culprit = dice.choice(list(routes))
    for packet in routes:
        play(agents, packet, fault if packet == culprit else None)
    agents.send("run.finished")

    downstream = {culprit}
    while more := {packet for packet, under in stands_on.items() if downstream.intersection(under)} - downstream:
        downstream |= more
    dice.shuffle(agents.events)
    return agents.events, culprit, routes[culprit], downstream - {culprit}


@pytest.mark.parametrize("fault", FAULTS)
def test_the_fault_and_its_downstream_are_found(fault):
    for seed in range(15):
        events, culprit, (source, target), downstream = pipeline(random.Random(f"{fault}-{seed}"), fault)

        lineage = lineage_of(events)

        assert codes(lineage) == {culprit: {fault}, **{packet: {"tainted"} for packet in downstream}}
        found = lineage.first_break
        assert (found.packet.id, found.side, set(found.tainted)) == (culprit, FAULTS[fault], downstream)
        if fault != "split_ownership":
            assert found.agent == (source if fault in ("rejected", "checksum_mismatch") else target)


def test_a_healthy_pipeline_has_no_finding():
    for seed in range(50):
        lineage = lineage_of(pipeline(random.Random(seed), None)[0])

        assert (codes(lineage), lineage.first_break) == ({}, None)


@pytest.mark.parametrize("link", ["consumes", "parentPacketId"])
def test_a_chain_of_five_thousand_needs_no_recursion(link):
    agents, chain = Agents(), []
    for _ in range(5_000):
        chain.append(agents.hand_off(**{link: chain[-1:] if link == "consumes" else (chain or [None])[-1]}))
    culprit = chain[0] if link == "consumes" else chain[-1]
    for packet in chain:
        agents.end(packet, "failed" if packet == culprit else "completed")

    found = lineage_of(agents.events).first_break

    assert (found.packet.id, len(found.tainted)) == (culprit, 4_999)


def test_bad_work_counts_from_when_it_ended_and_a_bad_handoff_from_when_it_was_sent():
    agents = Agents()
    long, short = agents.hand_off(), agents.hand_off()
    agents.work(short, "failed")
    declined = agents.hand_off()
    agents.work(long, "failed")
    assert lineage_of(agents.events).first_break.packet.id == short

    agents.events = [each for each in agents.events if each["packetId"] != short]
    agents.send("packet.rejected", declined, reason="No order number")
    assert lineage_of(agents.events).first_break.packet.id == declined
