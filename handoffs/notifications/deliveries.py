"""Sending what is due. A delivery is leased, sent, and only then marked, so a crash repeats one and loses none."""

import logging
import random
from concurrent.futures import ThreadPoolExecutor, wait

from django.db import transaction
from django.db.models import Min, QuerySet

from handoffs import clock, wakeups
from handoffs.notifications import channels
from handoffs.notifications.channels import Undeliverable
from handoffs.notifications.models import Delivery, Rule
from handoffs.protocol import timestamps
from handoffs.protocol.json_values import dump
from handoffs.protocol.timestamps import SECOND

logger = logging.getLogger(__name__)
State = Delivery.State

LEASE = 30 * SECOND
RETRY_SECONDS = (5, 60, 300, 1_800, 7_200, 18_000, 36_000, 50_400, 72_000)
_AT_ONCE = 8
_LONGEST_ATTEMPT_SECONDS = 25


def topic(project_id: int) -> str:
    return f"notifications:{project_id}"


def undelivered() -> QuerySet[Delivery]:
    """What is waiting or being sent, in all projects."""
    return Delivery.objects.filter(due__isnull=False)


def failing(project_id: int) -> list[Rule]:
    """The rules whose latest message has not gone through."""
    rules = Rule.objects.filter(project_id=project_id)
    tried = (rule.deliveries.filter(attempts__gt=0).order_by("-created", "-pk").first() for rule in rules)
    return [each.rule for each in tried if each and each.error]


def send_due(now: int) -> bool:
    """One message for each of several rules at once, so that a destination gets its own in turn."""
    due = Delivery.objects.filter(due__lte=now, rule__enabled=True)
    turns = due.values("rule").annotate(oldest=Min("pk"), since=Min("due")).order_by("since")[:_AT_ONCE]
    ids = [each["oldest"] for each in turns]
    _attempt([each for each in due.filter(pk__in=ids).select_related("rule") if _lease(each, now)])
    return bool(ids)


def send_test(rule: Rule, url: str) -> Delivery:
    """Sent now, and not retried."""
    now = clock.now()
    body = {"type": "test", "timestamp": timestamps.iso(now), "data": {"project": rule.project.name, "url": url}}
    delivery = rule.deliveries.create(
        topic="test", body=dump(body), created=now, state=State.SENDING, attempts=1, due=now + LEASE
    )
    _attempt([delivery])
    return delivery


def retry_now(deliveries: QuerySet[Delivery]) -> int:
    return deliveries.filter(state__in=[State.WAITING, State.FAILED]).update(state=State.WAITING, due=clock.now())


def _lease(delivery: Delivery, now: int) -> bool:
    """Of competing processes, one finds the row as it read it."""
    unchanged = Delivery.objects.filter(pk=delivery.pk, attempts=delivery.attempts, due=delivery.due)
    delivery.attempts += 1
    return bool(unchanged.update(state=State.SENDING, due=now + LEASE, attempts=delivery.attempts))


def _attempt(deliveries: list[Delivery]) -> None:
    if not deliveries:
        return
    pool = ThreadPoolExecutor(len(deliveries), "notification")
    sendings = [pool.submit(channels.send, each.rule, each) for each in deliveries]
    pool.shutdown(wait=False)
    wait(sendings, _LONGEST_ATTEMPT_SECONDS)
    for delivery, sending in zip(deliveries, sendings, strict=True):
        problem = sending.exception() if sending.done() else Undeliverable("It took too long to answer.")
        if problem is not None and not isinstance(problem, Undeliverable):
            logger.error("A notification could not be sent", exc_info=problem)
            problem = Undeliverable("Something went wrong in Transom. Its log has the details.")
        _record(delivery, problem)
    wakeups.announce({topic(each.rule.project_id) for each in deliveries})


@transaction.atomic
def _record(delivery: Delivery, problem: Undeliverable | None) -> None:
    delivery.state, delivery.due, delivery.error = State.FAILED if problem else State.SENT, None, str(problem or "")
    if problem and problem.gone:
        Rule.objects.filter(pk=delivery.rule_id).update(enabled=False)
    elif problem and delivery.topic != "test" and delivery.attempts <= len(RETRY_SECONDS):
        now, gap = clock.now(), RETRY_SECONDS[delivery.attempts - 1] * random.uniform(0.9, 1.1)
        asked = min(problem.retry_after, RETRY_SECONDS[-1])
        delivery.state, delivery.due = State.WAITING, now + int(max(gap, asked) * SECOND)
        # The rule's other messages wait a little too, or a dead destination's queue would hold up everyone else's.
        pause = now + int(max(min(gap, 60), asked) * SECOND)
        Delivery.objects.filter(rule=delivery.rule, state=State.WAITING, due__lt=pause).update(due=pause)
    # If the lease ran out and another process took over, the outcome is that one's to record.
    ours = Delivery.objects.filter(pk=delivery.pk, attempts=delivery.attempts)
    ours.update(state=delivery.state, due=delivery.due, error=delivery.error)
