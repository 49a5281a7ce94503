"""Firing deadlines. Every serving process sweeps; each is checked again under the project's lock, so it fires once."""

from collections.abc import Iterable, Mapping
from functools import partial
from typing import TypeVar

from django.db.models import Q

from handoffs import arrivals
from handoffs.actions.tokens import digest_of
from handoffs.models import EscalationRow, PacketRow, Project, Token
from handoffs.protocol import server_events
from handoffs.store import sql
from handoffs.store.project_state import StoredProjectState
from handoffs.store.writer import write

Key = TypeVar("Key")

_BATCH = 200


def sweep_deadlines(now: int, elsewhere: Iterable[tuple[int, int]] = ()) -> bool:
    """Returns whether more may be due. `elsewhere` is the `earliest_arrivals` of other servers."""
    if not any(sql.any_passed(table, "due", now) for table in (EscalationRow, PacketRow)):
        return False
    until = _earliest([*earliest_arrivals(now).items(), *elsewhere])
    passed = Q(due__lte=now)
    for project_id, at in until.items():
        passed &= ~Q(project_id=project_id, due__gt=at)
    due: dict[int, tuple[list[str], list[str]]] = {}
    full = False
    escalations = EscalationRow.objects.filter(passed).order_by("due").values_list("project_id", "escalation_id")
    packets = PacketRow.objects.filter(passed).order_by("due").values_list("project_id", "packet_id")
    for side, rows in enumerate((escalations[:_BATCH], packets[:_BATCH])):
        full |= len(rows) == _BATCH
        for project_id, name in rows:
            due.setdefault(project_id, ([], []))[side].append(name)
    for project_id, (escalation_ids, packet_ids) in due.items():
        write(project_id, partial(_fire, escalation_ids, packet_ids, min(now, until.get(project_id, now))))
    return full


def earliest_arrivals(before: int) -> Mapping[int, int]:
    """For each project, when the first of the requests that still wait in this server arrived."""
    waiting = arrivals.waiting_since_before(before)
    by_token = _earliest((_digest(each.authorization), each.at) for each in waiting if each.authorization)
    by_name = _earliest((each.project_name, each.at) for each in waiting if each.project_name)
    tokens = Token.objects.filter(digest__in=by_token).values_list("project_id", "digest") if by_token else ()
    named = Project.objects.filter(name__in=by_name).values_list("id", "name") if by_name else ()
    return _earliest([*((id, by_token[each]) for id, each in tokens), *((id, by_name[each]) for id, each in named)])


def _digest(authorization: bytes) -> str:
    return digest_of(authorization.decode("latin-1").partition(" ")[2].strip())


def _earliest(times: Iterable[tuple[Key, int]]) -> dict[Key, int]:
    return dict(sorted(times, key=lambda each: -each[1]))


def _fire(escalation_ids: list[str], packet_ids: list[str], now: int, project_state: StoredProjectState) -> None:
    for escalation in filter(None, map(project_state.escalation, escalation_ids)):
        server_events.expire(project_state, escalation, now)
    project_state.load_packets(packet_ids)
    for packet in filter(None, map(project_state.packet, packet_ids)):
        server_events.fire_deadline(project_state, packet, now)
