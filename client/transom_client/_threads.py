"""The client for threads: calls that need Transom's answer block."""

from __future__ import annotations

from types import TracebackType
from typing import Any

from typing_extensions import Self, Unpack

from ._asking import Question
from ._background import blocking
from ._fields import AcceptOptions, EscalateOptions, Link, ResultFields, Texts
from ._handles import BaseAgent, BasePacket, BaseRun, BaseTransom, BaseWork, joining
from ._views import Decision, Outcome


class Transom(BaseTransom):
    """The way in. Cheap to make, and safe to share between threads and across `fork`."""

    def run(
        self, name: str | None = None, *, run_id: str | None = None, tags: Texts = (), release: str | None = None
    ) -> Run:
        """Start a run, or join the one with this `run_id`. Leaving its `with` block finishes it."""
        return Run(self._reporter, name, run_id, tags, release)

    def accept(
        self, packet: Link, *, agent: str | None = None, room: str | None = None, **options: Unpack[AcceptOptions]
    ) -> Work:
        """As `Agent.accept`, for a worker that has only the packet's id. `agent` defaults to the packet's target."""
        return blocking(Work._accept(self._reporter.about(None, agent), packet, options, joining(room, None)))

    def flush(self, timeout: float | None = 5) -> bool:
        """Wait until every event so far has its receipt. False if some are still in the buffer."""
        return blocking(self._reporter.connection.flush(timeout))


class Run(BaseRun):
    """One job, conversation or workflow, with the agents that take part in it."""

    def agent(self, name: str, *, room: str | None = None, role: str | None = None) -> Agent:
        return Agent(self._reporter, name, room, role)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: TracebackType | None) -> None:
        self._leave(error)


class Packet(BasePacket):
    """The sender's side of a handoff."""

    def wait(self, timeout: float | None = None) -> Outcome:
        """Wait until the packet ends or misses one of its deadlines."""
        return blocking(self._wait(timeout))


class Agent(BaseAgent[Packet]):
    """A named participant in a run."""

    _packet_type = Packet

    def accept(self, packet: Link, **options: Unpack[AcceptOptions]) -> Work:
        """Become the packet's owner, waiting while it is held for a person, or raise `NotAccepted` to say why not.

        Args:
            claim_id: Names this worker, so that after a crash it can take up its own work again.
            references: The versions of shared things as this worker sees them, by URI.
            timeout: Seconds until `TimedOut`. By default a held packet is waited for without limit.
        """
        return blocking(Work._accept(self._reporter, packet, options, self._joining))

    def escalate(self, question: str, **options: Unpack[EscalateOptions]) -> Decision:
        """As `Work.escalate`, for a question that belongs to no packet."""
        return blocking(Question(self._reporter, question, options).decided())


class Work(BaseWork[Packet]):
    """The owner's side of a handoff. Leaving its `with` block completes the packet; an exception fails it."""

    _packet_type = Packet

    def escalate(self, question: str, **options: Unpack[EscalateOptions]) -> Decision:
        """Ask a person, and return their approval or answer. Anything else raises `NotApproved`.

        Args:
            proposal: What is to be approved. The person may edit it, so act on `decision.proposal`.
            proposal_schema: What an edit must fit: a JSON Schema or a type. A model or dataclass brings its own.
            allow: The decisions on offer. A proposal gets a written answer only if this has "respond".
            expires_in_ms: When the question expires undecided. By default it never does.
            key: Makes this a new question although the same one was asked before.
            timeout: Seconds until `TimedOut`, which leaves the question open.
        """
        return blocking(self._decided(Question(self._reporter, question, options)))

    def complete(self, output: Any = None, **fields: Unpack[ResultFields]) -> Outcome:
        """End the work as completed and return Transom's verdict on it. With no answer, the outcome is not `ok`."""
        self._complete(output, fields)
        return blocking(self._outcome())

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: TracebackType | None) -> None:
        self._leave(error)
