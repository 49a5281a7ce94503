"""A decision from a page or a token: checked, recorded and, if it completes an approval, signed in one transaction."""

from dashboard.approvals import proofs
from dashboard.approvals.rules import Coverage, all_rules
from handoffs import clock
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
from handoffs.store.writer import write


def token_decider(token: Token) -> Decider:
    return Decider(sender_of(token, "person"), Approver(token.maker_id, token.maker_name) if token.maker_id else None)


def decide(project: Project, escalation_id: str, decider: Decider, choice: Choice) -> tuple[bool, Json]:
    """Whether the request was still open, and its view now. Raises Refused."""
    check_limits({"details": {"note": choice.note, "proposal": choice.proposal}}, limits())

    def work(project_state: StoredProjectState) -> tuple[bool, Json]:
        escalation = project_state.escalation(escalation_id)
        if escalation is None or escalation.raised_seq is None:
            raise Refused("not_found", f"This project has no escalation {escalation_id}.")
        rules = Coverage(project_state, all_rules(project.pk)).of(escalation) if escalation.state == "open" else []
        was_open = decisions.decide(project_state, escalation, rules, decider, choice, clock.now())
        events = {seq: project_state.event(seq) for seq in escalation.seqs}
        if was_open and escalation.state == "approved":
            decided = events[escalation.settled_seq or 0]
            decided.stamps = decided.stamps | {PROOF: proofs.attest(project, escalation, events)}
        return was_open, escalation.view(events)

    return write(project.pk, work)
