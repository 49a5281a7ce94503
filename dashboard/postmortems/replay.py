"""What the replay's controls need. The pictures are the run page's own, as they stood after an event."""

from handoffs.actions.contracts import all_contracts
from handoffs.protocol import apply
from handoffs.protocol.json_values import Json
from handoffs.protocol.packet_state import PERSON
from handoffs.protocol.project_state import ProjectState
from handoffs.protocol.timestamps import MILLISECOND
from handoffs.queries.snapshots import Snapshot, events_in_order


def steps(snapshot: Snapshot) -> Json:
    """Every event's seq, the milliseconds since the one before it, and the seq of the first break."""
    seqs, gaps, reached = [], [], None
    for at, seq, *_ in snapshot.order.entries:
        seqs.append(seq)
        gaps.append(0 if reached is None else max(at - reached, 0) // MILLISECOND)
        reached = at
    return {"seqs": seqs, "gaps": gaps, "firstBreak": moment_of_break(snapshot)}


def moment_of_break(snapshot: Snapshot) -> int | None:
    """The seq of the event with which the first break's fault came about."""
    first = snapshot.lineage.first_break
    if first is None:
        return None
    packet = first.packet
    if first.finding.code == "verification_failed" and PERSON in packet.verdicts and packet.state.result_seq:
        # A person may judge it days later, but it went wrong when the result came back.
        return packet.state.result_seq
    project_state = ProjectState(all_contracts(snapshot.project_id))
    seqs = [each.seq for each in snapshot.order.entries if each.packet_id == packet.id or each.type == "run.finished"]
    for batch in events_in_order(snapshot.project_id, seqs):
        for event in batch:
            apply.replay(project_state, [event])
            then = project_state.packet(packet.id)
            if then and any(each.code == first.finding.code for each in then.state.findings):
                return event.seq
    # The fault lies between packets, so this one's own events do not show it.
    return (first.side == "task" and packet.state.result_seq) or (
        packet.terms.seq if packet.terms else packet.first_seq
    )
