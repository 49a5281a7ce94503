"""What threads and asyncio have in common: every call that returns at once."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from typing import Any, Generic, Literal, TypeVar

from typing_extensions import Self, Unpack

from . import _redaction
from ._asking import Question
from ._background import within
from ._calls import ModelCall, reported_model_call
from ._claiming import answered, check_still_owned, claim, find_packet, wait_for_outcome
from ._encoding import Json, decode, new_id, parse_as
from ._errors import TransomError
from ._fields import (
    AcceptOptions,
    Link,
    PacketFields,
    ResultFields,
    Texts,
    check_names,
    listed,
    packet_details,
    result_details,
)
from ._outbox import Stats
from ._redaction import Redact
from ._reporter import Reporter
from ._settings import Settings, log
from ._views import Decision, Outcome

T = TypeVar("T")
PacketT = TypeVar("PacketT", bound="BasePacket")
Verdict = Literal["PASS", "WARN", "INCONCLUSIVE", "FAIL", "VIOLATION"]


def _name(agent: Speaker[Any] | str) -> str:
    return agent.name if isinstance(agent, Speaker) else agent


class BaseTransom:
    def __init__(
        self,
        url: str | None = None,
        token: str | None = None,
        *,
        redact: Redact | None = None,
        buffer_bytes: int = 32 << 20,
        server_timeout: float = 30,
    ) -> None:
        """Connects only once there is something to send.

        Args:
            url: Where Transom is. Default: `TRANSOM_URL`, then `http://127.0.0.1:8000`.
            token: A token with the role `agent`. Default: `TRANSOM_TOKEN`.
            redact: Gets the content of each event as a dict, and returns what may leave the process.
            buffer_bytes: How much may wait for a server that is away before new events are dropped.
            server_timeout: How many seconds `accept` and `complete` wait for a server that is away.
        """
        self._reporter = Reporter(Settings.read(url, token, buffer_bytes), redact, server_timeout)
        _redaction.latest = redact or _redaction.latest

    @property
    def stats(self) -> Stats:
        """How many events were sent, are pending, were dropped here and were refused there."""
        return self._reporter.connection.outbox.stats()


class BaseRun:
    def __init__(
        self, reporter: Reporter, name: str | None, run_id: str | None, tags: Texts, release: str | None
    ) -> None:
        self.id = new_id() if run_id is None else str(run_id)
        self._reporter = reporter.about(self.id)
        self._pid = os.getpid()
        self._finished = False
        if name is not None or tags or release or run_id is None:
            self._reporter.emit("run.started", {"name": name, "tags": listed(tags), "release": release})

    def finish(self, summary: str | None = None) -> None:
        """Say that the run is over, which flags the packets that nobody took or ended."""
        self._finished = True
        self._reporter.emit("run.finished", {"summary": summary})

    def _leave(self, error: BaseException | None) -> None:
        # A forked child that exits unwinds through its parent's blocks.
        if not self._finished and os.getpid() == self._pid:
            self.finish(None if error is None else f"Ended by {type(error).__name__}: {error}")


class BasePacket:
    def __init__(self, sender: Reporter, details: Json) -> None:
        self.id = str(details.pop("packetId", None) or new_id())
        self._reporter = sender.about(sender.run_id, sender.actor, self.id)
        # Kept as text for `retry`, out of reach of later changes to the caller's objects.
        self._original = self._reporter.emit("packet.created", details) or details

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.id}>"

    def retry(
        self, target: Speaker[Any] | str | None = None, objective: str | None = None, **changes: Unpack[PacketFields]
    ) -> Self:
        """Send the packet again, with any changes, as a new one that is linked to this attempt."""
        changed = packet_details(changes)
        earlier = decode(self._original)["details"] if isinstance(self._original, bytes) else self._original
        details = {name: value for name, value in earlier.items() if name != "checksum"} | changed
        details["meta"] = {**earlier.get("meta", {}), "retryOf": self.id, **changed.get("meta", {})}
        if target is not None:
            details["target"] = _name(target)
        if objective is not None:
            details["objective"] = objective
        return type(self)(self._reporter, details)

    def assign(self, target: Speaker[Any] | str) -> None:
        """Address the packet to another agent."""
        self._reporter.emit("packet.assigned", {"target": _name(target)})

    def cancel(self, reason: str | None = None) -> None:
        """Call the work off. A worker that has already started finds out when it next asks Transom."""
        self._reporter.emit("packet.terminal", {"finalStatus": "cancelled", "resultSummary": reason})

    def compensate(self, note: str) -> None:
        """Say that the work's side effects were undone, which frees its idempotency key."""
        self._reporter.emit("packet.compensated", {"note": note})

    def verify(self, verdict: Verdict, notes: str | None = None, *, verifier: str | None = None) -> None:
        """Record the sender's own check of the result. The worst of all verifiers' verdicts counts."""
        details = {"verifierId": verifier or self._reporter.actor, "verdict": verdict, "notes": notes}
        self._reporter.emit("verification.verdict", details)

    async def _wait(self, timeout: float | None) -> Outcome:
        return await within(timeout, wait_for_outcome(self._reporter, self.id), f"Packet {self.id} had not ended")


class Speaker(Generic[PacketT]):
    """An agent, by itself or at work on a packet."""

    _packet_type: type[PacketT]

    def __init__(self, reporter: Reporter, name: str) -> None:
        self.name = name
        self._reporter = reporter

    def say(self, text: str, *, to: Speaker[Any] | str | None = None) -> None:
        """Post a message in the conversation of the agent's room."""
        self._reporter.emit("message.posted", {"text": text, "to": None if to is None else _name(to)})

    def hand_off(self, target: Speaker[Any] | str, objective: str, **fields: Unpack[PacketFields]) -> PacketT:
        """Send a packet, and return at once. Give the receiver its `id`, by whatever means the app has."""
        details = {"source": self.name, "target": _name(target), "objective": objective, **packet_details(fields)}
        return self._packet_type(self._reporter, self._inherit(details))

    def _inherit(self, details: Json) -> Json:
        return details


