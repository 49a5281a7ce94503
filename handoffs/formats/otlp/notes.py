"""The notes kept on traces, spells and acts, and the lanes that they are filed in."""

from collections.abc import Iterator

from msgspec import Struct

from handoffs.formats.adapter_state import AdapterState, Entry
from handoffs.formats.otlp.readings import Act, Ending, Sighting, digest


class Trace(Struct, omit_defaults=True):
    """Each pair starts with the time of the span that it is from, and the earliest span wins."""

    service: tuple[int, str] | None = None
    outermost: tuple[int, str, str] | None = None
    """With the name and the record of the first span that is not plumbing."""
    title: tuple[int, str] | None = None
    conversation: tuple[int, str] | None = None
    root: "Root | None" = None
    agent_failed: bool = False
    runs: dict[str, int] = {}
    """How many of its spells are shown in each run."""
    told: str = ""

    def bearings(self) -> tuple[object, ...]:
        """All that its spells depend on."""
        names = [pair and pair[1] for pair in (self.service, self.title, self.conversation)]
        return *names, self.root, self.agent_failed

    def over(self, at: int) -> bool:
        """Whether the span that encloses this moment has arrived, so that nothing more will start."""
        return self.root is not None and (not self.root.remote or self.root.start <= at <= self.root.end)


class Root(Struct, frozen=True, order=True):
    remote: bool
    """Its parent is in another process, which may never send it."""
    start: int
    end: int
    error: str


class Trail(Struct, frozen=True, omit_defaults=True):
    """How far a walk up the tree of spans has come."""

    owner: str | None = None
    """The spell at which it stopped. A span that is still missing stands in for one until it arrives."""
    missing: bool = False
    tool: str | None = None
    """The id of the outermost tool call on the way."""
    in_model: bool = False
    in_answer: bool = False
    """It passed a model call, or one that has an answer: several instrumentors often trace the same call."""
    steps: int = 0


class Seat(Struct, frozen=True, omit_defaults=True):
    """All that a spell's acts and the spells that it called depend on."""

    run: str
    scope: str
    """Spells in one scope may hand over to each other: those at the top of a run, or those under one call."""
    acting: str | None = None
    """The spell itself if it is shown, or else the shown spell that it works for."""
    agent: str | None = None
    packet: str | None = None
    objective: str | None = None
    caller: str | None = None
    parent: str | None = None
    """The caller's packet."""
    ended: bool = False
    waiting: bool = False
    hands_over: bool = False


class Place(Struct, frozen=True, omit_defaults=True):
    """Where a spell stands among the others. The next spell in each of its lanes is worked out from this."""

    seat: Seat
    entry: Entry
    sibling_lane: str
    agent_lane: str
    task_lane: str | None = None
    source: str | None = None
    """Set if the spell opens a packet that no transfer announced."""
    consumes: str | None = None
    took: list[tuple[str, int]] = []
    """The transfers that it took up, each with the number of the packet."""
    rest: list[tuple[str, int]] = []
    """Those left for the agent's next spells, each with the first number still free."""
    step_before: tuple[str, str] | None = None
    """The agent and the packet of a graph's previous step."""
    asked: str | None = None
    failure: str | None = None
    paused: bool = False
    beside_pause: bool = False
    """An earlier spell of its trace and scope, running in parallel, is waiting for a person."""


class Spell(Struct, omit_defaults=True):
    seen: Sighting
    """The outermost and latest sighting."""
    start: int
    trail: Trail = Trail()
    holds_agent: bool = False
    calls_tools: bool = False
    hands_over: bool = False
    transfers: list[str] = []
    prompt: tuple[int, str] | None = None
    answer: tuple[int, str] | None = None
    spoke: bool = False
    last_model: tuple[int, str] | None = None
    """When it last called its model, and the arguments of the tool call that came of it."""
    paused_at: int | None = None
    fault: tuple[int, str] | None = None
    tokens: int = 0
    place: Place | None = None
    told: str = ""

    @property
    def key(self) -> str:
        return self.seen.spell

    @property
    def trace(self) -> str:
        return self.seen.spell[:32]

    @property
    def shown(self) -> bool:
        return self.place is not None and self.place.seat.acting == self.key

    @property
    def run(self) -> str | None:
        """The run that it is shown in."""
        return self.place.seat.run if self.place and self.shown else None

    @property
    def error(self) -> str | None:
        return self.seen.error or (self.fault[1] if self.fault and self.ended_with(self.fault[0]) else None)

    @property
    def paused(self) -> bool:
        return self.seen.ending is Ending.PAUSED or (self.paused_at is not None and self.ended_with(self.paused_at))

    def ended_with(self, at: int) -> bool:
        return self.last_model is None or self.last_model[0] <= at


class Offer(Struct, frozen=True, omit_defaults=True):
    """A transfer whose source and target are known, filed in its target's lane."""

    lane: str
    entry: Entry
    target: str
    step: int | None
    count: int
    crosses_traces: bool
    objective: str | None
    arguments: str | None


class Deed(Struct, omit_defaults=True):
    """An act, and the spell that it was found to belong to."""

    key: str
    act: Act
    trail: Trail
    agent: str | None = None
    conversation: str | None = None
    offer: Offer | None = None
    takers: dict[str, tuple[int, str | None]] = {}
    """The spells that took it up, each with the number of its packet and what it was asked."""
    told: str = ""


class Ended(Struct):
    """When a conversation last said that it was over."""

    at: int


def deed_key(spell: str, act_id: str) -> str:
    return f"{spell}#{act_id if len(act_id) == 16 and act_id.isalnum() else digest(act_id)}"


def is_deed(key: str) -> bool:
    return "#" in key


def group_of(run: str) -> str:
    """The family of the notes that span a run's traces."""
    return digest(run)


def run_scope(run: str) -> str:
    return f"{group_of(run)}/"


def sibling_lane(scope: str) -> str:
    return f"{scope}:all"


def agent_lane(scope: str, agent: str) -> str:
    """An agent's spells, and the transfers to it."""
    return f"{scope}:{digest(agent)}"


def member_lane(spell: str) -> str:
    """A spell's acts, and the spells that it called."""
    return f"{spell}:in"


def trace_key(trace: str) -> str:
    return f"{trace}/trace"


def trace_lane(trace: str) -> str:
    return f"{trace}/spells"


def packet_id(*parts: object) -> str:
    return f"otel-{digest(*parts)}"


class Notes(AdapterState):
    def trace(self, trace: str) -> Trace:
        key = trace_key(trace)
        note = self.get(key, Trace) or Trace()
        self.put(key, note)
        return note

    def spell(self, key: str | None) -> Spell | None:
        return self.get(key, Spell) if key else None

    def deed(self, key: str) -> Deed | None:
        return self.get(key, Deed)

    def members(self, lane: str) -> list[str]:
        keys = [key for _, key in self.after(lane)]
        self.fetch(keys)
        return keys

    def spells(self, entries: Iterator[Entry]) -> Iterator[Spell]:
        return (spell for _, key in entries if not is_deed(key) and (spell := self.spell(key)))

    def previous(self, lane: str | None, entry: Entry) -> Spell | None:
        return next(self.spells(self.before(lane, entry)), None) if lane else None

    def following(self, lane: str | None, entry: Entry) -> Spell | None:
        return next(self.spells(self.after(lane, entry)), None) if lane else None
