"""The state of one project, for the length of one transaction."""

import json
from collections.abc import Collection, Iterable
from functools import cached_property, lru_cache

from django.conf import settings

from handoffs.models import (
    ESCALATION,
    PACKET,
    PRESENCE,
    RUN,
    ContractRow,
    Deletion,
    EscalationRow,
    EventRow,
    Learning,
    PacketRow,
    PresenceRow,
    Project,
    RunRow,
)
from handoffs.protocol import learning
from handoffs.protocol.call_details import CALLS
from handoffs.protocol.contracts import Contract, split_ref
from handoffs.protocol.escalations import Escalation
from handoffs.protocol.events import Event
from handoffs.protocol.json_values import DECODER
from handoffs.protocol.packets import Packet
from handoffs.protocol.project_state import Changes, Policy, ProjectState
from handoffs.protocol.redaction import Redaction
from handoffs.protocol.routes import Route, route_key
from handoffs.protocol.runs import Presence, Run
from handoffs.store import derived, log, routes, sql
from handoffs.store.placements import placements

# Only the first holder that is not an ancestor is ever named, so a flood of duplicates need not be read.
_MOST_HOLDERS = 1000


class BeingDeleted(Exception):
    """The transaction must be rolled back. Its events can be sent again in a moment, and then start a new run."""


