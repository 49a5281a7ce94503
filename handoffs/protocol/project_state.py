"""A project's log and the state derived from it, as one writer sees them.

This class keeps everything in memory, which is all that a replay needs. The write path subclasses it, loading what an
event touches from the database and saving what changed.
"""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from handoffs.protocol import deadlines
from handoffs.protocol.call_details import CALLS
from handoffs.protocol.contracts import Contract, split_ref
from handoffs.protocol.escalations import Escalation
from handoffs.protocol.events import Event
from handoffs.protocol.findings import find
from handoffs.protocol.packet_state import PacketEvaluation
from handoffs.protocol.packets import Packet, State, Usual
from handoffs.protocol.redaction import Redaction
from handoffs.protocol.routes import Route
from handoffs.protocol.runs import MARKS, Presence, Run

VAGUE_PHRASES = (
    "look into this",
    "look into it",
    "do whatever is needed",
    "do what is needed",
    "handle this",
    "handle it",
    "take care of this",
    "take care of it",
    "deal with this",
    "figure it out",
    "fix it",
    "do it",
    "continue",
    "help",
)


@dataclass(frozen=True)
class Policy:
    """A project's settings, as they stand when an event arrives."""

    ack_timeout_ms: int = 60_000
    vague_phrases: frozenset[str] = frozenset(VAGUE_PHRASES)


@dataclass
class Changes:
    """What has changed since the state was last saved."""

    events: list[Event] = field(default_factory=list)
    packets: dict[str, Packet] = field(default_factory=dict)
    runs: dict[str, Run] = field(default_factory=dict)
    escalations: dict[str, Escalation] = field(default_factory=dict)
    presences: dict[tuple[str, str], Presence] = field(default_factory=dict)
    claims: dict[tuple[str, str], int | None] = field(default_factory=dict)
    """(claim, packet) to the seq at which it was taken, or None if it was let go."""
    states_before: dict[str, State] = field(default_factory=dict)
    dropped_packets: set[str] = field(default_factory=set)
    routes: dict[str, Route] = field(default_factory=dict)
    completed: list[Packet] = field(default_factory=list)
    """For the first time, and not yet learned from."""


@dataclass
class Replaced:
    """How an inferred packet had been judged when it was taken back."""

    source: str
    given: str
    """Stands for its target and its payload."""
    usual: Usual | None
    learned: bool
    taken: bool = False


