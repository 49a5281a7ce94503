import random

import pytest

from handoffs.queries import snapshots
from handoffs.queries.replay_order import Entry, in_true_order
from tests.postmortems.stories import refund
from tests.support.agents import Agents
from tests.support.project_state import take_in
from tests.support.server import ROOT

CAPTURES = ROOT / "tests/data/captures"


def test_a_moment_looks_the_same_however_it_is_reached(agents, api, project):
    _, _, writer = refund(agents)
    api("approver").decide(agents.escalate(writer), "approve")
    agents.say("planner", "That is all")
    seqs = [each["seq"] for each in agents.api.items(f"runs/{agents.run}/events")]

    def visit(order):
        snapshots._cache.clear()
        seen = {seq: snapshots.snapshot(project, agents.run, seq) for seq in order}
        return {seq: (each.run, each.packets, each.presences, each.escalations) for seq, each in seen.items()}

    backwards = visit(reversed(seqs))

    assert visit(seqs) == backwards == visit(random.Random(1).sample(seqs, len(seqs)))
    assert backwards[seqs[2]] != backwards[seqs[3]]


def frames(project, run_id):
    return [snapshots.snapshot(project, run_id, seq) for seq in snapshots.snapshot(project, run_id).order.seqs]


@pytest.mark.parametrize("backwards", [False, True])
def test_a_trace_is_replayed_in_the_order_in_which_it_happened(api, project, backwards):
    agent = api()
    for file in sorted((CAPTURES / "pydantic-ai").glob("*.pb"), reverse=backwards):
        agent.post("/v1/traces", file.read_bytes(), {"Content-Type": "application/x-protobuf"})
    whole = snapshots.snapshot(project, agent.items("runs")[0]["runId"])

    played = frames(project, whole.run.id)

    times = [each.at for each in whole.order.entries]
    assert times == sorted(times)
    assert whole.order.seqs != sorted(whole.order.seqs)
    assert [each.run.events for each in played] == list(range(1, whole.run.events + 1))
    assert all(packet.terms for each in played for packet in each.packets.values())
    assert [each.run.finished for each in played] == [False] * (len(played) - 1) + [True]


def test_causes_outrank_clocks_and_sent_events_keep_the_order_of_the_log():
    agents = Agents()
    parent = agents.hand_off("user", "lead")
    child = agents.hand_off("lead", "worker", parentPacketId=parent)
    project_state = take_in(agents.events)
    log = [
        Entry(5, 1, "packet.terminal", child, True),
        Entry(5, 2, "packet.acknowledged", child, True),
        Entry(90, 3, "message.posted", None, False),
        Entry(1, 4, "verification.verdict", child, False),
        Entry(8, 5, "packet.created", child, True),
        Entry(10, 6, "packet.created", parent, True),
        Entry(20, 7, "packet.terminal", parent, True),
    ]

    ordered = in_true_order(log, project_state.run(agents.run), project_state.packets)

    assert [each.seq for each in ordered] == [6, 5, 2, 1, 7, 3, 4]


def test_sent_events_are_replayed_as_they_arrived_whatever_their_times(agents, project):
    packet = agents.hand_off()
    early, late = agents.event("packet.acknowledged", packet), agents.event("message.posted", packet, text="Hello")
    agents.api.post("events", [late, early])

    assert [(each.run.messages, each.packets[packet].state.delivery) for each in frames(project, agents.run)] == [
        (0, "awaiting"),
        (1, "awaiting"),
        (1, "acknowledged"),
    ]
