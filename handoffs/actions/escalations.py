"""Reading escalations, collecting their decisions, and judging packets."""

from collections.abc import Collection

from django.db.models import QuerySet

from handoffs import clock
from handoffs.models import EscalationRow
from handoffs.protocol import server_events
from handoffs.protocol.escalations import Escalation
from handoffs.protocol.events import Sender
from handoffs.protocol.json_values import Json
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
    events = {event.seq: event for event in log.find(project_id, "seq", {s for each in escalations for s in each.seqs})}
    return [each.view(events) for each in escalations]


def collect(project_id: int, seen: Collection[tuple[Escalation, Sender]]) -> None:
    """Record that each of these decisions has now been seen by its agent."""
    fresh = [(each, reader) for each, reader in seen if each.decision and not each.collected]

    def work(project_state: StoredProjectState) -> None:
        for each, reader in fresh:
            if escalation := project_state.escalation(each.id):
                server_events.collect(project_state, escalation, reader, clock.now())

    if fresh:
        write(project_id, work)
    for escalation, _ in fresh:
        escalation.collected = True


def judge(project_id: int, packet_id: str, person: Sender, verdict: str, notes: str) -> None:
    def work(project_state: StoredProjectState) -> None:
        if packet := project_state.packet(packet_id):
            server_events.judge(project_state, packet, person, clock.now(), verdict, notes)

    write(project_id, work)
