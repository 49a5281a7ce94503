import random

from handoffs.queries import snapshots
from tests.postmortems.stories import refund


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
