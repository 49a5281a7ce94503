"""A run as it stands, or as it stood: all that its pages and the API say of it, without payloads or outputs."""

import threading
from collections import OrderedDict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TypeVar

import msgspec
from more_itertools import chunked

from handoffs.actions.contracts import all_contracts
from handoffs.models import (
    ESCALATION,
    PACKET,
    PRESENCE,
    EscalationRow,
    PacketRow,
    PresenceRow,
    Project,
    RunRow,
)
from handoffs.protocol import apply
from handoffs.protocol.escalations import Escalation
from handoffs.protocol.events import Event
from handoffs.protocol.lineage import Lineage
from handoffs.protocol.packets import Packet
from handoffs.protocol.project_state import Changes, ProjectState
from handoffs.protocol.question_packets import with_packets
from handoffs.protocol.runs import Presence, Run
from handoffs.protocol.usage import Usage, total
from handoffs.queries.replay_order import ReplayOrder, read_order
from handoffs.store import aliases, log

_CACHED_PACKETS = 30_000
_CACHED_RUNS = 200
_PLAYHEAD_BYTES = 64_000_000
_SEQS_IN_A_QUERY = 500

_Subject = TypeVar("_Subject", bound=msgspec.Struct)


@dataclass(frozen=True, eq=False)
class Snapshot:
    """Shared between threads: read it, and never change it."""

    project_id: int
    run: Run
    version: int
    """Differs whenever the run does."""
    _packets: dict[str, Packet]
    presences: dict[str, Presence]
    _escalations: dict[str, Escalation]
    at: int | None = None
    """The seq that it is a replay up to."""
    _whole_order: ReplayOrder | None = None

    @cached_property
    def lineage(self) -> Lineage:
        return Lineage(self._packets.values())

    @cached_property
    def escalations(self) -> dict[str, Escalation]:
        """In the order in which they were raised, each with the traced packet that it belongs to if it names none."""
        return with_packets(self._escalations, self._packets)

    @cached_property
    def latest_escalations(self) -> dict[str | None, str]:
        """By packet."""
        return {each.packet_id: each.id for each in self.escalations.values()}

    @cached_property
    def usage(self) -> Usage | None:
        return total(packet.usage for packet in self._packets.values())

    @property
    def packets(self) -> dict[str, Packet]:
        """In order of creation."""
        return self.lineage.packets

    @cached_property
    def order(self) -> ReplayOrder:
        """Of the whole run, even in a replay."""
        return self._whole_order or read_order(self.project_id, self.run, self._packets)

    def includes(self, seq: int) -> bool:
        """Whether this event of the run has happened by now."""
        if self.at is None:
            return seq <= self.run.last_seq
        return seq in self.order.places and self.order.places[seq] < self.order.count_up_to(self.at)


@dataclass
class _Playhead:
    """A replay where it last stopped. Its state holds every event so far, of roughly `size` bytes."""

    version: int
    project_state: ProjectState
    packets: dict[str, Packet]
    played: int = 0
    size: int = 0


_playheads: OrderedDict[tuple[object, ...], _Playhead] = OrderedDict()
_cache: OrderedDict[tuple[object, ...], Snapshot] = OrderedDict()
_lock = threading.Lock()


def snapshot(project: Project, run_id: str, at: int | None = None) -> Snapshot | None:
    """One query if the run has not changed; otherwise only the packets that did are read."""
    rows = RunRow.objects.filter(project=project)
    row = rows.filter(run_id=run_id).first()
    if row is None and (successor := aliases.successor(project.pk, "run", run_id)):
        row, run_id = rows.filter(run_id=successor).first(), successor
    if row is None:
        return None
    key = (project.pk, project.created_at, run_id)
    present = _cached((*key, None), row, lambda known: _current(row, known))
    if at is None or at > row.run.last_seq or present.order.count_up_to(at) == len(present.order.seqs):
        return present
    return _cached((*key, at), row, lambda _: _replayed(row, present.order, at, key))


def uncommitted_snapshot(project: Project, run_id: str) -> Snapshot | None:
    """For a writer. It is not kept, since the transaction may yet be rolled back."""
    row = RunRow.objects.filter(project=project, run_id=run_id).first()
    with _lock:
        known = _cache.get((project.pk, project.created_at, run_id, None))
    return _current(row, known) if row else None


