"""Firing deadlines. Every serving process sweeps; each is checked again under the project's lock, so it fires once."""

from functools import partial

from handoffs.models import EscalationRow, PacketRow
from handoffs.protocol import server_events
from handoffs.store.project_state import StoredProjectState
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


def _fire(escalation_ids: list[str], packet_ids: list[str], now: int, project_state: StoredProjectState) -> None:
    for escalation in filter(None, map(project_state.escalation, escalation_ids)):
        server_events.expire(project_state, escalation, now)
    project_state.load_packets(packet_ids)
    for packet in filter(None, map(project_state.packet, packet_ids)):
        server_events.fire_deadline(project_state, packet, now)
