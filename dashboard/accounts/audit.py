"""The audit: who decided what, and who changed the rules. An entry is written in the transaction of its change."""

from typing import Any

from django.dispatch import receiver

from dashboard.accounts.models import AuditEntry
from handoffs.actions.contracts import contract_stored
from handoffs.models import Project
from handoffs.problems.answers import answered
from handoffs.protocol.contracts import Contract
from handoffs.protocol.events import APPROVAL_ADDED, Event, Sender
from handoffs.protocol.json_values import brief
from handoffs.store.project_state import StoredProjectState
from handoffs.store.writer import committing

_LONGEST_VALUE = 4_000
_LONGEST_DETAIL = 30_000  # A spreadsheet's cell holds 32,767 characters.
_DECIDED = {"approve": "approved", "edit": "edited and approved", "reject": "rejected", "respond": "answered"}


def note(project: Project, who: str, action: str, subject: str, detail: str = "") -> None:
    """`action` is a few fixed words in the past tense, such as "revoked token": the page filters by it."""
    _append(project.pk, who, action, subject, detail)


def _append(project_id: int, who: str, action: str, subject: str, detail: str) -> None:
    AuditEntry.objects.create(
        project_id=project_id,
        who=brief(who),
        action=action,
        subject=brief(subject, 500),
        detail=brief(detail, _LONGEST_DETAIL),
    )


def signature(name: str, sender_id: str) -> str:
    """A token can be given a person's name, and must not pass for them."""
    return f"{name} (token)" if sender_id.startswith("token:") else name


def _lines(facts: dict[str, Any]) -> str:
    """One line each, so that an agent's text cannot pose as another fact."""
    stated = ((name, brief(value, _LONGEST_VALUE)) for name, value in facts.items() if value is not None)
    return "\n".join(f"{name}: {' ↵ '.join(text.splitlines())}" for name, text in stated)


@receiver(contract_stored)
def _note_contract(project_id: int, contract: Contract, author: Sender, **signal: Any) -> None:
    body = brief(contract.body, _LONGEST_DETAIL)
    _append(project_id, signature(author.name, author.id), "stored contract", contract.ref, body)


@receiver(answered)
def _note_answer(project_id: int, person: Sender, action: str, subject: str, detail: str, **signal: Any) -> None:
    _append(project_id, signature(person.name, person.id), action, subject, detail)


@receiver(committing)
def _note_judgements(project_state: StoredProjectState, **signal: Any) -> None:
    for changes in project_state.saved:
        for event in changes.events:
            if event.type in ("escalation.decided", APPROVAL_ADDED):
                _note_event(project_state, event, *_decision(project_state, event))
            elif event.type == "verification.verdict" and event.origin == "person":
                facts = {"Verdict": event.details.get("verdict"), "Note": event.details.get("notes") or None}
                _note_event(project_state, event, "gave verdict", event.packet_id or "", facts)


def _decision(project_state: StoredProjectState, event: Event) -> tuple[str, str, dict[str, Any]]:
    """What was asked is copied, because retention may delete the run."""
    details = event.details
    escalation = project_state.escalation(details["escalationId"])
    assert escalation is not None and escalation.raised_seq is not None
    asked, is_last = project_state.event(escalation.raised_seq).details, event.type != APPROVAL_ADDED
    decision = "approve" if "editedBy" in details else details["decision"]
    others = escalation.counted if is_last and escalation.state == "approved" else []
    facts = {
        "Proposed": asked.get("proposal"),
        "Approved instead": details.get("proposal"),
        "Edited by": details.get("editedBy"),
        "Note": details.get("note"),
        "Token made by": details.get("makerName"),
        "Also approved by": ", ".join(each.approver.name for each in others) or None,
        "Rules": ", ".join(escalation.required.rules) or None,
        "Asked by": escalation.asker,
        "Request": escalation.id,
        "Handoff": event.packet_id,
    }
    action = _DECIDED[decision] if is_last else "edited" if decision == "edit" else "gave one approval"
    return action, asked.get("question") or escalation.id, facts


def _note_event(
    project_state: StoredProjectState, event: Event, action: str, subject: str, facts: dict[str, Any]
) -> None:
    who = signature(event.sent_by, event.sender_id)
    if "restoredAt" in event.stamps:
        # Transom did not witness it, and a file can name anyone.
        facts = {"The file says": f"{who} {action} at {event.view()['timestamp']}", **facts}
        who, action = "an admin's import", "restored from a file"
    _append(project_state.project_id, who, action, subject, _lines(facts | {"Run": event.run_id}))