def _cached(key: tuple[object, ...], row: RunRow, make: Callable[[Snapshot | None], Snapshot]) -> Snapshot:
    with _lock:
        known = _cache.get(key)
    if known is None or known.version != row.version:
        known = make(known)
    with _lock:
        _cache[key] = known
        _cache.move_to_end(key)
        while len(_cache) > _CACHED_RUNS or (
            len(_cache) > 2 and sum(each.run.packets for each in _cache.values()) > _CACHED_PACKETS
        ):
            _cache.popitem(last=False)
    return known


def current_run_id(project: Project, run_id: str) -> str:
    """The id itself, unless inference has moved all of its run into another."""
    successor = aliases.successor(project.pk, "run", run_id)
    return run_id if successor is None or RunRow.objects.filter(project=project, run_id=run_id).exists() else successor


def current_packet_id(project: Project, packet_id: str) -> str:
    """The id itself, unless inference has replaced its packet."""
    if PacketRow.objects.filter(project=project, packet_id=packet_id).exists():
        return packet_id
    return aliases.successor(project.pk, "packet", packet_id) or packet_id


def snapshot_of_packet(project: Project, packet_id: str) -> Snapshot | None:
    run_id = PacketRow.objects.filter(project=project, packet_id=packet_id).values_list("run_id", flat=True).first()
    found = snapshot(project, run_id) if run_id else None
    return found if found and packet_id in found.packets else None


def _current(row: RunRow, known: Snapshot | None) -> Snapshot:
    ours = {"project_id": row.project_id, "run_id": row.run_id}
    changed = PacketRow.objects.filter(**ours, version__gt=known.version if known else -1)
    packets = dict(known._packets) if known else {}
    packets.update((key, PACKET.decode(state)) for key, state in changed.values_list("packet_id", "state"))
    if known and len(packets) != row.packets:
        # A packet has left the run, or a commit came between the two queries.
        return _current(row, None)
    presences = map(PRESENCE.decode, PresenceRow.objects.filter(**ours).values_list("state", flat=True))
    escalations = map(ESCALATION.decode, EscalationRow.objects.filter(**ours).values_list("state", flat=True))
    return _assemble(row, row.run, packets, list(presences), list(escalations), None)


def _replayed(row: RunRow, order: ReplayOrder, at: int, key: tuple[object, ...]) -> Snapshot:
    """Playing a run forwards reads each event once. Going back starts again from the beginning."""
    with _lock:
        # Taken out while in use, so that no two threads move one playhead.
        head = _playheads.pop(key, None)
    count = order.count_up_to(at)
    if head is None or head.version != row.version or head.played > count:
        head = _Playhead(row.version, ProjectState(all_contracts(row.project_id)), {})
    project_state = head.project_state
    for events in events_in_order(row.project_id, order.seqs[head.played : count]):
        apply.replay(project_state, events)
        head.size += sum(len(event.text) + 1_000 for event in events)
    head.played = count
    # The project's state goes on changing, and a snapshot must not.
    head.packets = head.packets | {name: _copy(packet) for name, packet in project_state.changes.packets.items()}
    project_state.changes = Changes()
    presences = [_copy(each) for each in project_state.presences.values() if each]
    escalations = [_copy(each) for each in project_state.escalations.values() if each]
    found = _assemble(row, _copy(project_state.run(row.run_id)), head.packets, presences, escalations, at)
    with _lock:
        _playheads[key] = head
        while sum(each.size + 1_000_000 for each in _playheads.values()) > _PLAYHEAD_BYTES:
            _playheads.popitem(last=False)
    return replace(found, _whole_order=order)


def events_in_order(project_id: int, seqs: list[int]) -> Iterator[list[Event]]:
    for wanted in chunked(seqs, _SEQS_IN_A_QUERY):
        found = {event.seq: event for event in log.find(project_id, "seq", wanted)}
        yield [found[seq] for seq in wanted if seq in found]


def _copy(subject: _Subject) -> _Subject:
    return msgspec.json.decode(msgspec.json.encode(subject), type=type(subject))


def _assemble(
    row: RunRow,
    run: Run,
    packets: dict[str, Packet],
    presences: list[Presence],
    escalations: list[Escalation],
    at: int | None,
) -> Snapshot:
    raised = sorted((each for each in escalations if each.raised_seq), key=lambda each: each.raised_seq or 0)
    by_agent = {each.agent: each for each in presences}
    return Snapshot(row.project_id, run, row.version, packets, by_agent, {each.id: each for each in raised}, at)
