"""A decision from a page or a token: checked, recorded and, if it completes an approval, signed in one transaction."""

import time

from dashboard.approvals import proofs
from dashboard.approvals.rules import Coverage, all_rules
from handoffs import arrivals, clock
from handoffs.actions.deadlines import earliest_arrivals
from handoffs.actions.escalations import find_escalation
from handoffs.actions.tokens import sender_of
from handoffs.ingest.submit import limits
from handoffs.models import Project, Token
from handoffs.protocol import decisions
from handoffs.protocol.decisions import Choice, Decider
from handoffs.protocol.escalations import Approver
from handoffs.protocol.events import PROOF, check_limits
from handoffs.protocol.json_values import Json
from handoffs.protocol.refusals import Refused
from handoffs.store.project_state import StoredProjectState
from handoffs.store.writer import release_connection, write


def token_decider(token: Token) -> Decider:
    return Decider(sender_of(token, "person"), Approver(token.maker_id, token.maker_name) if token.maker_id else None)


def decide(project: Project, escalation_id: str, decider: Decider, choice: Choice) -> tuple[bool, Json]:
    """Whether the request was still open, and its view now. Raises Refused."""
    check_limits({"details": {"note": choice.note, "proposal": choice.proposal}}, limits())
    arrived = arrivals.arrived_at()
    _wait_for_those_in_time(project, escalation_id, arrived)

    def work(project_state: StoredProjectState) -> tuple[bool, Json]:
        escalation = project_state.escalation(escalation_id)
        if escalation is None or escalation.raised_seq is None:
            raise Refused("not_found", f"This project has no escalation {escalation_id}.")
        rules = Coverage(project_state, all_rules(project.pk)).of(escalation) if escalation.state == "open" else []
        was_open = decisions.decide(project_state, escalation, rules, decider, choice, clock.now(), arrived)
        events = {seq: project_state.event(seq) for seq in escalation.seqs}
        if was_open and escalation.state == "approved":
            decided = events[escalation.settled_seq or 0]
            decided.stamps = decided.stamps | {PROOF: proofs.attest(project, escalation, events)}
        return was_open, escalation.view(events)

    return write(project.pk, work)


def _wait_for_those_in_time(project: Project, escalation_id: str, arrived: int) -> None:
    """A decision that is late must not overtake one that is not, and make the request expire."""
    escalation = find_escalation(project.pk, escalation_id) if arrivals.waiting_since_before(arrived) else None
    if escalation and escalation.expires is not None and escalation.expires <= arrived:
        while project.pk in earliest_arrivals(escalation.expires):
            release_connection()
            time.sleep(0.05)
