"""An escalation: a question for a person, and what may be answered."""

from typing import Any

from msgspec import Struct

from handoffs.protocol import timestamps
from handoffs.protocol.events import Event
from handoffs.protocol.json_schema import UnusableSchema, mismatch
from handoffs.protocol.json_values import Json
from handoffs.protocol.packets import Wait
from handoffs.protocol.refusals import Refused

DECISIONS = ("approve", "edit", "reject", "respond")
STATE_AFTER = {"approve": "approved", "edit": "approved", "reject": "rejected", "respond": "answered"}
STATES = ("open", "approved", "rejected", "answered", "expired", "withdrawn")


class Escalation(Struct, omit_defaults=True):
    """The proposal and the decision stay in the log, at `raised_seq` and `settled_seq`."""

    id: str
    run_id: str
    state: str
    raised_seq: int | None = None
    """None while only its withdrawal has arrived."""
    packet_id: str | None = None
    asker: str | None = None
    question: str = ""
    allow: list[str] = []
    at_gate: bool = False
    raised_at: int = 0
    opened: int = 0
    expires: int | None = None
    not_before: int = 0
    settled_seq: int | None = None
    settled: int | None = None
    withdrawn_at: int | None = None
    decision: str | None = None
    decided_by: str | None = None
    note: str = ""
    collected: bool = False

    @property
    def due(self) -> int | None:
        return max(self.expires, self.not_before) if self.state == "open" and self.expires is not None else None

    def wait(self) -> Wait:
        return Wait(self.raised_at, self.opened, self.settled, self.settled_seq or 0, self.withdrawn_at)

    def view(self, raised: Event, settled: Event | None) -> Json:
        asked, decision = raised.details, None
        if settled and self.decision:
            approved = {"approve": asked, "edit": settled.details}.get(self.decision, {})
            decision = {
                "decision": self.decision,
                "by": self.decided_by,
                "at": timestamps.iso(settled.at),
                "note": settled.details.get("note"),
                "proposal": approved.get("proposal"),
            }
        return {
            "escalationId": self.id,
            "runId": self.run_id,
            "packetId": self.packet_id,
            "state": self.state,
            "askedBy": self.asker,
            "question": asked.get("question"),
            "proposal": asked.get("proposal"),
            "proposalSchema": asked.get("proposalSchema"),
            "allow": self.allow,
            "raisedAt": timestamps.iso(self.opened),
            "expiresAt": None if self.expires is None else timestamps.iso(self.expires),
            "collected": self.collected,
            "decision": decision,
        }


def check_decision(escalation: Escalation, decision: str, note: str | None, proposal: Any, schemas: list[Any]) -> None:
    if decision not in escalation.allow:
        offered = ", ".join(escalation.allow) or "none"
        raise Refused("invalid_decision", f"This request cannot be answered with {decision}; it allows: {offered}.")
    if decision in ("reject", "respond") and not (note and note.strip()):
        raise Refused("invalid_decision", f"To {decision}, write a note that the agent can act on.")
    if decision == "approve" and proposal is not None:
        raise Refused("invalid_decision", "An approval takes the proposal as it is. To change it, decide with edit.")
    if decision == "edit":
        if proposal is None:
            raise Refused("invalid_decision", "An edit needs the new proposal.")
        for schema in schemas:
            try:
                found = mismatch(schema, proposal, "proposal")
            except UnusableSchema as error:
                raise Refused("invalid_decision", f"An edit cannot be checked against {error}") from None
            if found:
                raise Refused("invalid_decision", f"{found.message}.")
