"""Firing deadlines. Every serving process sweeps; each is checked again under the project's lock, so it fires once."""

from functools import partial

from handoffs.models import EscalationRow, PacketRow
from handoffs.protocol import acts
from handoffs.store.books import StoredBooks
from handoffs.store.writer import write

_BATCH = 1000


def sweep_deadlines(now: int) -> bool:
    """Returns whether more may be due."""
    due: dict[int, tuple[list[str], list[str]]] = {}
    full = False
    escalations = EscalationRow.objects.filter(due__lte=now).order_by("due").values_list("project_id", "escalation_id")
    packets = PacketRow.objects.filter(due__lte=now).order_by("due").values_list("project_id", "packet_id")
    for side, rows in enumerate((escalations[:_BATCH], packets[:_BATCH])):
        full |= len(rows) == _BATCH
        for project_id, name in rows:
            due.setdefault(project_id, ([], []))[side].append(name)
    for project_id, (escalation_ids, packet_ids) in due.items():
        write(project_id, partial(_fire, escalation_ids, packet_ids, now))
    return full


def _fire(escalation_ids: list[str], packet_ids: list[str], now: int, books: StoredBooks) -> None:
    for escalation in filter(None, map(books.escalation, escalation_ids)):
        acts.expire(books, escalation, now)
    books.load_packets(packet_ids)
    for packet in filter(None, map(books.packet, packet_ids)):
        acts.fire_deadline(books, packet, now)
