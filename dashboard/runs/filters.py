"""Which runs the list shows: its tabs, its exact filters and its search."""

import re
from contextlib import suppress
from dataclasses import dataclass
from urllib.parse import urlencode

from django.db.models import Q, QuerySet
from django.http import QueryDict

from handoffs.indexes.search import mentioning
from handoffs.models import Project, RunRow
from handoffs.problems.queries import filter_runs, unreviewed
from handoffs.protocol import timestamps
from handoffs.protocol.json_values import clean

VIEWS = {
    "": ("All", Q()),
    "problems": ("With trouble", Q()),
    "waiting": ("Waiting for a person", Q(waiting__gt=0)),
    "unacknowledged": ("Unacknowledged", Q(unacknowledged__gt=0)),
    "rejected": ("Rejected", Q(rejected__gt=0)),
    "unfinished": ("Unfinished", Q(finished=False)),
    "finished": ("Finished", Q(finished=True)),
}
PERIODS = {
    "hour": ("Last hour", 1),
    "day": ("Last day", 24),
    "week": ("Last week", 168),
    "month": ("Last 30 days", 720),
}

_KEYS = ("q", "show", "tag", "brokenBy", "release", "problemId", "within", "since", "until")
_MOST_WORDS = 8


@dataclass(frozen=True)
class Filters:
    project: Project
    chosen: dict[str, str]

    @classmethod
    def read(cls, project: Project, query: QueryDict) -> "Filters":
        chosen = {key: clean(text)[:400] for key in _KEYS if (text := query.get(key))}
        for key in ("since", "until"):
            with suppress(ValueError):
                chosen[key] = timestamps.iso(timestamps.parse(chosen.pop(key, "")))
        return cls(project, chosen)

    @property
    def _words(self) -> list[str]:
        return list(dict.fromkeys(self.chosen.get("q", "").split()))

    @property
    def unsearched(self) -> str:
        return " ".join(self._words[_MOST_WORDS:])

    def link(self, **changes: object) -> str:
        return "?" + urlencode({key: value for key, value in (self.chosen | changes).items() if value})

    def runs(self, now: int) -> QuerySet[RunRow]:
        chosen = self.chosen
        found = RunRow.objects.filter(VIEWS.get(chosen.get("show", ""), VIEWS[""])[1], project=self.project)
        for word in self._words[:_MOST_WORDS]:
            found = found.filter(mentioning(self.project.pk, word, unreviewed(self.project.pk)))
        if "tag" in chosen:
            found = found.filter(tags__regex=f"(^|\n){re.escape(chosen['tag'])}(\n|$)")
        if chosen.get("within") in PERIODS:
            found = found.filter(last_at__gte=now - PERIODS[chosen["within"]][1] * 3_600 * timestamps.SECOND)
        since, until = (timestamps.parse(chosen[key]) if key in chosen else None for key in ("since", "until"))
        exact = (chosen.get(key) for key in ("release", "brokenBy", "problemId"))
        return filter_runs(
            self.project.pk, found, *exact, since=since, until=until, broken=chosen.get("show") == "problems"
        )
