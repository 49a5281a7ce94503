"""An escalation: a question for a person, and what may be answered."""

from collections.abc import Mapping
from typing import Any

from msgspec import Struct

from handoffs.protocol import timestamps
from handoffs.protocol.approval_rules import Requirement, rules_in
from handoffs.protocol.events import PROOF, Event
from handoffs.protocol.json_schema import UnusableSchema, mismatch
from handoffs.protocol.json_values import Json
from handoffs.protocol.packets import Wait
from handoffs.protocol.refusals import Refused

DECISIONS = ("approve", "edit", "reject", "respond")
STATE_AFTER = {"approve": "approved", "edit": "approved", "reject": "rejected", "respond": "answered"}
STATES = ("open", "approved", "rejected", "answered", "expired", "withdrawn")


class Approver(Struct, frozen=True):
    """Whom an approval counts for: a person, or a token that no known person made."""

    id: str
    name: str

    @property
    def identity(self) -> str:
        """Such tokens are told apart by name, since one that is replaced usually keeps it."""
        return f"token named {self.name}" if self.id.startswith("token:") else self.id


class Approval(Struct, frozen=True, omit_defaults=True):
    approver: Approver
    by: str
    at: int
    seq: int
    by_token: bool = False
    imported: bool = False

    @classmethod
    def of(cls, event: Event) -> "Approval":
        details = event.details
        approver = Approver(details.get("makerId", event.sender_id), details.get("makerName", event.sent_by))
        by_token, imported = event.sender_id.startswith("token:"), "restoredAt" in event.stamps
        return cls(approver, event.sent_by, event.at, event.seq, by_token, imported)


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
    required: Requirement = Requirement()
    rules_seq: int | None = None
    """The latest event that lists the rules it has met."""
    approvals: list[Approval] = []
    """Those that left it open, since its latest edit."""
    revision: int = 1
    edited_seq: int | None = None
    """The latest edit that left it open."""
    edited_by: str | None = None

    @property
    def due(self) -> int | None:
        return max(self.expires, self.not_before) if self.state == "open" and self.expires is not None else None

    def wait(self) -> Wait:
        return Wait(self.raised_at, self.opened, self.settled, self.settled_seq or 0, self.withdrawn_at)

    @property
    def seqs(self) -> list[int]:
        """The events that hold what was asked and what was said about it."""
        seqs = (self.raised_seq, self.edited_seq, *(each.seq for each in self.approvals), self.settled_seq)
        return sorted({seq for seq in seqs if seq})

    @property
    def counted(self) -> list[Approval]:
        """A file can name anyone, so the approvals in it count for nothing towards a decision that is made here."""
        return [each for each in self.approvals if not each.imported]

    def has_approval_of(self, approver: Approver) -> bool:
        return any(each.approver.identity == approver.identity for each in self.counted)

    def all_approvals(self, events: Mapping[int, Event]) -> list[Approval]:
        settled = events.get(self.settled_seq or 0)
        earlier = self.approvals if settled and "restoredAt" in settled.stamps else self.counted
        return [*earlier, Approval.of(settled)] if settled and self.state == "approved" else earlier

    def approved_proposal(self, events: Mapping[int, Event]) -> Any:
        seq = {"approve": self.raised_seq, "edit": self.settled_seq}.get(self.decision or "")
        return events[seq].details.get("proposal") if seq else None

    def add_approval(self, event: Event) -> None:
        if event.details["decision"] == "edit":
            self.approvals, self.revision = [], self.revision + 1
            self.edited_seq, self.edited_by = event.seq, event.sent_by
            # Even if the agent offered only an edit: the others have to be able to agree to this one.
            self.allow = [each for each in DECISIONS if each in (*self.allow, "approve")]
        self.approvals = [*self.approvals, Approval.of(event)]

    def meet_rules(self, event: Event) -> None:
        binding = rules_in(event.details["binding"])
        self.required, self.rules_seq = self.required.tightened(binding), event.seq
        if not self.required.allow_edit:
            self.allow = [each for each in self.allow if each != "edit"]
        if self.required.people_only:
            self.approvals = [each for each in self.approvals if not each.by_token]
        for rule in binding:
            if rule.expires_in_ms is not None:
                expires = event.received + rule.expires_in_ms * timestamps.MILLISECOND
                self.expires = expires if self.expires is None else min(self.expires, expires)

    def view(self, events: Mapping[int, Event]) -> Json:
        """`events` holds those of `seqs`."""
        asked, settled, decision = events[self.raised_seq or 0].details, events.get(self.settled_seq or 0), None
        standing = events[self.edited_seq].details if self.edited_seq and self.state == "open" else asked
        if settled and self.decision:
            decision = {
                "decision": self.decision,
                "by": self.decided_by,
                "at": timestamps.iso(settled.at),
                "note": settled.details.get("note"),
                "proposal": self.approved_proposal(events),
                "proof": None,
                "noProof": None,
                **(proof_of(settled) if self.state == "approved" else {}),
            }
        return {
            "escalationId": self.id,
            "runId": self.run_id,
            "packetId": self.packet_id,
            "state": self.state,
            "askedBy": self.asker,
            "question": asked.get("question"),
            "proposal": standing.get("proposal"),
            "proposalSchema": asked.get("proposalSchema"),
            "allow": self.allow,
            "raisedAt": timestamps.iso(self.opened),
            "expiresAt": None if self.expires is None else timestamps.iso(self.expires),
            "collected": self.collected,
            "revision": self.revision,
            "rules": list(self.required.rules),
            "approvals": [{"by": each.by, "at": timestamps.iso(each.at)} for each in self.all_approvals(events)],
            "approvalsNeeded": self.required.approvals,
            "decision": decision,
        }


def proof_of(approving: Event) -> Json:
    """Either `proof`, or why there is `noProof`."""
    if "restoredAt" in approving.stamps:
        return {"noProof": "The decision came in an import, so this installation did not witness it."}
    stamped: Json = approving.stamps.get(PROOF, {"noProof": "It was approved before Transom signed approvals."})
    return stamped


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
