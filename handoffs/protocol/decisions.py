"""Deciding a request, under the approval rules that bind it."""

from collections.abc import Collection
from typing import Any

from msgspec import Struct

from handoffs.protocol import apply
from handoffs.protocol.approval_rules import ApprovalRule, Requirement, rules_in
from handoffs.protocol.escalations import Approver, Escalation, check_decision
from handoffs.protocol.events import APPROVAL_ADDED, RULES_APPLIED, TRANSOM, Sender
from handoffs.protocol.json_values import Json, dump, same
from handoffs.protocol.project_state import ProjectState
from handoffs.protocol.refusals import Refused
from handoffs.protocol.server_events import expire, tell


class Choice(Struct, frozen=True):
    decision: str
    note: str | None = None
    proposal: Any = None
    revision: int | None = None
    """The revision that the decider saw."""


class Decider(Struct, frozen=True):
    sender: Sender
    maker: Approver | None = None
    """The person who made the token, if the sender is one and that is known."""

    @property
    def counts_as(self) -> Approver:
        return self.maker or Approver(self.sender.id, self.sender.name)


def decide(
    project_state: ProjectState,
    escalation: Escalation,
    rules: Collection[ApprovalRule],
    decider: Decider,
    choice: Choice,
    now: int,
    arrived: int | None = None,
) -> bool:
    """False if it is no longer open. Raises Refused. `rules` are the project's that cover its asker.

    `arrived` is when the decision reached Transom, if it has had to wait since.
    """
    expire(project_state, escalation, arrived or now)
    if escalation.state != "open":
        return False
    standing = proposal_of(project_state, escalation)
    apply_rules(project_state, escalation, rules, standing, now)
    is_edit = choice.decision == "edit"
    required = escalation.required
    if is_edit and choice.proposal is not None:
        required = required_of_edit(escalation, _rules_met(project_state, escalation), choice.proposal)

    _check_decider(project_state, escalation, required, decider.sender)
    _check_revision(escalation, choice.revision)
    repeats_proposal = choice.decision == "approve" and same(choice.proposal, standing)
    proposal = None if repeats_proposal else choice.proposal
    check_decision(escalation, choice.decision, choice.note, proposal, _schemas(project_state, escalation))
    if is_edit:
        check_edit_allowed(required)
        apply_rules(project_state, escalation, (), proposal, now)
    elif choice.decision == "approve" and escalation.has_approval_of(decider.counts_as):
        who = decider.counts_as.name
        raise Refused("already_approved", f"{who} has already approved this request. It waits for someone else.")

    details: Json = {
        "decision": choice.decision,
        "note": choice.note or None,
        "proposal": proposal if is_edit else None,
    }
    if decider.maker:
        details |= {"makerId": decider.maker.id, "makerName": decider.maker.name}
    earlier = 0 if is_edit else len(escalation.counted)
    settles = choice.decision in ("reject", "respond") or earlier + 1 >= required.approvals
    if choice.decision == "approve" and escalation.edited_seq:
        # To the agent, the last approval of someone's edit is an edit: it must not act on what it proposed.
        details |= {
            "decision": "edit" if settles else "approve",
            "proposal": standing,
            "editedBy": escalation.edited_by,
        }
    stated = {key: value for key, value in details.items() if value is not None}
    kind = "escalation.decided" if settles else APPROVAL_ADDED
    # The record must not show a decision after the expiry that it beat.
    at = arrived if escalation.expires is not None and escalation.expires <= now else None
    tell(project_state, kind, escalation, decider.sender, now, stated, at)
    return True


def proposal_of(project_state: ProjectState, escalation: Escalation) -> Any:
    """What an approval would approve: the latest edit, or else what the agent proposed."""
    return project_state.event(escalation.edited_seq or escalation.raised_seq or 0).details.get("proposal")


def apply_rules(
    project_state: ProjectState, escalation: Escalation, rules: Collection[ApprovalRule], proposal: Any, now: int
) -> None:
    """Add rules to those that an open request has met, and log which of them bind it, if that has changed.

    Rules that do not bind it are logged too, so that an edit meets them even if they have been deleted by then.
    """
    logged = _rules_met(project_state, escalation)
    binding, exempting = rules_in(logged.get("binding", ())), rules_in(logged.get("exempting", ()))
    met = {dump(each.view()) for each in (*binding, *exempting)}
    added = [each for each in rules if dump(each.view()) not in met]
    now_binding, now_exempting = list(binding), list[ApprovalRule]()
    for rule in (*exempting, *added):
        (now_binding if rule.binds(proposal) else now_exempting).append(rule)
    if added or len(now_binding) > len(binding):
        details = {"binding": [each.view() for each in now_binding], "exempting": [e.view() for e in now_exempting]}
        tell(project_state, RULES_APPLIED, escalation, TRANSOM, now, details)


def required_of_edit(escalation: Escalation, rules_met: Json, proposal: Any) -> Requirement:
    """`rules_met` is the details of the event at its `rules_seq`."""
    exempting = rules_in(rules_met.get("exempting", ()))
    return escalation.required.tightened([each for each in exempting if each.binds(proposal)])


def check_edit_allowed(required: Requirement) -> None:
    if not required.allow_edit:
        raise Refused("invalid_decision", f"Under {_named(required)}, such a proposal cannot come from an edit.")


def _rules_met(project_state: ProjectState, escalation: Escalation) -> Json:
    return project_state.event(escalation.rules_seq).details if escalation.rules_seq else {}


def _check_decider(project_state: ProjectState, escalation: Escalation, required: Requirement, sender: Sender) -> None:
    if not required.rules:
        return
    if required.people_only and sender.id.startswith("token:"):
        raise Refused("forbidden", f"Under {_named(required)}, only people who are signed in may decide: no token.")
    packet = project_state.packet(escalation.packet_id or "") if escalation.at_gate else None
    asking = project_state.event(packet.terms.seq if packet and packet.terms else escalation.raised_seq or 0)
    if asking.sender_id == sender.id:
        raise Refused("forbidden", f"Under {_named(required)}, the token that asked cannot decide.")


def _check_revision(escalation: Escalation, seen: int | None) -> None:
    if seen is None and escalation.edited_seq:
        message = f"{escalation.edited_by} has edited this request. Read it, and name its revision in your decision."
        raise Refused("stale_revision", message)
    if seen not in (None, escalation.revision):
        by = f"{escalation.edited_by} has edited this request" if escalation.edited_seq else "This request is unedited"
        raise Refused("stale_revision", f"{by}: it is at revision {escalation.revision}, not {seen}. Read it again.")


def _schemas(project_state: ProjectState, escalation: Escalation) -> list[Any]:
    if escalation.at_gate and (packet := project_state.packet(escalation.packet_id or "")) and packet.terms:
        contracts = apply.contracts_of(project_state, packet.terms.ruling)
        return [each.body["payloadSchema"] for each in contracts if "payloadSchema" in each.body]
    asked = project_state.event(escalation.raised_seq or 0).details
    return [asked["proposalSchema"]] if "proposalSchema" in asked else []


def _named(required: Requirement) -> str:
    return f"the approval rule{'s' * (len(required.rules) > 1)} {' and '.join(required.rules)}"
