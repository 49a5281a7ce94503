"""What people and the clock do. Each is an event, admitted like any other."""

from handoffs.protocol.admission import admit
from handoffs.protocol.deadlines import SLOW, running_deadline
from handoffs.protocol.escalations import Escalation
from handoffs.protocol.events import TRANSOM, Sender, own_event
from handoffs.protocol.json_values import Json
from handoffs.protocol.packets import Packet
from handoffs.protocol.project_state import ProjectState


def expire(project_state: ProjectState, escalation: Escalation, now: int) -> None:
    if escalation.state == "open" and escalation.expires is not None and escalation.expires <= now:
        tell(project_state, "escalation.expired", escalation, TRANSOM, now, {})


def collect(project_state: ProjectState, escalation: Escalation, reader: Sender, now: int) -> None:
    if escalation.decision and not escalation.collected:
        tell(project_state, "escalation.collected", escalation, TRANSOM, now, {"by": reader.name})


def fire_deadline(project_state: ProjectState, packet: Packet, now: int) -> None:
    running = running_deadline(packet, project_state.state(packet))
    if running and running[1] <= now:
        admit(
            project_state, own_event("packet.overdue", packet.run_id, packet.id, {"deadline": running[0]}), TRANSOM, now
        )
    elif packet.terms and packet.state.slow_at is not None and packet.state.slow_at <= now:
        slow = own_event(SLOW, packet.run_id, packet.id, {})
        # It goes when an inferred packet is replaced, and is written again if that one is slow too.
        slow.basis = project_state.event(packet.terms.seq).basis
        admit(project_state, slow, TRANSOM, now)


def judge(project_state: ProjectState, packet: Packet, person: Sender, now: int, verdict: str, notes: str) -> None:
    details = {"verifierId": person.name, "verdict": verdict, "notes": notes}
    admit(project_state, own_event("verification.verdict", packet.run_id, packet.id, details), person, now)


def tell(
    project_state: ProjectState,
    kind: str,
    escalation: Escalation,
    sender: Sender,
    now: int,
    details: Json,
    at: int | None = None,
) -> None:
    """`at` is when it happened, if that was not `now`."""
    event = own_event(kind, escalation.run_id, escalation.packet_id, {"escalationId": escalation.id, **details})
    event.stated_at = at
    admit(project_state, event, sender, now)
