"""Which rules are failing, and which messages that keeps from people."""

from django.db.models import Count, OuterRef, Q, QuerySet, Subquery

from handoffs.notifications.channels import Undeliverable
from handoffs.notifications.models import Delivery, Rule

_OWED = [Delivery.State.WAITING, Delivery.State.SENDING, Delivery.State.FAILED]


def note_attempt(rule: Rule, problem: Undeliverable | None) -> None:
    """An attempt says nothing about a URL that replaced its own, and is no failure of a rule that is paused."""
    same = Rule.objects.filter(pk=rule.pk, url=rule.url)
    if problem is None:
        same.filter(failing=True).update(failing=False)
    else:
        same.filter(enabled=True).update(failing=True, enabled=not problem.gone)


def stuck(project_id: int) -> QuerySet[Delivery]:
    """The messages that failed, and those that wait behind them. A paused rule's are not expected to go."""
    owed = Delivery.objects.filter(rule__project_id=project_id, rule__enabled=True, state__in=_OWED)
    return owed.filter(Q(rule__failing=True) | ~Q(error="")).exclude(topic="test")


def warnings(project_id: int) -> list[Rule]:
    """The rules whose failure keeps people uninformed, each with the number of its messages that are `stuck`."""
    counts = stuck(project_id).filter(rule=OuterRef("pk")).values("rule").annotate(count=Count("pk")).values("count")
    rules = Rule.objects.filter(project_id=project_id, failing=True).annotate(stuck=Subquery(counts))
    return [rule for rule in rules.order_by("name") if rule.stuck or not rule.enabled]