class ProjectState:
    def __init__(self, contracts: Iterable[Contract] = (), policy: Policy | None = None, last_seq: int = 0) -> None:
        self.policy = policy or Policy()
        self.redaction = Redaction()
        self.last_seq = last_seq
        self.changes = Changes()
        self.contracts = {contract.ref: contract for contract in contracts}
        # None records that the database was asked and has no such thing.
        self.packets: dict[str, Packet | None] = {}
        self.runs: dict[str, Run] = {}
        self.escalations: dict[str, Escalation | None] = {}
        self.presences: dict[tuple[str, str], Presence | None] = {}
        self.events_by_id: dict[str, Event | None] = {}
        self.events_by_seq: dict[int, Event] = {}
        self.claims: dict[str, dict[str, None]] = {}
        self.routes: dict[str, Route] = {}
        self.sent_on: Counter[str] = Counter()
        """How many packets have been created on each route since this state was loaded."""
        self.replaced: dict[object, list[Replaced]] = {}
        self.quiet = False
        """Old runs are being inferred again, so nothing is judged or learned, and nobody is to be notified."""
        self._events_by_packet: dict[str, list[Event]] = {}
        self._unsettled: dict[str, Packet] = {}
        self._touched: dict[str, dict[str, None]] = {}
        self._held: dict[str, set[str]] = {}

    def packet(self, packet_id: str) -> Packet | None:
        return self.packets.get(packet_id)

    def run(self, run_id: str) -> Run:
        return self.runs.get(run_id) or self.runs.setdefault(run_id, Run(run_id))

    @property
    def is_learning(self) -> bool:
        return True

    def route(self, key: str) -> Route:
        if key not in self.routes:
            self.load_routes([key])
        return self.routes[key]

    def load_routes(self, keys: Iterable[str]) -> None:
        self.routes.update({key: Route() for key in keys if key not in self.routes})

    def load_events(self, seqs: Iterable[int]) -> None:
        """Say which events are about to be asked for. Here they are all at hand."""

    def escalation(self, escalation_id: str) -> Escalation | None:
        return self.escalations.get(escalation_id)

    def presence(self, run_id: str, agent: str) -> Presence | None:
        return self.presences.get((run_id, agent))

    def event_named(self, event_id: str) -> Event | None:
        return self.events_by_id.get(event_id)

    def event(self, seq: int) -> Event:
        return self.events_by_seq[seq]

    def events_of(self, packet_id: str, with_calls: bool = True) -> list[Event]:
        events = self._events_by_packet.get(packet_id, [])
        return events if with_calls else [each for each in events if each.type not in CALLS]

    def load_events_of(self, packet_ids: Iterable[str]) -> None:
        """Say which packets' events are about to be asked for."""

    def marks_of(self, run_id: str) -> list[Event]:
        """Its `run.started` and `run.finished` events, in the order of the log."""
        events = (event for event in self.events_by_seq.values() if event.run_id == run_id)
        return [event for event in events if event.type in MARKS]

    def unfinished(self, run_id: str) -> list[Packet]:
        """At least those packets of the run whose state its finishing could change."""
        packets = map(self.packets.get, self._touched.get(run_id, ()))
        return [packet for packet in packets if packet and packet.run_id == run_id]

    def holders(self, claim: str) -> dict[str, None]:
        """The packets that hold a key or a resource, in the order in which they took it."""
        return self.claims.setdefault(claim, {})

    def contract(self, ref: str) -> Contract | None:
        name, version = split_ref(ref)
        versions = (each for each in self.contracts.values() if each.name == name and version in (None, each.version))
        return max(versions, key=lambda each: each.version, default=None)

    def routed_contracts(self) -> list[Contract]:
        """The newest version of each contract, if it has a route."""
        newest = (self.contract(name) for name in sorted({each.name for each in self.contracts.values()}))
        return [each for each in newest if each and "route" in each.body]

    def placement(self, agent: str) -> str | None:
        """The room that a person put the agent in."""
        return None

    def append(self, event: Event) -> None:
        self.events_by_id[event.id] = self.events_by_seq[event.seq] = event
        self.changes.events.append(event)
        if event.packet_id:
            self._events_by_packet.setdefault(event.packet_id, []).append(event)

    def refile(self, packet_id: str, run_id: str) -> None:
        """Move a packet's events to another run."""
        for event in self._events_by_packet.get(packet_id, ()):
            event.run_id = run_id

    def changed_run(self, run_id: str) -> Run:
        run = self.changes.runs[run_id] = self.run(run_id)
        return run

    def changed_route(self, key: str) -> Route:
        route = self.changes.routes[key] = self.route(key)
        return route

    def changing(self, packet: Packet) -> None:
        """Call before altering a packet. Its state is worked out again when next needed, not once for every event."""
        if packet.id not in self._unsettled:
            self._unsettled[packet.id] = self.changes.packets[packet.id] = self.packets[packet.id] = packet
            self._touched.setdefault(packet.run_id, {})[packet.id] = None
            self.changes.states_before.setdefault(packet.id, packet.state)
            if packet.has_claims:
                self._held[packet.id] = packet.claims_held()

    def state(self, packet: Packet) -> State:
        if self._unsettled.pop(packet.id, None):
            run = self.changed_run(packet.run_id)
            evaluation = PacketEvaluation(packet, deadlines.is_closed(packet, run.finish))
            if run.finish and evaluation.state.closed:
                evaluation.state.revived = (evaluation.state.acknowledged_at or run.finish.at) > run.finish.at
            evaluation.state.findings = find(evaluation)
            if running := deadlines.running_deadline(packet, evaluation.state):
                evaluation.state.due = running[1]
            evaluation.state.slow_at = deadlines.slow_at(packet, evaluation.state)
            if not packet.learned and packet.terms and evaluation.state.status == "completed":
                self._note_completed(packet)
            run.tally(packet.state, -1)
            run.tally(evaluation.state, +1)
            packet.state = evaluation.state
            if packet.has_claims or packet.id in self._held:
                self._reclaim(packet)
        return packet.state

    def settle(self) -> None:
        for packet in list(self._unsettled.values()):
            self.state(packet)

    def drop(self, packet: Packet) -> None:
        """Forget a packet that has no events left."""
        run = self.changed_run(packet.run_id)
        run.packets -= 1
        run.tally(self.state(packet), -1)
        self.changes.packets.pop(packet.id, None)
        self.changes.dropped_packets.add(packet.id)
        self.packets[packet.id] = None

    def lineage(self, packet: Packet | None) -> Iterator[Packet]:
        """The packet and then its ancestors within its run."""
        seen, run_id = set(), packet.run_id if packet else None
        while packet and packet.run_id == run_id and packet.id not in seen:
            seen.add(packet.id)
            yield packet
            packet = self.packet(packet.parent_id) if packet.parent_id else None

    def _note_completed(self, packet: Packet) -> None:
        packet.learned, before = True, packet.state
        # A packet stored before routes were learned is completed and unmarked.
        if before.status != "completed" or any(each.code == "incomplete_trace" for each in before.findings):
            self.changes.completed.append(packet)

    def _reclaim(self, packet: Packet) -> None:
        before, after = self._held.pop(packet.id, set()), packet.claims_held()
        for claim in before - after:
            self.holders(claim).pop(packet.id, None)
            self.changes.claims[claim, packet.id] = None
        for claim in after - before:
            self.holders(claim)[packet.id] = None
            self.changes.claims[claim, packet.id] = self.last_seq
