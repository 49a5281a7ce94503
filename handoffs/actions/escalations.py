"""Reading escalations, and what people do: deciding them and judging packets."""

from collections.abc import Collection
from typing import Any

from django.db.models import QuerySet

from handoffs import clock
from handoffs.models import EscalationRow
from handoffs.protocol import server_events
from handoffs.protocol.escalations import Escalation
from handoffs.protocol.events import Sender, check_limits
from handoffs.protocol.json_values import Json
from handoffs.protocol.refusals import Limits
from handoffs.store import log
from handoffs.store.project_state import StoredProjectState
from handoffs.store.writer import write


def raised(project_id: int) -> QuerySet[EscalationRow]:
    return EscalationRow.objects.filter(project_id=project_id, raised_seq__isnull=False)


def count_open(project_id: int) -> int:
    return raised(project_id).filter(status="open").count()


def find_escalation(project_id: int, escalation_id: str) -> Escalation | None:
    row = raised(project_id).filter(escalation_id=escalation_id).first()
    return row.escalation if row else None


def views(project_id: int, escalations: Collection[Escalation]) -> list[Json]:
    seqs = {seq for each in escalations for seq in (each.raised_seq, each.settled_seq) if seq}
    events = {event.seq: event for event in log.find(project_id, "seq", seqs)}
    return [each.view(events[each.raised_seq or 0], events.get(each.settled_seq or 0)) for each in escalations]


def decide(
    project_id: int, escalation_id: str, person: Sender, decision: str, note: str | None, proposal: Any, limits: Limits
) -> tuple[bool, Json]:
    """Whether this decision won, and the escalation's view. Raises Refused for one that lacks what it needs."""
    check_limits({"details": {"note": note, "proposal": proposal}}, limits)

    def work(project_state: StoredProjectState) -> tuple[bool, Json]:
        escalation = project_state.escalation(escalation_id)
        if escalation is None or escalation.raised_seq is None:
            raise LookupError(escalation_id)
        won = server_events.decide(project_state, escalation, person, clock.now(), decision, note, proposal)
        settled = project_state.event(escalation.settled_seq) if escalation.settled_seq else None
        return won, escalation.view(project_state.event(escalation.raised_seq), settled)

    return write(project_id, work)


def collect(project_id: int, escalations: Collection[Escalation], reader: Sender) -> None:
    """Record that an agent has now seen these decisions."""
    fresh = [each for each in escalations if each.decision and not each.collected]

    def work(project_state: StoredProjectState) -> None:
        for escalation in filter(None, (project_state.escalation(each.id) for each in fresh)):
            server_events.collect(project_state, escalation, reader, clock.now())

    if fresh:
        write(project_id, work)
    for escalation in fresh:
        escalation.collected = True


def judge(project_id: int, packet_id: str, person: Sender, verdict: str, notes: str) -> None:
    def work(project_state: StoredProjectState) -> None:
        if packet := project_state.packet(packet_id):
            server_events.judge(project_state, packet, person, clock.now(), verdict, notes)

    write(project_id, work)
