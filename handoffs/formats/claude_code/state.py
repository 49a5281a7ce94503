"""What is remembered of a session between records, and the events that say how each of its packets stands."""

from collections.abc import Iterator

from msgspec import Struct

from handoffs.formats.lenient_json import event
from handoffs.protocol.json_values import Json


class Mark(Struct, frozen=True, array_like=True):
    """A sign of life, or with a status, the end of some work."""

    at: int
    record: str
    status: str | None = None
    text: str | None = None
    tokens: int | None = None
    agent_id: str | None = None


class Job(Struct):
    """A packet: a prompt for the lead, a subagent's task, or a message."""

    packet: str
    target: str
    sent: Mark
    is_message: bool = False
    is_teammate: bool = False
    guessed: str | None = None
    """The id of the agent that is taken to be its target until its result says."""
    launched: Mark | None = None
    ended: Mark | None = None
    heard: Mark | None = None
    """This and `stopped` come from the target's own records, which count where the caller's say nothing."""
    stopped: Mark | None = None
    undeliverable: bool = False
    """A message that could not be queued, or a call that was denied."""
    recipient: str | None = None
    """The id that a message was addressed to. Agents with no name of their own share that of their type."""

    def stages(self) -> Iterator[tuple[str, Mark | None, Json]]:
        ended, taken = self.ended or self.stopped, min(filter(None, (self.launched, self.heard)), default=None, key=_at)
        yield "acknowledged", taken, event("packet.acknowledged", self.packet, self.target)
        if ended and self.undeliverable:
            yield "ended", ended, event("gate.deny", self.packet, "Claude Code", gateReason=ended.text)
        else:
            result: Json = {"usage": {"tokens": ended.tokens}} if ended and ended.tokens else {}
            if ended:
                result |= {"finalStatus": ended.status}
                result["errorMessage" if ended.status == "failed" else "resultSummary"] = ended.text or None
            yield "ended", ended, event("packet.terminal", self.packet, self.target, **result)


class Agent(Struct):
    """A subagent, by its id."""

    name: str | None = None
    jobs: list[tuple[int, str]] = []
    """When each task was sent, and its packet. There are several if the agent was resumed."""
    last_at: int = 0


class Mailbox(Struct):
    """By an agent's name."""

    waiting: list[str] = []
    """The packets that its next report will end."""
    latest: tuple[int, str] | None = None
    """The latest message that it was sent."""
    signs: list[Mark] = []
    """Its latest signs of life, for a message that is read after them because it is in another file."""


class Pointer(Struct):
    packet: str


class Turns(Struct):
    begun: list[tuple[int, str]] = []
    """The time and the packet of each prompt that came as a hook."""


class Session(Struct):
    named: bool = False
    last_at: int = 0
    turn: str | None = None
    hooked: tuple[int, int] | None = None
    """The times of the first and the latest hook."""
    unstarted: list[tuple[str, str]] = []
    """The type and the packet of each subagent that was asked for and has not been seen."""
    tools: dict[str, str] = {}
    """The name of the tool, for calls that have not returned."""
    queued: list[str] = []


def _at(mark: Mark) -> int:
    return mark.at
