"""A run as the pictures need it: small, plain, and with no payloads. Times are seconds since the run began."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from enum import StrEnum
from math import inf

from handoffs.protocol.timestamps import SECOND
from rooms.durations import roughly, stopwatch
from rooms.short_names import short_names, width_of


class Tone(StrEnum):
    """What a colour and a shape stand for, from the quietest to the most pressing. `is-<tone>` is its CSS class."""

    DONE = "done"
    WAITING = "waiting"
    WORKING = "working"
    TAINTED = "tainted"
    APPROVAL = "approval"
    UNACKNOWLEDGED = "unacknowledged"
    FAILED = "failed"


URGENCY = {tone: rank for rank, tone in enumerate(Tone)}
PROBLEMS = frozenset({Tone.TAINTED, Tone.APPROVAL, Tone.UNACKNOWLEDGED, Tone.FAILED})


def worst(tones: Iterable[Tone]) -> Tone:
    return max(tones, key=URGENCY.__getitem__, default=Tone.DONE)


@dataclass(slots=True, eq=False)
class Handoff:
    """Shared between scenes once it is built: read it, and never change it."""

    id: str
    source: str
    target: str
    source_room: str
    target_room: str
    sent: float
    acknowledged: float | None = None
    ended: float | None = None
    """When it stopped being anyone's concern. None while it is open."""
    deadlines: tuple[float, ...] = ()
    """Those that it missed."""
    due: float | None = None
    """The deadline that is running, on Transom's clock as `Scene.present` is."""
    parent: str | None = None
    objective: str = ""
    delivery: str = "awaiting"
    status: str = "pending"
    verdict: str | None = None
    tone: Tone = Tone.WAITING
    word: str = "sent"
    """Its state in a word or two, which always goes with the tone."""
    note: str = ""
    """What is wrong with it."""
    summary: str = ""
    """What came of it."""
    declined: bool = False
    """It was rejected by its receiver, and not by a gate."""
    codes: tuple[str, ...] = ()
    handled: bool = False
    blames_source: bool = False
    """It is a bad handoff that nothing before it explains."""
    clears_target: bool = False
    """It is a bad handoff, and no error was found in its target's work."""
    on_path: bool = False
    """Whether it is the break whose path is shown, by default the first, or was tainted by it."""
    ahead: bool = False
    """It arrived before it was sent, so its sender's clock is ahead of Transom's."""
    traced: bool = False
    guessed: bool = False
    """Only order shows it, or its source is one of several."""
    joins: str | None = None
    """The handoff that has its target's work, if this is another branch of a fan-in."""
    call: str = ""
    """The model or tool that its target has waited for the longest, since `call_since`."""
    call_since: float = 0

    @property
    def open_tone(self) -> Tone:
        """Its tone in a summary, where a break that was retried or discarded no longer counts."""
        return Tone.DONE if self.handled and self.tone in PROBLEMS else self.tone

    @property
    def target_tone(self) -> Tone:
        """Its tone at its target's seat, which is not marked as failed for its source's fault."""
        return Tone.TAINTED if self.clears_target and self.open_tone is Tone.FAILED else self.open_tone


@dataclass(slots=True)
class Agent:
    name: str
    room: str
    role: str = ""
    said: str = ""
    said_at: float = 0
    asking: str | None = None
    """The question of its open escalation."""


@dataclass(slots=True)
class Scene:
    handoffs: list[Handoff]
    agents: dict[str, Agent]
    now: float
    """The right-hand end of the timeline: the present while the run is live, else its last event."""
    live: bool = False
    """Whether `now` is the present, so that ages go on counting."""
    origin: int = 0
    """Second zero, as a moment on the senders' clock."""
    lag: int = 0
    """How far that clock is behind Transom's, in microseconds."""
    present: float = inf
    """Transom's own clock. A sender's that is ahead carries `now` past it."""
    steps: int = 0
    """Set for a transcript that has no times. Its "seconds" then count messages."""
    first_break: str | None = None
    labels: dict[str, str] = field(default_factory=dict)
    """The names that people gave to rooms."""
    _short: dict[int, dict[str, str]] = field(default_factory=dict)

    @property
    def has_guesses(self) -> bool:
        return any(each.guessed for each in self.handoffs)

    def label(self, room: str) -> str:
        return self.labels.get(room, room)

    def short(self, name: str, width: int) -> str:
        """An agent's name or a room's label in so many letters, still told from the run's others."""
        if width_of(name) <= width:
            return name
        if width not in self._short:
            self._short[width] = short_names([*self.agents, *map(self.label, self.rooms())], width)
        return self._short[width].get(name) or short_names([name], width)[name]

    def age(self, since: float, handoff: Handoff) -> float:
        """From a moment of the handoff until it ended, or until now. Another sender's clock adds nothing to it."""
        until = self.now if handoff.ended is None else handoff.ended
        return (until if handoff.ahead or since > self.present else min(until, self.present)) - since

    def seconds(self, moment: int) -> float:
        if self.steps:
            return min(max(moment - self.origin, 0), self.steps - 1)
        return max(moment - self.origin, 0) / SECOND

    def place(self, seconds: float, decimals: int | None = None) -> str:
        """A time in the run, in words. By default only a run that was over in moments shows parts of a second."""
        if decimals is None:
            decimals = 2 if self.now < 10 and not self.live else 0
        return f"step {int(seconds) + 1:,}" if self.steps else stopwatch(seconds, decimals)

    def length(self, seconds: float) -> str:
        return f"{int(seconds):,} step{'s' * (int(seconds) != 1)}" if self.steps else roughly(seconds)

    def rooms(self) -> list[str]:
        """In the order that work reached them, and then those that it has not."""
        reached = [room for each in self.handoffs for room in (each.source_room, each.target_room)]
        return list(dict.fromkeys([*reached, *(agent.room for agent in self.agents.values())]))
