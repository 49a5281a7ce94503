"""Which handoffs the routes page counts. All of it lives in the URL's query."""

from dataclasses import dataclass

from django.http import QueryDict

from dashboard.links import link
from handoffs.models import Project, RunRow
from handoffs.protocol.json_values import clean
from handoffs.protocol.timestamps import SECOND
from handoffs.queries.figures.collect import collect_samples
from handoffs.queries.figures.samples import Route, Sample

MOST_PACKETS = 10_000
"""What the page counts unless asked for more, so that it stays quick however much is stored."""

PERIODS = {
    "day": ("24 hours", 1),
    "week": ("7 days", 7),
    "month": ("30 days", 30),
    "quarter": ("90 days", 90),
    "all": ("All time", None),
}


@dataclass(frozen=True)
class Scope:
    project: Project
    period: str
    route: Route | None
    uncapped: bool
    now: int

    @classmethod
    def read(cls, project: Project, query: QueryDict, now: int) -> "Scope":
        period = query.get("period", "")
        if period not in PERIODS:
            # Imported recordings are often old, and should not be met with an empty page.
            recent = RunRow.objects.filter(project=project, last_at__gte=now - 30 * 86_400 * SECOND)
            period = "month" if recent.exists() else "all"
        source, target = clean(query.get("source", "")), clean(query.get("target", ""))
        return cls(project, period, (source, target) if source and target else None, "uncapped" in query, now)

    def samples(self) -> tuple[list[Sample], int | None]:
        """With the moment at which they were cut short, if they were."""
        days = PERIODS[self.period][1]
        since = None if days is None else self.now - days * 86_400 * SECOND
        found = collect_samples(self.project, since, None if self.uncapped else MOST_PACKETS)
        return [
            each for each in found.samples if each.route == self.route
        ] if self.route else found.samples, found.cut_at

    def link(self, name: str = "routes", **changes: object) -> str:
        source, target = self.route or (None, None)
        query = {"period": self.period, "source": source, "target": target, "uncapped": self.uncapped or None}
        return link(name, self.project.name, **query | changes)

    def behind(self, mark: str, **changes: object) -> str:
        return self.link("figure", of=mark, **changes)
