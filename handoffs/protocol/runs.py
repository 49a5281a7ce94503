"""What is remembered of a run, and of each agent that spoke or joined a room in it."""

from msgspec import Struct, field

from handoffs.protocol.deadlines import Finish
from handoffs.protocol.packets import State

MARKS = ("run.started", "run.finished")
NEVER_ENDED = "The trace never ended: "
"""Begins the summary of a `run.finished` that was inferred from silence. Stored runs are recognised by these words."""
CANCELLED = "The trace was cancelled."
"""The summary when its root span was, as by Ctrl-C."""
FAILED = "The trace ended in an error: "
"""Begins the summary when its root span did."""


class Run(Struct, omit_defaults=True):
    id: str
    name: str = ""
    tags: list[str] = []
    release: str = ""
    named_at: int | None = None
    summary: str = ""
    first_objective: str = ""
    first_created_at: int | None = None
    last_created_at: int | None = None
    started_at: int | None = None
    """The earliest timestamp of a sender's event; `last_at` is the latest."""
    last_at: int | None = None
    updated: int = 0
    """When its latest event arrived."""
    first_seq: int = 0
    last_seq: int = 0
    finish: Finish | None = None
    events: int = 0
    packets: int = 0
    messages: int = 0
    rejected: int = 0
    unacknowledged: int = 0
    faulty: int = 0
    """Other packets with an error of their own, held ones aside."""
    needs_lineage: bool = field(default=False, name="entangled")
    """A packet delegates tools or makes claims, so there may be errors that only the run's lineage shows."""
    has_repairs: bool = field(default=False, name="mends")
    """A packet is a retry or discards a child, so some of its errors may have been handled."""
    waiting: int = 0
    """Open escalations."""
    stranded: dict[str, list[str]] = {}
    """Escalations whose way up to their ancestors stops at a packet that has not been seen, by that packet's id."""

    @property
    def title(self) -> str:
        return self.name or self.id

    @property
    def finished(self) -> bool:
        return self.finish is not None and (self.last_created_at is None or self.last_created_at <= self.finish.at)

    @property
    def never_ended(self) -> bool:
        """It counts as finished only because nothing more came, so how it ended is not known."""
        return self.finished and self.summary.startswith(NEVER_ENDED)

    @property
    def cancelled(self) -> bool:
        return self.finished and self.summary == CANCELLED

    @property
    def failed(self) -> bool:
        return self.finished and self.summary.startswith(FAILED)

    def tally(self, state: State, sign: int) -> None:
        if state.delivery == "rejected":
            self.rejected += sign
        elif state.delivery == "unacknowledged":
            self.unacknowledged += sign
        elif state.delivery != "held" and state.findings and state.findings[0].severity == "error":
            self.faulty += sign


class Presence(Struct, omit_defaults=True):
    run_id: str
    agent: str
    first_at: int
    room: str | None = None
    """From its latest `agent.joined` that named one."""
    role: str = ""
    joined_at: int | None = None
    rooms: list[str] = []
    """Every room that it has joined, since a contract on any of them binds it."""
    said: str = ""
    said_at: int | None = None
