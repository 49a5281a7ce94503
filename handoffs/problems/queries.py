"""Reading problems, and the runs that they and the reviews point to."""

from collections.abc import Sequence
from dataclasses import dataclass

from django.db.models import Count, Max, Q, QuerySet

from handoffs.models import Project, RunRow
from handoffs.problems import rates
from handoffs.problems.models import SUMMARY, Occurrence, PendingRun, Problem, RouteTraffic, RunReview
from handoffs.problems.problem_set import recent_positions
from handoffs.problems.summaries import Summary, summarize
from handoffs.problems.traffic import RELEASES
from handoffs.protocol import timestamps
from handoffs.protocol.json_values import Json
from handoffs.queries.snapshots import snapshot

_MOST_CHOICES = 100
_USUAL_BACKLOG = 500
_HAS_ERRORS = Q(rejected__gt=0) | Q(unacknowledged__gt=0) | Q(faulty__gt=0)


@dataclass(frozen=True)
class ReleaseRate:
    release: str
    """Empty for the runs that named none."""
    count: int
    handoffs: int

    @property
    def share(self) -> float:
        return self.count / self.handoffs


def problems_of(project_id: int) -> QuerySet[Problem]:
    return Problem.objects.filter(project_id=project_id, count__gt=0)


def problem_view(problem: Problem) -> Json:
    return {
        "problemId": problem.problem_id,
        "title": problem.title,
        "code": problem.code,
        "source": problem.source,
        "target": problem.target,
        "path": problem.path,
        "message": problem.message,
        "state": problem.state,
        "reason": problem.reason or None,
        "count": problem.count,
        "firstSeenAt": timestamps.iso(problem.first_seen),
        "lastSeenAt": timestamps.iso(problem.last_seen),
        "firstRelease": problem.first_release or None,
        "returned": problem.returned,
    }


def rates_by_release(problem: Problem) -> list[ReleaseRate]:
    """In the order in which the releases first used its route."""
    traffic = _traffic(problem)
    counts = dict(problem.occurrences.values_list("release").annotate(Count("pk")))
    releases = RELEASES.decode(traffic.releases) if traffic else {}
    return [ReleaseRate(name, min(counts.get(name, 0), total), total) for name, total in releases.items()]


def is_still_rising(problem: Problem) -> bool:
    last = traffic.runs if (traffic := _traffic(problem)) else 0
    positions = recent_positions(problem, last - rates.LOOK_BACK)
    # The route has moved on since, so the test is made as of the latest runs that had it.
    return any(rates.is_rising(positions, problem.first_run, each) for each in sorted(positions)[-200:])


def filter_runs(
    project_id: int,
    runs: QuerySet[RunRow],
    release: str | None = None,
    broken_by: str | None = None,
    problem_id: str | None = None,
    *,
    since: int | None = None,
    until: int | None = None,
    broken: bool = False,
) -> QuerySet[RunRow]:
    """Each filter is exact. The times are those of a run's last event or, with a problem, of its packets."""
    moment = "at" if problem_id else "last_at"
    limits = {f"{moment}__gte": since, f"{moment}__lt": until}
    in_time = Q(**{lookup: limit for lookup, limit in limits.items() if limit is not None})
    reviews = RunReview.objects.filter(project_id=project_id)
    if release:
        # Spelt as in the index, or SQLite would not use it.
        runs = runs.filter(run_id__in=reviews.filter(release=release).exclude(release="").values("run_id"))
    if broken_by:
        runs = runs.filter(run_id__in=reviews.filter(broken_by=broken_by).values("run_id"))
    elif broken:
        runs = runs.filter(run_id__in=reviews.filter(broken_by__isnull=False).values("run_id"))
    if problem_id:
        occurrences = Occurrence.objects.filter(in_time, project_id=project_id, problem_id=problem_id)
        return runs.filter(run_id__in=occurrences.values("run_id"))
    return runs.filter(in_time)


def summaries_of(project: Project, rows: Sequence[RunRow]) -> dict[str, Summary]:
    ours = {"project": project, "run_id__in": [row.run_id for row in rows]}
    pending = set(PendingRun.objects.filter(**ours).values_list("run_id", flat=True))
    stored = dict(RunReview.objects.filter(**ours).values_list("run_id", "summary"))
    summaries = {}
    for row in rows:
        run, summary = row.run, SUMMARY.decode(stored.get(row.run_id, "{}"))
        # Reading a live run at every change is worth it only if an error may have come or gone.
        # Whatever else has changed shows after its review.
        is_worth_reading = run.rejected or run.unacknowledged or run.faulty or run.needs_lineage or run.has_repairs
        found = snapshot(project, run.id) if run.id in pending and (is_worth_reading or summary.broken_by) else None
        summaries[run.id] = summarize(found.lineage) if found else summary
    return summaries


def may_have_broken(project_id: int) -> bool:
    """Whether a run that awaits its review has an error, and so perhaps a problem that is not listed yet."""
    pending = PendingRun.objects.filter(project_id=project_id).values("run_id")
    return RunRow.objects.filter(_HAS_ERRORS, project_id=project_id, run_id__in=pending).exists()


def unreviewed(project_id: int) -> QuerySet[PendingRun, str]:
    return PendingRun.objects.filter(project_id=project_id).values_list("run_id", flat=True)


def backlog(project_id: int) -> int:
    """How many runs await their review, if that is more than one batch takes."""
    count = PendingRun.objects.filter(project_id=project_id).count()
    return count if count > _USUAL_BACKLOG else 0


def breakers(project_id: int, chosen: str | None) -> dict[str, int]:
    """The agents that broke the most runs, with how many, and the chosen one in any case."""
    broken = RunReview.objects.filter(project_id=project_id, broken_by__isnull=False)
    counts = broken.values_list("broken_by").annotate(runs=Count("run_id")).order_by("-runs", "broken_by")
    found = {str(agent): runs for agent, runs in counts[:_MOST_CHOICES]}
    return found if not chosen or chosen in found else found | {chosen: broken.filter(broken_by=chosen).count()}


def releases(project_id: int, chosen: str | None) -> list[str]:
    """The latest first, and the chosen one in any case."""
    named = RunReview.objects.filter(project_id=project_id).exclude(release="").values("release")
    found = [each["release"] for each in named.annotate(last=Max("pk")).order_by("-last")[:_MOST_CHOICES]]
    return found if not chosen or chosen in found else [*found, chosen]


def _traffic(problem: Problem) -> RouteTraffic | None:
    return RouteTraffic.objects.filter(project_id=problem.project_id, route=problem.route).first()
