"""Reading escalations, and what people do: deciding them and judging packets."""

from collections.abc import Collection
from typing import Any

from django.db.models import QuerySet

from handoffs import clock
from handoffs.models import EscalationRow
from handoffs.protocol import acts
from handoffs.protocol.escalations import Escalation
from handoffs.protocol.events import Sender, check_limits
from handoffs.protocol.refusals import Limits
from handoffs.protocol.values import Json
from handoffs.store import log
from handoffs.store.books import StoredBooks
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

    def work(books: StoredBooks) -> tuple[bool, Json]:
        escalation = books.escalation(escalation_id)
        if escalation is None or escalation.raised_seq is None:
            raise LookupError(escalation_id)
        won = acts.decide(books, escalation, person, clock.now(), decision, note, proposal)
        settled = books.event(escalation.settled_seq) if escalation.settled_seq else None
        return won, escalation.view(books.event(escalation.raised_seq), settled)

    return write(project_id, work)


def collect(project_id: int, escalations: Collection[Escalation], reader: Sender) -> None:
    """Record that an agent has now seen these decisions."""
    fresh = [each for each in escalations if each.decision and not each.collected]

    def work(books: StoredBooks) -> None:
        for escalation in filter(None, (books.escalation(each.id) for each in fresh)):
            acts.collect(books, escalation, reader, clock.now())

    if fresh:
        write(project_id, work)
    for escalation in fresh:
        escalation.collected = True


def judge(project_id: int, packet_id: str, person: Sender, verdict: str, notes: str) -> None:
    def work(books: StoredBooks) -> None:
        if packet := books.packet(packet_id):
            acts.judge(books, packet, person, clock.now(), verdict, notes)

    write(project_id, work)