class BaseAgent(Speaker[PacketT]):
    def __init__(self, run: Reporter, name: str, room: str | None, role: str | None) -> None:
        super().__init__(run.about(run.run_id, name), name)
        self._joining = joining(room, role)
        if self._joining:
            self._reporter.emit("agent.joined", self._joining)

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.name}>"


def joining(room: str | None, role: str | None) -> Json:
    return {"room": room, "role": role} if room or role else {}


class BaseWork(Speaker[PacketT]):
    def __init__(self, reporter: Reporter, view: Json) -> None:
        super().__init__(reporter.about(view["runId"], view["owner"], view["packetId"]), view["owner"])
        self.id: str = view["packetId"]
        self.run_id: str = view["runId"]
        self.objective: str | None = view.get("objective")
        self.payload: Any = view.get("payload")
        self.constraints: Sequence[str] = tuple(view.get("constraints") or ())
        self.findings = Outcome.from_view(view).findings
        # Every field of the packet as it stood when it was accepted, under the protocol's names.
        self.packet = view
        self._pid = os.getpid()
        self._ended = False
        self._questions: list[Question] = []

    @classmethod
    async def _accept(cls, reporter: Reporter, packet: Link, options: AcceptOptions, joining: Json) -> Self:
        check_names(options, AcceptOptions.__annotations__)
        packet_id = str(getattr(packet, "id", packet))
        claiming = claim(reporter, packet_id, options, joining)
        return cls(reporter, await within(options.get("timeout"), claiming, f"Packet {packet_id} was not yet ours"))

    def __repr__(self) -> str:
        return f"<{type(self).__name__} of {self.name} on {self.id}>"

    def payload_as(self, kind: type[T]) -> T:
        """The payload as a pydantic model, a dataclass or any other type that pydantic validates."""
        return parse_as(kind, self.payload)

    @contextmanager
    def tool(self, name: str, summary: str | None = None) -> Iterator[None]:
        """Record the block as a call of a tool."""
        about = {"toolName": name, "callId": new_id()}
        self._reporter.emit("tool.invoked", {**about, "toolInputSummary": summary})
        status = "error"
        try:
            yield
            status = "ok"
        finally:
            self._reporter.emit("tool.returned", {**about, "toolStatus": status})

    def model_call(
        self, model: str, messages: Any = None, *, provider: str | None = None
    ) -> AbstractContextManager[ModelCall]:
        """Record the block as a call to a model. Report the reply and its tokens with `returned`."""
        return reported_model_call(self._reporter, model, messages, provider)

    def fail(self, message: str, **fields: Unpack[ResultFields]) -> None:
        """End the work as failed. That frees the idempotency key, so it must have had no effect."""
        self._end("packet.terminal", {"finalStatus": "failed", "errorMessage": message, **result_details(fields)})

    def block(self, message: str, **fields: Unpack[ResultFields]) -> None:
        """End the work as blocked by something outside it, which `needs` can name."""
        self._end("packet.terminal", {"finalStatus": "blocked", "errorMessage": message, **result_details(fields)})

    def reject(self, reason: str, *, needs: Texts = ()) -> None:
        """Decline the packet as a bad handoff. `needs` says what must be clarified."""
        self._end("packet.rejected", {"reason": reason, "needs": listed(needs)})

    def _inherit(self, details: Json) -> Json:
        inherited = {"parentPacketId": self.id, "taskId": self.packet.get("taskId")}
        if constraints := [*self.constraints, *details.get("constraints", ())]:
            details["constraints"] = list(dict.fromkeys(constraints))
        return inherited | details

    def _end(self, kind: str, details: Json) -> None:
        if self._ended:
            raise RuntimeError(f"The work on packet {self.id} has already ended")
        self._ended = True
        settled = {question.id for question in self._questions if not question.is_open}
        for escalation_id in {question.id for question in self._questions} - settled:
            self._reporter.emit("escalation.withdrawn", {"escalationId": escalation_id})
        self._reporter.emit(kind, details)

    def _complete(self, output: Any, fields: ResultFields) -> None:
        details: Json = {"finalStatus": "completed", "output": output}
        try:
            details |= result_details(fields)
        finally:
            # The work is done even if this call has a misspelt keyword, so its error must not fail the packet.
            self._end("packet.terminal", details)

    async def _outcome(self) -> Outcome:
        try:
            return Outcome.from_view(await answered(self._reporter, find_packet(self._reporter, self.id)))
        except TransomError as error:
            # Raising here would invite a task queue to do the finished work again.
            log.warning("There is no verdict on packet %s yet: %s", self.id, error)
            return Outcome(self.id, "acknowledged", "unknown")

    async def _decided(self, question: Question) -> Decision:
        if self._ended:
            raise RuntimeError(f"The work on packet {self.id} has already ended")
        self._questions.append(question)
        return await question.decided(self._check_still_owned)

    async def _check_still_owned(self) -> None:
        """The sender may have cancelled or reassigned the packet while the person was thinking."""
        connection = self._reporter.connection
        await connection.outbox.drained()
        view = await connection.packet(self.id) or await find_packet(self._reporter, self.id)
        check_still_owned(self._reporter, view, self.packet["ownerClaimId"])

    def _leave(self, error: BaseException | None) -> None:
        if self._ended or os.getpid() != self._pid:
            return
        if error is None:
            self._complete(None, {})
        else:
            self.fail(str(error) or type(error).__name__, error_code=type(error).__name__)
