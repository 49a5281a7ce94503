"""The requests for permission that a session has made, until its hooks show what became of each.

Claude Code shows its own dialog beside the hook, and does not hang up when that is answered. Nor does any hook tell of
a denial. So a request is over once its tool has run or its agent has stopped.
"""

from collections.abc import Callable

from msgspec import Struct

from handoffs.formats.claude_code.agents import Roster
from handoffs.formats.claude_code.entries import Asked, Called, Replied, Returned
from handoffs.formats.claude_code.state import Job, Mark
from handoffs.formats.lenient_json import event, fields, text
from handoffs.protocol.json_values import Json, fingerprint

IN_THE_TERMINAL = "It was answered in the terminal."
_KEPT = 200


class Use(Struct):
    """Of a tool, from its PreToolUse on."""

    call: str | None
    agent_id: str | None
    tool: str
    input: str
    """A fingerprint."""
    request: str | None = None
    """The escalation's id. The fields after it are set with it."""
    actor: str = ""
    packet: str | None = None
    forbidden: bool = False
    """The inbox denied or edited this input."""


class Uses(Struct):
    open: list[Use] = []


def overruled_basis(escalation_id: str) -> str:
    """Of the event that says that the tool ran as proposed, although the inbox decided otherwise."""
    return f"{escalation_id}/overruled"


class Requests:
    def __init__(self, roster: Roster, tell: Callable[..., None]) -> None:
        """`tell` takes a basis, a mark and events."""
        self._roster, self._tell = roster, tell

    @property
    def _uses(self) -> Uses:
        return self._roster.note("uses", Uses)

    def called(self, call: Called, agent_id: str | None) -> None:
        if all(use.call != call.id for use in self._uses.open):
            self._add(Use(call.id, agent_id, call.tool, fingerprint(call.input)))

    def asked(self, asked: Asked, request: str, agent_id: str | None, actor: str, packet: str | None) -> str | None:
        """Returns the packet that waits for it. The hook has no call id, so its call is known by the input."""
        given = fingerprint(fields(asked.input))
        alike = [e for e in self._uses.open if (e.agent_id, e.tool, e.request) == (agent_id, asked.tool, None)]
        # Another hook may have changed the input.
        use = next((each for each in alike if each.input == given), alike[0] if len(alike) == 1 else None)
        use = use or self._add(Use(None, agent_id, asked.tool, given))
        use.input, use.request, use.actor, use.packet = given, request, actor, packet
        job = self._job(use)
        return job.packet if job else packet

    def replied(self, reply: Replied, mark: Mark) -> None:
        for use in self._uses.open:
            if use.request == reply.request:
                use.forbidden = reply.denial is not None or fingerprint(reply.input) != use.input
                if reply.denial is not None:
                    self._deny(use, mark, reply.denial)

    def returned(self, result: Returned, given: Json, agent_id: str | None, mark: Mark) -> None:
        ran = fingerprint(given)
        same = [use for use in self._uses.open if use.call == result.id] or [
            use for use in self._uses.open if (use.call, use.agent_id, use.input) == (None, agent_id, ran)
        ]
        for use in same[:1]:
            self._close(use, mark, IN_THE_TERMINAL)
            if use.request and use.forbidden and use.input == ran and result.failure != "denied":
                self._tell(f"{use.request}/denied", mark)
                overruled = event("claude-code.overruled", use.packet, use.actor, escalationId=use.request)
                self._tell(overruled_basis(use.request), mark, overruled)

    def review(self, mark: Mark) -> None:
        """Withdraw the requests for subagents that have started, and those of subagents that were stopped."""
        for use in [each for each in self._uses.open if each.request]:
            wanted, own = self._job(use), self._roster.job(use.packet) if use.agent_id else None
            # While another subagent is expected, the one that started may be that one.
            if wanted and wanted.heard and not wanted.is_message and not self._roster.session.unstarted:
                self._withdraw(use, mark, IN_THE_TERMINAL)
            elif own and own.ended and own.ended.record == mark.record:
                self._close(use, mark, "Its agent had stopped.")

    def turn_ended(self, agent_id: str | None, mark: Mark, answered: bool) -> None:
        """`answered` if the agent went on to its last word, so that no tool of its can still be running."""
        for use in [each for each in self._uses.open if each.agent_id == agent_id]:
            self._end(use, mark, IN_THE_TERMINAL, answered)

    def session_ended(self, mark: Mark) -> None:
        for use in list(self._uses.open):
            self._end(use, mark, "The session ended.", False)

    def _end(self, use: Use, mark: Mark, reason: str, answered: bool) -> None:
        self._close(use, mark, reason)
        if use.request and not use.forbidden and (answered or self._job(use)):
            self._deny(use, mark, "Permission was not given.")

    def _deny(self, use: Use, mark: Mark, reason: str) -> None:
        if job := self._job(use):
            if not (job.heard or job.launched or job.ended):
                self._roster.refuse(job, Mark(mark.at, mark.record, "failed", text(reason)))
        elif use.call:
            outcome = {"toolName": use.tool, "toolStatus": "denied", "toolOutputSummary": text(reason, 500)}
            denied = event("tool.returned", use.packet, use.actor, callId=use.call, **outcome)
            self._tell(f"{use.request}/denied", mark, denied)

    def _close(self, use: Use, mark: Mark, reason: str) -> None:
        self._uses.open.remove(use)
        self._withdraw(use, mark, reason)

    def _withdraw(self, use: Use, mark: Mark, reason: str) -> None:
        if use.request:
            withdrawn = event("escalation.withdrawn", None, use.actor, escalationId=use.request, reason=reason)
            self._tell(f"{use.request}/withdrawn", mark, withdrawn)

    def _job(self, use: Use) -> Job | None:
        return self._roster.job(use.call and self._roster.packet_id(use.call))

    def _add(self, use: Use) -> Use:
        self._uses.open = [*self._uses.open[-_KEPT:], use]
        return use
