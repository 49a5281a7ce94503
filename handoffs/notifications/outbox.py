"""Noting what a rule wants told, in the transaction in which it happened, so that a crash loses none."""

from collections.abc import Collection, Iterator
from typing import Any, NamedTuple

from django.dispatch import receiver

from handoffs import clock
from handoffs.actions.deletion import deleting
from handoffs.notifications.models import Delivery, Notice, Rule, Trigger
from handoffs.protocol.project_state import Changes
from handoffs.protocol.timestamps import SECOND
from handoffs.store import sql
from handoffs.store.project_state import StoredProjectState
from handoffs.store.writer import committing

REQUESTS, REMINDERS, PROBLEMS = "requests", "reminders", "problems"

QUIET = 10 * SECOND
"""A run's problems are told once this long has passed without another."""

_LONGEST_WARNING = 15 * 60 * SECOND
_ON_DELIVERY = {"rejected": Trigger.REJECTED, "unacknowledged": Trigger.UNACKNOWLEDGED}


class _Happening(NamedTuple):
    run_id: str
    topic: str
    trigger: Trigger
    subject: str
    due: int


@receiver(committing)
def _note_changes(project_state: StoredProjectState, **signal: Any) -> None:
    if project_state.quiet or not any(changes.packets or changes.escalations for changes in project_state.saved):
        return
    rules = list(sql.select(Rule, "id, triggers", project_state.project_id, "enabled", [True]))
    if not rules:
        return
    now = clock.now()
    occurrences = {each for changes in project_state.saved for each in _occurrences(changes, now)}
    notices = [
        Notice(rule_id=rule_id, **each._asdict())
        for rule_id, triggers in rules
        for each in occurrences
        if each.trigger in triggers
    ]
    Notice.objects.bulk_create(notices, ignore_conflicts=True)


@receiver(deleting)
def _forget_runs(project_id: int, run_ids: Collection[str], **signal: Any) -> None:
    for table in (Notice, Delivery):
        table.objects.filter(rule__project_id=project_id, run_id__in=run_ids).delete()


def _occurrences(changes: Changes, now: int) -> Iterator[_Happening]:
    """`not_before` marks what was restored from an export, which is history even when its deadline fires later."""
    raised = {event.seq for event in changes.events if event.type == "escalation.raised"}
    for each in changes.escalations.values():
        if each.raised_seq in raised and each.state == "open" and not each.not_before:
            yield _Happening(each.run_id, REQUESTS, Trigger.RAISED, each.id, now)
            if each.expires is not None:
                warning = min(_LONGEST_WARNING, (each.expires - each.opened) // 4)
                yield _Happening(each.run_id, REMINDERS, Trigger.EXPIRING, each.id, each.expires - warning)
    for packet in changes.packets.values():
        if packet.not_before:
            continue
        before, delivery = changes.states_before.get(packet.id), packet.state.delivery
        if delivery in _ON_DELIVERY and (before is None or before.delivery != delivery):
            yield _Happening(packet.run_id, PROBLEMS, _ON_DELIVERY[delivery], packet.id, now + QUIET)
        # Finding the first break takes the whole run, so this only asks for a look at it later.
        yield _Happening(packet.run_id, PROBLEMS, Trigger.FIRST_BREAK, "", now + QUIET)
