"""Prometheus metrics. Imported only when TRANSOM_METRICS_TOKEN is set."""

from collections.abc import Iterator

from django.conf import settings
from django.db.models import Count, Min, Sum
from prometheus_client import REGISTRY, Counter, Histogram, disable_created_metrics, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric, SummaryMetricFamily
from prometheus_client.registry import Collector

from dashboard.operations.heartbeats import worker_is_alive
from dashboard.server.redis_relay import relay
from handoffs import clock
from handoffs.models import EscalationRow, PacketRow, Project
from handoffs.notifications.deliveries import undelivered
from handoffs.problems.models import PendingRun, Problem, RouteTraffic, State
from handoffs.protocol.routes import ends_of
from handoffs.protocol.timestamps import SECOND
from handoffs.store.writer import DATABASE_AWAY, writer

CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"
MOST_ROUTES = 200
"""In all projects together, the busiest."""

disable_created_metrics()  # type: ignore[no-untyped-call]
_REQUESTS = Counter("transom_requests", "HTTP requests that were answered", ["route", "status"])
_DURATION = Histogram("transom_request_seconds", "Time until the reply began", ["route"])


def observe_request(route: str, status: int, seconds: float) -> None:
    _REQUESTS.labels(route, status).inc()
    _DURATION.labels(route).observe(seconds)


def exposition() -> bytes:
    return generate_latest(REGISTRY)


class _State(Collector):
    def describe(self) -> list[Metric]:
        # Or registering would collect, and so query the database from the event loop.
        return []

    def collect(self) -> Iterator[Metric]:
        totals = writer.totals
        yield CounterMetricFamily("transom_events_stored", "Events that this server stored", totals.events)
        yield SummaryMetricFamily("transom_commit_seconds", "This server's commits", totals.commits, totals.seconds)
        yield CounterMetricFamily("transom_commit_failures", "Commits that the database failed", totals.failures)
        yield GaugeMetricFamily("transom_queued_bytes", "Events waiting for their commit", writer.queued_bytes)
        if settings.REDIS_URL:
            yield GaugeMetricFamily("transom_redis_up", "Whether wake-ups get through", bool(relay.connected))
            yield CounterMetricFamily("transom_wakeups_received", "Wake-ups from other processes", relay.received)
        try:
            stored = list(_from_the_database())
        except DATABASE_AWAY:
            stored = []
        yield GaugeMetricFamily("transom_database_up", "Whether the database can be read", bool(stored))
        yield from stored


def _from_the_database() -> Iterator[Metric]:
    now = clock.now()
    due = [
        table.objects.filter(due__lte=now).aggregate(at=Min("due"))["at"] or now for table in (PacketRow, EscalationRow)
    ]
    yield GaugeMetricFamily(
        "transom_deadline_lag_seconds", "Age of the oldest unfired deadline", (now - min(due)) / SECOND
    )
    waiting = GaugeMetricFamily("transom_open_escalations", "Requests that wait for a person", labels=["project"])
    oldest = GaugeMetricFamily("transom_oldest_escalation_seconds", "The longest such wait", labels=["project"])
    for project_id, name in Project.objects.values_list("pk", "name"):
        rows = EscalationRow.objects.filter(project_id=project_id, status="open", raised_seq__isnull=False)
        found = rows.aggregate(count=Count("pk"), since=Min("opened"))
        waiting.add_metric([name], found["count"])
        oldest.add_metric([name], (now - (found["since"] or now)) / SECOND)
    yield from (waiting, oldest)
    yield from _problems_and_routes()
    yield GaugeMetricFamily("transom_undelivered_notifications", "Not yet delivered", undelivered().count())
    if settings.REDIS_URL:
        yield GaugeMetricFamily("transom_worker_up", "Whether any worker is alive", worker_is_alive())


def _problems_and_routes() -> Iterator[Metric]:
    names = dict(Project.objects.values_list("pk", "name"))
    problems = Problem.objects.filter(count__gt=0)
    still_open = dict(problems.filter(state=State.OPEN).values_list("project_id").annotate(Count("pk")))
    opened = GaugeMetricFamily("transom_open_problems", "Problems that are open", labels=["project"])
    for project_id, name in names.items():
        opened.add_metric([name], still_open.get(project_id, 0))
    yield opened
    yield GaugeMetricFamily(
        "transom_unreviewed_runs", "Runs that problems do not count yet", PendingRun.objects.count()
    )

    labels = ["project", "source", "target"]
    handoffs = CounterMetricFamily("transom_route_handoffs", "Handoffs sent on a route", labels=labels)
    errors = GaugeMetricFamily("transom_route_breaks", "Errors that a route's problems count", labels=labels)
    warnings = GaugeMetricFamily("transom_route_warnings", "Warnings that a route's problems count", labels=labels)
    sums = problems.values_list("project_id", "route").annotate(Sum("breaks"), Sum("count"))
    counts = {(project_id, route): (breaks, count) for project_id, route, breaks, count in sums}
    busiest = RouteTraffic.objects.filter(project_id__in=names).order_by("-handoffs", "pk")[:MOST_ROUTES]
    for project_id, route, sent in busiest.values_list("project_id", "route", "handoffs"):
        values, (breaks, count) = [names[project_id], *ends_of(route)], counts.get((project_id, route), (0, 0))
        handoffs.add_metric(values, sent)
        errors.add_metric(values, breaks)
        warnings.add_metric(values, count - breaks)
    yield from (handoffs, errors, warnings)


REGISTRY.register(_State())
