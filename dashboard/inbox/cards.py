"""A request as people see it: the card that the inbox and the run page share."""

from dataclasses import dataclass, field
from datetime import datetime
from functools import cached_property, lru_cache
from itertools import islice
from typing import Any

from django.utils.safestring import SafeString

from dashboard.accounts.access import Viewer
from dashboard.accounts.deciders import check_may_decide, deciders_of
from dashboard.display import json_exact
from dashboard.inbox.claude_code import Prompt, prompt_of
from dashboard.inbox.upstream import Upstream, upstream_of
from handoffs.formats.claude_code import overruled_basis
from handoffs.models import Project
from handoffs.protocol.decisions import Decider
from handoffs.protocol.escalations import Approval, Escalation, proof_of
from handoffs.protocol.json_values import Json, brief, exactly
from handoffs.protocol.packets import Packet
from handoffs.protocol.refusals import Refused
from handoffs.queries.snapshots import Snapshot, snapshot
from handoffs.store import log
from handoffs.store.placements import placements
from rooms.assignment import assign_rooms
from rooms.runbooks import markdown, runbooks_for

MOST_CHANGES = 200
_CARD_LINES, _CARD_CHARACTERS = 9, 500
_TONES = {"open": "approval", "rejected": "failed", "expired": "unacknowledged"}


@dataclass(frozen=True)
class Asked:
    question: SafeString
    proposal: json_exact.Shown | None
    preview: SafeString
    prompt: Prompt | None


@dataclass(frozen=True)
class Answer:
    note: SafeString
    by_token: bool
    """A token can be given a person's name, and must not pass for them."""
    no_proof: str = ""
    changes: list[json_exact.Change] = field(default_factory=list)
    approved: json_exact.Shown | None = None
    preview: SafeString | None = None


@dataclass
class Request:
    """An escalation with all that a person needs to judge it, each part read when a template asks for it."""

    viewer: Viewer
    escalation: Escalation
    has_deciders: bool = True
    """False if no room of the project names its deciders, which spares a list a query for each row."""

    @property
    def project(self) -> Project:
        return self.viewer.project

    @property
    def draft_key(self) -> str:
        """What the keys of its forms' drafts start with."""
        return f"request/{self.project.pk}/{self.escalation.raised_seq}/{self.escalation.opened}/"

    @property
    def is_open(self) -> bool:
        return self.escalation.state == "open"

    @property
    def tone(self) -> str:
        return _TONES.get(self.escalation.state, "done")

    @property
    def outcome(self) -> str:
        has_answers = self.escalation.decision == "edit" and self.asked.prompt and self.asked.prompt.questions
        words = {"edit": "Approved with answers" if has_answers else "Approved with changes"}
        return (
            "Needs approval"
            if self.is_open
            else words.get(self.escalation.decision or "", self.escalation.state.title())
        )

    @property
    def title(self) -> SafeString:
        return json_exact.prose(brief(" ".join(self.escalation.question.split()), 200) or "A request with no question")

    @property
    def asker(self) -> SafeString:
        return json_exact.prose(self.escalation.asker or "An unnamed agent")

    @cached_property
    def asked(self) -> Asked:
        """While it is open, with the latest edit as its proposal: that is what Approve approves."""
        return _asked(self.project.pk, self.project.created_at, self.escalation.raised_seq, self.proposal_seq)

    @property
    def proposal_seq(self) -> int | None:
        return (self.is_open and self.escalation.edited_seq) or self.escalation.raised_seq

    @cached_property
    def edit(self) -> Answer | None:
        """Someone's edit that waits for the other approvals."""
        return self._said_at(self.escalation.edited_seq) if self.is_open and self.escalation.edited_seq else None

    @cached_property
    def approvals(self) -> list[tuple[Approval, SafeString]]:
        """Each with its note, where several are needed."""
        each = self.escalation
        if each.required.approvals == 1:
            return []
        settled = {event.seq: event for event in log.find(self.project.pk, "seq", [each.settled_seq or 0])}
        return [(approval, self._said_at(approval.seq).note) for approval in each.all_approvals(settled)]

    @property
    def takes_answers(self) -> bool:
        """Whether it is a question that this viewer can answer with choices."""
        is_question = bool(self.asked.prompt and self.asked.prompt.questions)
        return is_question and self.is_open and "edit" in self.escalation.allow and not (self.edit or self.refusal)

    @property
    def withdrawn_because(self) -> str:
        """Only where Transom inferred it."""
        events = log.find(self.project.pk, "seq", [self.escalation.settled_seq or 0])
        return next((each.details.get("reason", "") for each in events if each.inferred), "")

    @property
    def was_overruled(self) -> bool:
        return bool(log.find_by_basis(self.project.pk, [overruled_basis(self.escalation.id)]))

    @property
    def has_approved(self) -> bool:
        return self.escalation.has_approval_of(Decider(self.viewer.sender).counts_as)

    @property
    def waits_for_viewer(self) -> bool:
        return self.is_open and not self.has_approved and not self.refusal

    def _said_at(self, seq: int | None) -> Answer:
        return _answer(self.project.pk, self.project.created_at, self.escalation.raised_seq, seq)

    @cached_property
    def answer(self) -> Answer | None:
        return self._said_at(self.escalation.settled_seq) if self.escalation.decision else None

    @property
    def preview(self) -> SafeString:
        """Of what was approved, if that is not what was asked."""
        return self.answer.preview if self.answer and self.answer.preview else self.asked.preview

    @property
    def grants(self) -> SafeString:
        """The authority that releasing a held packet hands over with its payload."""
        terms = self.packet.terms if self.packet else None
        if terms is None:
            return json_exact.prose("")
        parts = {
            "the use of": terms.tools,
            "the right to pass on": terms.delegable_tools,
            "sole control of": list(terms.owns.values()),
            "a budget of": [f"{name} {amount:,.15g}" for name, amount in terms.budget.items()],
        }
        return json_exact.prose("; ".join(f"{label} {', '.join(names)}" for label, names in parts.items() if names))

    @property
    def is_whole(self) -> bool:
        return self.asked.proposal is None or self.asked.proposal.whole

    @property
    def fits_a_card(self) -> bool:
        shown = self.asked.proposal
        small = shown is None or (shown.lines <= _CARD_LINES and shown.characters <= _CARD_CHARACTERS)
        is_plain = not self.edit and self.escalation.decision != "edit" and not (shown and shown.cautions)
        return small and is_plain and not self.asked.prompt and len(self.asked.question) <= _CARD_CHARACTERS

    @cached_property
    def run(self) -> Snapshot | None:
        return snapshot(self.project, self.escalation.run_id)

    @property
    def packet(self) -> Packet | None:
        return self.run.packets.get(self.escalation.packet_id or "") if self.run else None

    @cached_property
    def upstream(self) -> Upstream | None:
        if self.run is None:
            return None
        return upstream_of(self.run.escalations.get(self.escalation.id, self.escalation), self.run.lineage)

    @cached_property
    def runbooks(self) -> list[tuple[str, SafeString]]:
        """Those of the agent who will act and of its room: a held packet's receiver, otherwise the one who asks."""
        agent = self.packet.target if self.escalation.at_gate and self.packet else self.escalation.asker
        if self.run is None or agent is None:
            return []
        room = assign_rooms(self.run, placements(self.project.pk)).get(agent, agent)
        found = runbooks_for(self.project.pk, room, [agent])
        return [(f"{each.subject} {each.name}", markdown(each.text)) for each in found]

    @cached_property
    def refusal(self) -> str:
        """Why this viewer may not decide, or nothing."""
        if not self.viewer.may_decide:
            return "You can read this, but deciding takes the approver role."
        try:
            if self.has_deciders:
                check_may_decide(self.project, self.escalation, self.viewer.user)
        except Refused as refusal:
            return refusal.message
        return ""

    @cached_property
    def deciders(self) -> dict[str, list[str]]:
        return deciders_of(self.project, self.escalation)