class StoredProjectState(ProjectState):
    """Loads what is asked for once, and saves what changed in a few statements. Needs an open transaction."""

    def __init__(self, project_id: int, *, lock: bool = True) -> None:
        """Without the lock, it is only for reading, and what it reads may already be out of date."""
        last_seq, self.version, ack_timeout_ms, vague_phrases = sql.lock_project(project_id, lock)
        super().__init__(policy=_policy(ack_timeout_ms, vague_phrases), last_seq=last_seq)
        self.project_id = project_id
        self.redaction = Redaction(settings.TRANSOM_REDACT_KEYS)
        self.saved: list[Changes] = []
        """Everything that this transaction has written."""
        self.horizon: int | None = None
        """While the log is being replayed, the last event that has happened."""
        self._loaded_events: dict[str, list[Event]] = {}
        self._new_routes: set[str] = set()
        self._new_runs: set[str] = set()
        """All that there is of these is in memory."""
        self._unsaved_runs: set[str] = set()
        self._unsaved_packets: set[str] = set()

    def prefetch(self, events: list[Event]) -> None:
        """Load what these events will touch, in one query for each table."""
        unknown = {event.id for event in events}.difference(self.events_by_id)
        self.events_by_id.update(dict.fromkeys(unknown))
        self.events_by_id.update((event.id, event) for event in log.find(self.project_id, "event_id", unknown))
        ids = {event.packet_id for event in events}
        ids.update(event.details.get("parentPacketId") for event in events if event.type == "packet.created")
        self.load_packets(each for each in ids if each)
        ending = {event.packet_id for event in events if event.type == "packet.terminal" and event.packet_id}
        packets = filter(None, map(self.packets.get, ending))
        self.load_events(packet.terms.seq for packet in packets if packet.terms and packet.terms.verified)
        created = [event.details for event in events if event.type == "packet.created"]
        if created and self.is_learning:
            self.load_routes(route_key(each["source"], each["target"]) for each in created)
        self.load_runs({event.named_run for event in events if event.named_run})

    def load_events(self, seqs: Iterable[int]) -> None:
        for event in log.find(self.project_id, "seq", set(seqs).difference(self.events_by_seq)):
            self.events_by_seq[event.seq] = event

    def load_routes(self, keys: Iterable[str]) -> None:
        unknown = set(keys).difference(self.routes)
        stored = routes.load(self.project_id, unknown)
        self._new_routes |= unknown.difference(stored)
        self.routes.update((key, stored.get(key) or Route()) for key in unknown)

    @cached_property
    def is_learning(self) -> bool:
        rows = sql.select(Learning, "enabled, unread", self.project_id, "project_id", [self.project_id])
        return all(enabled and not unread for enabled, unread in rows)

    def load_packets(self, packet_ids: Iterable[str]) -> None:
        unknown = set(packet_ids).difference(self.packets)
        self.packets.update(dict.fromkeys(unknown))
        for packet_id, state in sql.select(PacketRow, "packet_id, state", self.project_id, "packet_id", unknown):
            self.packets[packet_id] = PACKET.decode(state)
            unknown.remove(packet_id)
        self._unsaved_packets |= unknown

    def packet(self, packet_id: str) -> Packet | None:
        if packet_id not in self.packets:
            self.load_packets([packet_id])
        return self.packets[packet_id]

    def run(self, run_id: str) -> Run:
        if run_id not in self.runs:
            self.load_runs({run_id})
        return self.runs[run_id]

    def escalation(self, escalation_id: str) -> Escalation | None:
        if escalation_id not in self.escalations:
            rows = list(sql.select(EscalationRow, "state", self.project_id, "escalation_id", [escalation_id]))
            self.escalations[escalation_id] = ESCALATION.decode(rows[0][0]) if rows else None
        return self.escalations[escalation_id]

    def presence(self, run_id: str, agent: str) -> Presence | None:
        if (run_id, agent) not in self.presences:
            state = None if run_id in self._new_runs else sql.presence(self.project_id, run_id, agent)
            self.presences[run_id, agent] = PRESENCE.decode(state) if state else None
        return self.presences[run_id, agent]

    def event_named(self, event_id: str) -> Event | None:
        if event_id not in self.events_by_id:
            self.events_by_id[event_id] = next(iter(log.find(self.project_id, "event_id", [event_id])), None)
        return self.events_by_id[event_id]

    def event(self, seq: int) -> Event:
        if seq not in self.events_by_seq:
            (self.events_by_seq[seq],) = log.find(self.project_id, "seq", [seq])
        return self.events_by_seq[seq]

    def events_of(self, packet_id: str, with_calls: bool = True) -> list[Event]:
        if not with_calls:
            rows = EventRow.objects.filter(project_id=self.project_id, packet_id=packet_id).exclude(type__in=CALLS)
            stored = log.read(rows.order_by("seq"))
        elif (loaded := self._loaded_events.get(packet_id)) is not None:
            stored = loaded
        else:
            stored = log.find(self.project_id, "packet_id", [packet_id])
        events = {event.seq: event for event in (*stored, *super().events_of(packet_id, with_calls))}
        return [event for seq, event in events.items() if self.horizon is None or seq <= self.horizon]

    def load_events_of(self, packet_ids: Iterable[str]) -> None:
        loaded = {packet_id: list[Event]() for packet_id in packet_ids}
        for event in log.find(self.project_id, "packet_id", loaded):
            loaded[event.packet_id or ""].append(event)
        self._loaded_events |= loaded

    def marks_of(self, run_id: str) -> list[Event]:
        """Of those that have been saved."""
        return log.find(self.project_id, "seq", sql.marks(self.project_id, run_id))

    def unfinished(self, run_id: str) -> list[Packet]:
        stored = [] if run_id in self._new_runs else sql.unfinished_packets(self.project_id, run_id)
        self.load_packets(stored)
        packets = (self.packets[packet_id] for packet_id in stored if packet_id not in self._touched.get(run_id, ()))
        return [*super().unfinished(run_id), *(packet for packet in packets if packet and packet.run_id == run_id)]

    def holders(self, claim: str) -> dict[str, None]:
        if claim not in self.claims:
            self.claims[claim] = dict.fromkeys(sql.first_holders(self.project_id, claim, _MOST_HOLDERS))
        return self.claims[claim]

    def contract(self, ref: str) -> Contract | None:
        if ref not in self.contracts:
            name, version = split_ref(ref)
            if version is None:
                return self._newest_contracts.get(name)
            row = ContractRow.objects.filter(project_id=self.project_id, name=name, version=version).first()
            if row is None:
                return None
            self.contracts[ref] = row.contract
        return self.contracts[ref]

    def routed_contracts(self) -> list[Contract]:
        return [contract for contract in self._newest_contracts.values() if "route" in contract.body]

    def forget_contracts(self) -> None:
        """Call after storing a contract, so that the rest of the transaction is bound by it."""
        self.__dict__.pop("_newest_contracts", None)

    def placement(self, agent: str) -> str | None:
        return self._placements.get(agent)

    def refile(self, packet_id: str, run_id: str) -> None:
        super().refile(packet_id, run_id)
        EventRow.objects.filter(project_id=self.project_id, packet_id=packet_id).update(run_id=run_id)
        self._loaded_events.pop(packet_id, None)
        for event in self.events_of(packet_id):
            self.events_by_id[event.id] = event

    def remove(self, events: list[Event]) -> None:
        """Take saved events out of the log."""
        gone = {event.seq for event in events}
        log.delete(self.project_id, "seq", gone)
        for event in events:
            self.events_by_id[event.id] = None
            self._events_by_packet.pop(event.packet_id or "", None)
            self._loaded_events.pop(event.packet_id or "", None)

    def forget_speakers(self, speakers: Collection[tuple[str, str]]) -> None:
        """Each is a run and an agent. One whose every message was taken back is no longer in its run."""
        if speakers:
            self.save()
        for run_id, agent in speakers:
            ours = {"project_id": self.project_id, "run_id": run_id}
            if not EventRow.objects.filter(**ours, actor=agent).exists():
                PresenceRow.objects.filter(**ours, agent=agent).delete()
                self.presences[run_id, agent] = None

    def save(self) -> None:
        self.settle()
        if self.horizon is None:
            learning.learn_from_completed(self)
        changes, self.changes = self.changes, Changes()
        if changes.runs:
            self.version += 1
            if self.horizon is None:
                log.append(self.project_id, changes.events)
            derived.save(self.project_id, self.version, changes, self._unsaved_runs, self._unsaved_packets)
            self._unsaved_runs.difference_update(changes.runs)
            self._unsaved_packets.difference_update(changes.packets)
            routes.save(self.project_id, changes.routes, not self._new_routes.isdisjoint(changes.routes))
            sql.advance_project(self.project_id, self.last_seq, self.version)
            self.saved.append(changes)

    def load_runs(self, run_ids: set[str]) -> None:
        unknown = run_ids.difference(self.runs)
        self.runs.update((run_id, Run(run_id)) for run_id in unknown)
        for run_id, state in sql.select(RunRow, "run_id, state", self.project_id, "run_id", list(unknown)):
            self.runs[run_id] = RUN.decode(state)
            unknown.remove(run_id)
        self._new_runs |= unknown
        self._unsaved_runs |= unknown
        if unknown and (deleted := unknown & self._being_deleted):
            raise BeingDeleted(f"The run {min(deleted)} is being deleted. Try again.")

    @cached_property
    def _being_deleted(self) -> set[str]:
        rows = sql.select(Deletion, "CAST(run_ids AS TEXT)", self.project_id, "project_id", [self.project_id])
        return {run_id for (run_ids,) in rows for run_id in json.loads(run_ids)}

    @cached_property
    def _newest_contracts(self) -> dict[str, Contract]:
        rows = sql.newest_contracts(self.project_id)
        newest = {name: Contract(name, version, _body(body), since) for name, version, body, since in rows}
        self.contracts.update((contract.ref, contract) for contract in newest.values())
        return newest

    @cached_property
    def _placements(self) -> dict[str, str]:
        return placements(self.project_id)


_body = lru_cache(maxsize=1024)(DECODER.decode)


@lru_cache(maxsize=256)
def _policy(ack_timeout_ms: int, vague_phrases: str) -> Policy:
    return Project(ack_timeout_ms=ack_timeout_ms, vague_phrases=json.loads(vague_phrases)).policy()
