"""Reading problems, and the runs that they and the reviews point to."""

from dataclasses import dataclass

from django.db.models import Count, QuerySet

from handoffs.models import RunRow
from handoffs.problems import rates
from handoffs.problems.models import Occurrence, Problem, RouteTraffic, RunReview
from handoffs.problems.problem_set import recent_positions
from handoffs.problems.traffic import RELEASES
from handoffs.protocol import timestamps
from handoffs.protocol.json_values import Json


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
) -> QuerySet[RunRow]:
    """Each filter is exact."""
    reviews = RunReview.objects.filter(project_id=project_id)
    if release:
        # Spelt as in the index, or SQLite would not use it.
        runs = runs.filter(run_id__in=reviews.filter(release=release).exclude(release="").values("run_id"))
    if broken_by:
        runs = runs.filter(run_id__in=reviews.filter(broken_by=broken_by).values("run_id"))
    if problem_id:
        occurrences = Occurrence.objects.filter(project_id=project_id, problem_id=problem_id)
        runs = runs.filter(run_id__in=occurrences.values("run_id"))
    return runs


def _traffic(problem: Problem) -> RouteTraffic | None:
    return RouteTraffic.objects.filter(project_id=problem.project_id, route=problem.route).first()
