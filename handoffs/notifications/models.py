"""Rules, and the outbox in its two stages: a notice for each thing that happened, then a delivery for each message."""

import uuid
from typing import Any

from django.db import models
from django.db.models import Index, Q, UniqueConstraint

from handoffs.models import Project
from handoffs.protocol.json_values import DECODER


class Trigger(models.TextChoices):
    """The values are public: they are the `type` of a webhook."""

    RAISED = "escalation.raised", "Needs approval"
    EXPIRING = "escalation.expiring", "About to expire"
    REJECTED = "packet.rejected", "Rejected"
    UNACKNOWLEDGED = "packet.unacknowledged", "Unacknowledged"
    FIRST_BREAK = "run.first_break", "First break"
    NEW_PROBLEM = "problem.new", "New problem"
    RETURNED = "problem.returned", "Problem returned"
    RISING = "problem.rising", "Problem rising"


class Channel(models.TextChoices):
    APPRISE = "apprise", "Chat, e-mail or another service"
    WEBHOOK = "webhook", "Signed webhook"


class Rule(models.Model):
    project = models.ForeignKey(Project, models.CASCADE, related_name="notification_rules")
    name = models.CharField(max_length=100)
    triggers = models.TextField()
    """Separated by spaces, so that the write path can read them without the ORM."""
    channel = models.CharField(max_length=10, choices=Channel)
    url = models.TextField()
    """It usually holds a credential, so it is never shown again. `destination` is."""
    destination = models.TextField()
    secret = models.TextField(blank=True)
    enabled = models.BooleanField(default=True)
    failing = models.BooleanField(default=False)
    """Its latest attempt failed. An admin's pause clears it, so on a paused rule it means that a 410 paused it."""

    class Meta:
        constraints = [UniqueConstraint(fields=["project", "name"], name="rule_name")]

    @property
    def trigger_labels(self) -> list[str]:
        return [Trigger(each).label for each in self.triggers.split()]


class Notice(models.Model):
    """Written in the transaction of the event that caused it. Those of one rule, run and topic are sent together."""

    rule = models.ForeignKey(Rule, models.CASCADE, db_index=False)
    run_id = models.TextField()
    topic = models.TextField()
    trigger = models.TextField()
    subject = models.TextField()
    """The id of the escalation or the packet."""
    due = models.BigIntegerField(db_index=True)

    class Meta:
        constraints = [UniqueConstraint(fields=["rule", "run_id", "topic", "trigger", "subject"], name="notice_key")]


class Delivery(models.Model):
    class State(models.TextChoices):
        WAITING = "waiting"
        SENDING = "sending"
        SENT = "sent"
        FAILED = "failed"
        OUTDATED = "outdated"

    rule = models.ForeignKey(Rule, models.CASCADE, db_index=False, related_name="deliveries")
    message_id = models.UUIDField(default=uuid.uuid4)
    run_id = models.TextField()
    topic = models.TextField()
    first_break = models.TextField(null=True)
    """The packet that it names as the first break, which is then not told of again."""
    notices = models.TextField(default="")
    """Until it is sent, the trigger and subject of each notice that it was made from, as JSON."""
    body = models.TextField()
    created = models.BigIntegerField()
    state = models.CharField(max_length=10, choices=State, default=State.WAITING)
    due = models.BigIntegerField(null=True)
    """While waiting, the next attempt. While sending, the end of the lease."""
    attempts = models.PositiveIntegerField(default=0)
    error = models.TextField(blank=True)

    class Meta:
        indexes = [
            Index(fields=["rule", "run_id"], name="delivery_run"),
            Index(fields=["rule", "created"], name="delivery_created"),
            Index(fields=["due"], name="delivery_due", condition=Q(due__isnull=False)),
        ]

    @property
    def message(self) -> Any:
        return DECODER.decode(self.body)

    @property
    def wanted(self) -> set[tuple[str, str]]:
        if self.notices:
            return {(trigger, subject) for trigger, subject in DECODER.decode(self.notices)}
        # Version 0.1.0 kept only the body.
        return {
            (item["type"], "" if item["type"] == Trigger.FIRST_BREAK else item.get("escalationId") or item["packetId"])
            for item in self.message["data"]["items"]
        }