def details_of(project_id: int, seq: int | None) -> Json:
    return next((event.details for event in log.find(project_id, "seq", [seq or 0])), {})


# An event never changes and may be megabytes long, so a live page reads it once. `_born` tells apart two projects
# that were given the same id.
@lru_cache(maxsize=256)
def _asked(project_id: int, _born: datetime, seq: int | None, proposal_seq: int | None) -> Asked:
    details = details_of(project_id, seq)
    proposal = (details if proposal_seq == seq else details_of(project_id, proposal_seq)).get("proposal")
    shown = None if proposal is None else json_exact.show(proposal)
    prompt = prompt_of(details.get("proposalSchema"), proposal) if shown and shown.whole else None
    return Asked(
        json_exact.prose(
            details.get("question", "").strip() or "A request with no question", json_exact.WHOLE_CHARACTERS
        ),
        shown,
        _preview(prompt.gist if prompt else proposal),
        prompt,
    )


@lru_cache(maxsize=256)
def _answer(project_id: int, _born: datetime, raised_seq: int | None, seq: int | None) -> Answer:
    decided = next(iter(log.find(project_id, "seq", [seq or 0])), None)
    details, by_token = (decided.details, decided.sender_id.startswith("token:")) if decided else ({}, False)
    note = json_exact.prose(details.get("note", ""), json_exact.WHOLE_CHARACTERS)
    no_proof = proof_of(decided).get("noProof", "") if decided else ""
    if details.get("decision") != "edit":
        return Answer(note, by_token, no_proof)
    approved = details.get("proposal")
    changes = list(
        islice(json_exact.changes(details_of(project_id, raised_seq).get("proposal"), approved), MOST_CHANGES)
    )
    return Answer(note, by_token, no_proof, changes, json_exact.show(approved), _preview(approved))


def _preview(proposal: Any) -> SafeString:
    return json_exact.prose("" if proposal is None else exactly(proposal, 140).replace("\n", " "))
