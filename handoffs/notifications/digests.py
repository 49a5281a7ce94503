"""Turning notices into messages: one for all that a rule has to say about a run, and only what is still true."""

from django.db import transaction
from django.db.models import Exists, Max, Min, OuterRef, Q

from handoffs.notifications.items import Address, compose
from handoffs.notifications.models import Delivery, Notice, Rule
from handoffs.notifications.outbox import PROBLEMS, QUIET, REMINDERS, REQUESTS
from handoffs.protocol.json_values import dump
from handoffs.protocol.timestamps import SECOND
from handoffs.queries.snapshots import snapshot
from handoffs.store import sql

_RUNS_A_TURN = 50
_LONGEST_STORM = 120 * SECOND
_LEAST_GAP = {REQUESTS: 10 * SECOND, REMINDERS: 10 * SECOND, PROBLEMS: 60 * SECOND}
_KEPT = 30 * 86_400 * SECOND


def gather(now: int, address: Address) -> bool:
    """Make a delivery of each group of notices that is ready. Returns whether there may be more."""
    if not Notice.objects.filter(due__lte=now).exists():
        return False
    ready = [group for topic in _LEAST_GAP for group in _ready(topic, now)]
    for rule_id, run_id, topic in ready:
        if rule := Rule.objects.select_related("project").filter(pk=rule_id).first():
            _digest(rule, run_id, topic, now, address)
    return len(ready) >= _RUNS_A_TURN


def _ready(topic: str, now: int) -> list[tuple[int, str, str]]:
    same = {"rule": OuterRef("rule"), "run_id": OuterRef("run_id"), "topic": topic}
    just_told = Delivery.objects.filter(**same, created__gt=now - _LEAST_GAP[topic])
    notices = Notice.objects.filter(~Exists(just_told), topic=topic, due__lte=now + QUIET)
    groups = notices.values("rule_id", "run_id").annotate(first=Min("due"), last=Max("due"))
    is_over = Q(last__lte=now) | Q(first__lte=now + QUIET - _LONGEST_STORM)
    groups = groups.filter(is_over if topic == PROBLEMS else Q(first__lte=now)).order_by("first")
    return [(each["rule_id"], each["run_id"], topic) for each in groups[:_RUNS_A_TURN]]


def _digest(rule: Rule, run_id: str, topic: str, now: int, address: Address) -> None:
    # A long run is read before writers are made to wait, which leaves only its latest changes for afterwards.
    if (warmed := snapshot(rule.project, run_id)) and topic == PROBLEMS:
        _ = warmed.lineage
    with transaction.atomic():
        # Keeps out another gatherer, and a writer whose notice would be taken for one that is being deleted.
        sql.lock_project(rule.project_id)
        notices = Notice.objects.filter(rule=rule, run_id=run_id, topic=topic, due__lte=now + QUIET)
        wanted = list(notices.values_list("trigger", "subject"))
        notices.delete()
        run = snapshot(rule.project, run_id)
        delivery = Delivery(rule=rule, run_id=run_id, topic=topic, notices=dump(wanted), created=now, due=now)
        if run and wanted and compose(delivery, run, address):
            delivery.save()
            forget_old(rule, now)


def forget_old(rule: Rule, now: int) -> None:
    rule.deliveries.filter(created__lt=now - _KEPT, due=None).delete()
