"""Redacting events and making their costly checks while no lock is held.

Nothing is decided here. Admission asks for the same checks under the lock, and makes any that were not foreseen.
"""

from collections.abc import Iterable, Iterator
from contextlib import suppress

from django.conf import settings

from handoffs.formats.ahp import WholePacket
from handoffs.formats.registry import Item
from handoffs.protocol import apply, gate
from handoffs.protocol.contracts import Contract
from handoffs.protocol.events import Event
from handoffs.protocol.terms import verify
from handoffs.store import log, priority
from handoffs.store.project_state import StoredProjectState
from handoffs.store.writer import DATABASE_AWAY

_CHECKED = ("packet.created", "packet.acknowledged", "packet.terminal")
_LARGE = 4 * 1024
"""Checking a smaller value takes less time than finding its contracts twice."""


def needs_checking(items: Iterable[Item]) -> bool:
    return any(map(_is_costly, _events(items)))


def check_ahead(project_id: int, items: Iterable[Item]) -> None:
    events = list(_events(items))
    if costly := [each for each in events if _is_costly(each)]:
        # If the database is away, the writer says so.
        with priority.computing(sum(len(each.text) for each in costly)), suppress(*DATABASE_AWAY):
            _check(StoredProjectState(project_id, lock=False), costly, events)
            # Redaction may have changed their text.
            log.prepare(costly)


def _check(project_state: StoredProjectState, costly: list[Event], events: list[Event]) -> None:
    project_state.load_packets(each.packet_id for each in costly if each.packet_id)
    created = {each.packet_id: each for each in events if each.type == "packet.created"}
    for event in priority.giving_way(costly):
        event.redact(project_state.redaction)
        if event.type == "packet.created":
            gate.own_violations(event, _contracts(project_state, event))
        elif event.type in _CHECKED:
            # Its packet may be deleted or replaced at any moment.
            with suppress(ValueError):
                _check_step(project_state, event, created.get(event.packet_id))


def _events(items: Iterable[Item]) -> Iterator[Event]:
    for item in items:
        if isinstance(item, Event):
            yield item
        if isinstance(item, WholePacket) and item.change:
            yield item.change


def _is_costly(event: Event) -> bool:
    if len(event.text) > _LARGE:
        return event.type in _CHECKED or bool(settings.TRANSOM_REDACT_KEYS)
    return event.type == "packet.acknowledged" and "checksum" in event.details


def _contracts(project_state: StoredProjectState, created: Event) -> list[Contract]:
    return gate.contracts_for(project_state, created, created.named_run or "")


def _check_step(project_state: StoredProjectState, event: Event, created: Event | None) -> None:
    packet, is_acknowledgement = project_state.packet(event.packet_id or ""), event.type == "packet.acknowledged"
    if is_acknowledgement and "checksum" not in event.details:
        return
    if packet and packet.terms:
        if is_acknowledgement:
            apply.has_right_checksum(project_state, packet, event)
        elif packet.terms.verified:
            contracts = apply.contracts_of(project_state, packet.terms.ruling)
            verify(project_state.event(packet.terms.seq).details, contracts, event.details, event.checks)
        project_state.events_by_seq.clear()
    elif created and is_acknowledgement:
        created.redact(project_state.redaction)
        created.checks.checksum(created.details.get("payload"))
    elif created:
        verify(created.details, _contracts(project_state, created), event.details, event.checks)
