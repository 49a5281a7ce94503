"""Sending what is due. A delivery is leased, sent, and only then marked, so a crash repeats one and loses none.

Each rule with something to send gets a thread, so that a slow destination keeps only its own messages waiting.
"""

import logging
import random
import threading

from django.db import connection, transaction
from django.db.models import Min, QuerySet

from handoffs import clock, wakeups
from handoffs.notifications import channels, failures, items, problem_messages
from handoffs.notifications.channels import Undeliverable
from handoffs.notifications.models import Delivery, Rule
from handoffs.protocol import timestamps
from handoffs.protocol.json_values import dump
from handoffs.protocol.timestamps import SECOND
from handoffs.queries.snapshots import snapshot
from handoffs.store.writer import DATABASE_AWAY, release_connection

logger = logging.getLogger(__name__)
State = Delivery.State

LEASE = 30 * SECOND
RETRY_SECONDS = (5, 60, 300, 1_800, 7_200, 18_000, 36_000, 50_400, 72_000)
_RULES_AT_ONCE = 64
_MESSAGES_A_TURN = 50
_LONGEST_ATTEMPT_SECONDS = 25

senders: dict[int, threading.Thread] = {}
"""This process's threads, by the rule that each sends for."""


def topic(project_id: int) -> str:
    return f"notifications:{project_id}"


def undelivered() -> QuerySet[Delivery]:
    """What is waiting or being sent, in all projects."""
    return Delivery.objects.filter(due__isnull=False)


def send_due(address: items.Address) -> None:
    """Starts the sending, and does not wait for it."""
    for rule_id in [rule_id for rule_id, thread in senders.items() if not thread.is_alive()]:
        del senders[rule_id]
    waiting = _due().exclude(rule__in=list(senders)).values("rule").annotate(since=Min("due")).order_by("since")
    for rule_id in waiting.values_list("rule", flat=True)[: _RULES_AT_ONCE - len(senders)]:
        # No daemon, so that a process that is told to stop first records the message in hand.
        thread = threading.Thread(target=_send_for, args=(rule_id, address), name="notification", daemon=False)
        senders[rule_id] = thread
        thread.start()


def send_test(rule: Rule, url: str) -> Delivery:
    """Sent now, and not retried."""
    now = clock.now()
    body = {"type": "test", "timestamp": timestamps.iso(now), "data": {"project": rule.project.name, "url": url}}
    delivery = rule.deliveries.create(
        topic="test", body=dump(body), created=now, state=State.SENDING, attempts=1, due=now + LEASE
    )
    _record(delivery, _attempt(delivery))
    return delivery


def retry_now(deliveries: QuerySet[Delivery]) -> int:
    """One that is being sent at this moment counts, and is left to it."""
    count = deliveries.count()
    deliveries.filter(state__in=[State.WAITING, State.FAILED]).update(state=State.WAITING, due=clock.now())
    return count


def _due() -> QuerySet[Delivery]:
    """A rule's messages go one at a time, whichever process sends them."""
    now = clock.now()
    busy = Delivery.objects.filter(state=State.SENDING, due__gt=now).values("rule")
    return Delivery.objects.filter(due__lte=now, rule__enabled=True).exclude(rule__in=busy)


def _send_for(rule_id: int, address: items.Address) -> None:
    try:
        for _ in range(_MESSAGES_A_TURN):
            delivery = _due().filter(rule=rule_id).select_related("rule__project").order_by("pk").first()
            if delivery is None or not threading.main_thread().is_alive():
                break
            if _lease(delivery, address):
                _record(delivery, _attempt(delivery))
    except DATABASE_AWAY as error:
        logger.warning("Notifications must wait for the database: %s", error)
    except Exception:
        logger.exception("Notifications could not be sent")
    finally:
        connection.close()


def _lease(delivery: Delivery, address: items.Address) -> bool:
    """Take a message, cut down to what is still true. Of competing processes, one finds the row as it read it."""
    unchanged = Delivery.objects.filter(pk=delivery.pk, attempts=delivery.attempts, due=delivery.due)
    body, said = delivery.body, _without_links(delivery.message)
    if not _compose(delivery, address):
        unchanged.update(state=State.OUTDATED, due=None, first_break=None, notices="")
        _announce(delivery.rule, delivery.rule.failing)
        return False
    # Processes that have to guess the public address may differ, and a repeat must not.
    if _without_links(delivery.message) == said:
        delivery.body = body
    delivery.attempts += 1
    content = {"body": delivery.body, "first_break": delivery.first_break}
    return bool(unchanged.update(state=State.SENDING, due=clock.now() + LEASE, attempts=delivery.attempts, **content))


def _without_links(value: object) -> object:
    if isinstance(value, dict):
        return {key: _without_links(each) for key, each in value.items() if key != "url"}
    return [_without_links(each) for each in value] if isinstance(value, list) else value


def _compose(delivery: Delivery, address: items.Address) -> bool:
    if delivery.topic == "test":
        return True
    if delivery.topic == problem_messages.TOPIC:
        return problem_messages.compose(delivery, address)
    run = snapshot(delivery.rule.project, delivery.run_id)
    return run is not None and items.compose(delivery, run, address)


def _attempt(delivery: Delivery) -> Undeliverable | None:
    """In a thread of its own, since an answer that trickles in outlasts any socket's timeout."""
    rule, outcome = delivery.rule, list[Undeliverable | None]()

    def send() -> None:
        try:
            channels.send(rule, delivery)
        except Undeliverable as problem:
            outcome.append(problem)
        except Exception:
            logger.exception("A notification could not be sent")
            outcome.append(Undeliverable("Something went wrong in Transom. Its log has the details."))
        else:
            outcome.append(None)

    release_connection()
    sending = threading.Thread(target=send, name="notification", daemon=True)
    sending.start()
    sending.join(_LONGEST_ATTEMPT_SECONDS)
    return outcome[0] if outcome else Undeliverable("It took too long to answer.")


def _record(delivery: Delivery, problem: Undeliverable | None) -> None:
    delivery.state, delivery.due, delivery.error = State.FAILED if problem else State.SENT, None, str(problem or "")
    with transaction.atomic():
        failures.note_attempt(delivery.rule, problem)
        if problem and not problem.gone and delivery.topic != "test" and delivery.attempts <= len(RETRY_SECONDS):
            now, gap = clock.now(), RETRY_SECONDS[delivery.attempts - 1] * random.uniform(0.9, 1.1)
            asked = min(problem.retry_after, RETRY_SECONDS[-1])
            delivery.state, delivery.due = State.WAITING, now + int(max(gap, asked) * SECOND)
            # The rule's other messages wait a little too, to spare a destination that is in trouble.
            pause = now + int(max(min(gap, 60), asked) * SECOND)
            Delivery.objects.filter(rule=delivery.rule, state=State.WAITING, due__lt=pause).update(due=pause)
        # If the lease ran out and another process took over, the outcome is that one's to record.
        ours = Delivery.objects.filter(pk=delivery.pk, attempts=delivery.attempts)
        notices = delivery.notices if problem else ""
        ours.update(state=delivery.state, due=delivery.due, error=delivery.error, notices=notices)
    _announce(delivery.rule, delivery.rule.failing or problem is not None)


def _announce(rule: Rule, changes_warning: bool) -> None:
    wakeups.announce([topic(rule.project_id), *([wakeups.inbox_topic(rule.project_id)] if changes_warning else [])])
