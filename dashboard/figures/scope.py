"""Which handoffs the routes page counts. All of it lives in the URL's query."""

from contextlib import AbstractContextManager
from dataclasses import dataclass

from django.http import QueryDict

from dashboard.links import link
from handoffs.indexes.figures import Figures, reading_figures
from handoffs.models import Project, RunRow
from handoffs.problems.queries import backlog, unreviewed
from handoffs.problems.reviewing import READER_SECONDS, catch_up
from handoffs.protocol.json_values import clean
from handoffs.protocol.timestamps import SECOND
from handoffs.queries.figures.samples import Route

PERIODS = {
    "day": ("24 hours", 1),
    "week": ("7 days", 7),
    "month": ("30 days", 30),
    "quarter": ("90 days", 90),
    "all": ("All time", None),
}


def figures_of(project: Project) -> AbstractContextManager[Figures]:
    if backlog(project.pk):
        # Reading these runs is most of the work of reviewing them, and would have to be done again for each request.
        catch_up(project.pk, READER_SECONDS)
    return reading_figures(project, unreviewed(project.pk))


@dataclass(frozen=True)
class Scope:
    project: Project
    period: str
    route: Route | None
    now: int

    @classmethod
    def read(cls, project: Project, query: QueryDict, now: int) -> "Scope":
        period = query.get("period", "")
        if period not in PERIODS:
            # Imported recordings are often old, and should not be met with an empty page.
            recent = RunRow.objects.filter(project=project, last_at__gte=now - 30 * 86_400 * SECOND)
            period = "month" if recent.exists() else "all"
        source, target = clean(query.get("source", "")), clean(query.get("target", ""))
        return cls(project, period, (source, target) if source and target else None, now)

    @property
    def since(self) -> int | None:
        days = PERIODS[self.period][1]
        return None if days is None else self.now - days * 86_400 * SECOND

    def from_on(self, moment: int) -> int:
        """That moment, or the start of the period if that is later."""
        return moment if self.since is None else max(moment, self.since)

    def link(self, name: str = "routes", **changes: object) -> str:
        source, target = self.route or (None, None)
        query = {"period": self.period, "source": source, "target": target}
        return link(name, self.project.name, **query | changes)

    def behind(self, mark: str, **changes: object) -> str:
        return self.link("figure", of=mark, **changes)
