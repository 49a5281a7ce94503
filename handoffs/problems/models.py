"""Problems and what they are counted from. Only `reviewing` writes these tables, under the project's lock."""

from functools import cached_property

import msgspec
from django.db import models
from django.db.models import Index, Q, UniqueConstraint

from handoffs.models import Row
from handoffs.problems.summaries import Summary
from handoffs.protocol.routes import ends_of

SUMMARY = msgspec.json.Decoder(Summary)


class State(models.TextChoices):
    OPEN = "open"
    WATCHED = "watched"
    RESOLVED = "resolved"
    IGNORED = "ignored"


class News(models.TextChoices):
    """The values are those of the triggers."""

    NEW = "problem.new"
    RETURNED = "problem.returned"
    RISING = "problem.rising"


class PendingRun(Row):
    """A run that has changed since its review."""

    run_id = models.TextField()
    quiet = models.BooleanField()
    """Only an upgrade, a rebuild or `transom reinfer` changed it, so what it shows is no news."""

    class Meta:
        db_table = "pending_run"
        constraints = [UniqueConstraint(fields=["project", "run_id"], name="pending_run_key")]
        indexes = [Index(fields=["project", "id"], name="pending_run_order")]


class RunReview(Row):
    """What a run's lineage showed when it was last read, so that runs can be filtered by it."""

    run_id = models.TextField()
    release = models.TextField()
    broken_by = models.TextField(null=True)
    """The agent that its first break blames."""
    summary = models.TextField()
    routes = models.TextField()
    """JSON: a `Share` for each of its routes."""

    class Meta:
        db_table = "run_review"
        constraints = [UniqueConstraint(fields=["project", "run_id"], name="run_review_key")]
        indexes = [
            Index(fields=["project", "release", "run_id"], name="run_review_release", condition=~Q(release="")),
            Index(
                fields=["project", "broken_by", "run_id"],
                name="run_review_broken",
                condition=Q(broken_by__isnull=False),
            ),
        ]


class RouteTraffic(Row):
    """All that went along a route, against which a problem's rate is measured."""

    route = models.TextField()
    runs = models.BigIntegerField(default=0)
    """This and `handoffs` only ever grow: they give each run its place in the route's order."""
    handoffs = models.BigIntegerField(default=0)
    releases = models.TextField(default="{}")
    """JSON: the handoffs that are stored for each of the latest releases, the oldest first."""
    updated = models.BigIntegerField(default=0)

    class Meta:
        db_table = "route_traffic"
        constraints = [UniqueConstraint(fields=["project", "route"], name="route_traffic_key")]


class Problem(Row):
    problem_id = models.TextField()
    route = models.TextField()
    code = models.TextField()
    path = models.TextField(null=True)
    title = models.TextField()
    message = models.TextField(default="")
    """Of its latest packet."""
    count = models.BigIntegerField(default=0)
    """While it is zero, the problem is not shown."""
    breaks = models.BigIntegerField(default=0)
    """How many of those are errors."""
    hours = models.JSONField(default=dict)
    """Its packets in each hour of the last two weeks."""
    first_seen = models.BigIntegerField(default=0)
    last_seen = models.BigIntegerField(default=0)
    first_release = models.TextField(default="")

    state = models.CharField(max_length=10, choices=State)
    changed_by = models.TextField(default="")
    changed_at = models.BigIntegerField(null=True)
    changed_seq = models.BigIntegerField(default=0)
    reason = models.TextField(default="")
    returned = models.BooleanField(default=False)
    rose_at = models.BigIntegerField(null=True)

    first_run = models.BigIntegerField()
    """The place in the route's order at which it began, or returned."""
    first_handoff = models.BigIntegerField()
    """The route's `handoffs` when it began."""
    frequent = models.BooleanField(default=False)
    """Its warnings are too many or too close together to be chance."""
    on_trial = models.BooleanField(default=False)
    """It has only warnings, and may yet turn out to be merely rare."""
    opened_on_trial = models.BigIntegerField(null=True)

    announced = models.BooleanField(default=False)
    news = models.CharField(max_length=20, choices=News, default="")
    news_due = models.BigIntegerField(null=True)

    class Meta:
        db_table = "problem"
        constraints = [UniqueConstraint(fields=["project", "problem_id"], name="problem_key")]
        indexes = [
            Index(fields=["project", "state", "last_seen"], name="problem_state"),
            Index(fields=["project", "route"], name="problem_route"),
            Index(fields=["project"], name="problem_on_trial", condition=Q(on_trial=True)),
            Index(fields=["news_due"], name="problem_news", condition=Q(news_due__isnull=False)),
        ]

    @cached_property
    def source(self) -> str:
        return ends_of(self.route)[0]

    @cached_property
    def target(self) -> str:
        return ends_of(self.route)[1]

    @property
    def is_confirmed(self) -> bool:
        return self.breaks > 0 or self.frequent

    @property
    def tone(self) -> str:
        return "warning" if not self.breaks else "unacknowledged" if self.code == "unacknowledged" else "failed"

    @property
    def occurrences(self) -> models.QuerySet["Occurrence"]:
        return Occurrence.objects.filter(project_id=self.project_id, problem_id=self.problem_id)


class Occurrence(Row):
    """A packet that has a problem."""

    problem_id = models.TextField()
    packet_id = models.TextField()
    run_id = models.TextField()
    at = models.BigIntegerField()
    release = models.TextField()
    position = models.BigIntegerField()
    """Its run's place in the route's order."""
    broke = models.BooleanField()
    message = models.TextField()

    class Meta:
        db_table = "occurrence"
        indexes = [
            Index(fields=["project", "run_id"], name="occurrence_run"),
            Index(fields=["project", "packet_id"], name="occurrence_packet"),
            Index(fields=["project", "problem_id", "at", "id"], name="occurrence_at"),
            Index(fields=["project", "problem_id", "position"], name="occurrence_position"),
        ]
