"""Storing approval rules, and applying them to open requests. All of it happens under the project's lock."""

from collections.abc import Collection, Iterable
from typing import Any

from django.dispatch import receiver

from dashboard.accounts import audit
from dashboard.accounts.deciders import rooms_concerned
from dashboard.approvals.models import RuleRow
from handoffs import clock
from handoffs.actions.escalations import raised
from handoffs.models import Project
from handoffs.protocol import decisions
from handoffs.protocol.approval_rules import EVERYONE, ApprovalRule
from handoffs.protocol.escalations import Escalation
from handoffs.protocol.events import Sender
from handoffs.protocol.json_values import brief, dump, fingerprint
from handoffs.protocol.refusals import Refused
from handoffs.queries.snapshots import Snapshot, uncommitted_snapshot
from handoffs.store.project_state import StoredProjectState
from handoffs.store.writer import completing, write

MOST_RULES = 100


def all_rules(project_id: int) -> list[ApprovalRule]:
    return [row.rule for row in RuleRow.objects.filter(project_id=project_id).order_by("name")]


def find_rule(project_id: int, name: str) -> ApprovalRule | None:
    row = RuleRow.objects.filter(project_id=project_id, name=name).first()
    return row.rule if row else None


def version_of(rule: ApprovalRule | None) -> str:
    return fingerprint(rule.view()) if rule else ""


def store_rule(project: Project, rule: ApprovalRule, author: Sender, based_on: str | None = None) -> None:
    """`based_on` is the `version_of` the rule that the author saw, for a form that must not undo another's change."""

    def work(project_state: StoredProjectState) -> None:
        before = find_rule(project.pk, rule.name)
        if version_of(before) == version_of(rule):
            return
        _check_unchanged(before, based_on)
        if before is None and RuleRow.objects.filter(project=project).count() >= MOST_RULES:
            raise Refused("invalid_rule", f"A project can have {MOST_RULES} approval rules at most.")
        RuleRow.objects.update_or_create(project=project, name=rule.name, defaults={"body": dump(rule.view())})
        _apply_to_all(project_state, [before, rule] if before else [rule])
        _audit(project, author, "changed approval rule" if before else "created approval rule", before, rule)

    write(project.pk, work)


def delete_rule(project: Project, name: str, author: Sender, based_on: str | None = None) -> bool:
    """False if there is no such rule."""

    def work(project_state: StoredProjectState) -> bool:
        if (before := find_rule(project.pk, name)) is None:
            return False
        _check_unchanged(before, based_on)
        # A request may have come under it by a move to another room, which it must not now escape.
        _apply_to_all(project_state, [before])
        RuleRow.objects.filter(project=project, name=name).delete()
        _audit(project, author, "deleted approval rule", before, None)
        return True

    return write(project.pk, work)


class Coverage:
    """Which of some rules cover the asker of a request, in the middle of a transaction."""

    def __init__(self, project_state: StoredProjectState, rules: Collection[ApprovalRule]) -> None:
        self._project_state, self._rules = project_state, rules
        self._runs: dict[str, tuple[Project, Snapshot | None]] = {}

    def of(self, escalation: Escalation) -> list[ApprovalRule]:
        names = {escalation.asker or EVERYONE}
        if not all(rule.covers(names) for rule in self._rules):
            if escalation.run_id not in self._runs:
                self._project_state.save()
                project = Project.objects.get(pk=self._project_state.project_id)
                self._runs[escalation.run_id] = project, uncommitted_snapshot(project, escalation.run_id)
            names |= rooms_concerned(*self._runs[escalation.run_id], escalation)
        return [rule for rule in self._rules if rule.covers(names)]


@receiver(completing)
def _apply_to_arrivals(project_state: StoredProjectState, **signal: Any) -> None:
    """To requests that were just raised, and to those that are open in a run in which an agent just joined a room."""
    events = (event for changes in project_state.saved for event in changes.events)
    # What a file restores is history, and meets the rules only if someone goes on to decide it.
    arrivals = [e for e in events if e.type in ("escalation.raised", "agent.joined") and "restoredAt" not in e.stamps]
    arrivals = [event for event in arrivals if project_state.run(event.run_id).waiting]
    if not arrivals or not (rules := all_rules(project_state.project_id)):
        return
    coverage = Coverage(project_state, rules)
    for event in arrivals:
        if event.type == "escalation.raised":
            _apply(project_state, coverage, [event.details["escalationId"]], event.received)
    joined = {event.run_id for event in arrivals if event.type == "agent.joined"}
    if joined and any(rule.asked_by != EVERYONE for rule in rules):
        waiting = raised(project_state.project_id).filter(status="open", run_id__in=joined)
        _apply(project_state, coverage, list(waiting.values_list("escalation_id", flat=True)), clock.now())


def _apply_to_all(project_state: StoredProjectState, rules: list[ApprovalRule]) -> None:
    waiting = raised(project_state.project_id).filter(status="open").values_list("escalation_id", flat=True)
    _apply(project_state, Coverage(project_state, rules), list(waiting), clock.now())


def _apply(project_state: StoredProjectState, coverage: Coverage, escalation_ids: Iterable[str], now: int) -> None:
    for escalation in filter(None, map(project_state.escalation, escalation_ids)):
        if escalation.state == "open" and (rules := coverage.of(escalation)):
            proposal = decisions.proposal_of(project_state, escalation)
            decisions.apply_rules(project_state, escalation, rules, proposal, now)


def _check_unchanged(stored: ApprovalRule | None, based_on: str | None) -> None:
    if based_on is None or based_on == version_of(stored):
        return
    if not based_on:
        raise Refused("changed", "There is already a rule of that name.")
    raise Refused("changed", f"Someone has {'changed' if stored else 'deleted'} this rule since you opened it.")


def _audit(
    project: Project, author: Sender, action: str, before: ApprovalRule | None, after: ApprovalRule | None
) -> None:
    versions = {label: rule for label, rule in (("Was", before), ("Is", after)) if rule}
    detail = "\n".join(f"{label}: {brief(rule.view(), 14_000)}" for label, rule in versions.items())
    name = next(iter(versions.values())).name
    audit.note(project, audit.signature(author.name, author.id), action, name, detail)
