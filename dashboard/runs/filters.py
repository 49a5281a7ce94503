"""Which runs the list shows: its tabs, its exact filters and its search."""

import re
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from urllib.parse import urlencode

from django.db.models import Q, QuerySet
from django.http import QueryDict

from handoffs.models import PacketRow, PresenceRow, Project, RunRow
from handoffs.problems.models import RunReview
from handoffs.problems.queries import filter_runs
from handoffs.protocol import timestamps
from handoffs.protocol.json_values import clean
from handoffs.queries.text_search import containing

SEARCHED = 20_000
"""How many of the latest handoffs a search reads unless asked for all, as it runs on every key and every change."""

VIEWS = {
    "": ("All", Q()),
    "problems": ("With problems", Q()),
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

_KEYS = ("q", "show", "tag", "brokenBy", "release", "problemId", "within", "since", "until", "all")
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

    def link(self, **changes: object) -> str:
        return "?" + urlencode({key: value for key, value in (self.chosen | changes).items() if value})

    def runs(self, now: int) -> QuerySet[RunRow]:
        chosen = self.chosen
        found = RunRow.objects.filter(VIEWS.get(chosen.get("show", ""), VIEWS[""])[1], project=self.project)
        for word in self._words:
            found = found.filter(self._mentions(word))
        if "tag" in chosen:
            found = found.filter(tags__regex=f"(^|\n){re.escape(chosen['tag'])}(\n|$)")
        if chosen.get("within") in PERIODS:
            found = found.filter(last_at__gte=now - PERIODS[chosen["within"]][1] * 3_600 * timestamps.SECOND)
        since, until = (timestamps.parse(chosen[key]) if key in chosen else None for key in ("since", "until"))
        exact = (chosen.get(key) for key in ("release", "brokenBy", "problemId"))
        return filter_runs(
            self.project.pk, found, *exact, since=since, until=until, broken=chosen.get("show") == "problems"
        )

    @cached_property
    def searched_since(self) -> int | None:
        """When the oldest handoff that the search reads arrived. None if it reads them all."""
        if not self._words or "all" in self.chosen:
            return None
        latest = PacketRow.objects.filter(project=self.project, received__isnull=False).order_by("-received")
        arrivals = list(latest.values_list("received", flat=True)[SEARCHED - 1 : SEARCHED + 1])
        return arrivals[0] if len(arrivals) == 2 else None

    @property
    def _words(self) -> list[str]:
        return self.chosen.get("q", "").split()[:_MOST_WORDS]

    def _mentions(self, word: str) -> Q:
        project, since = self.project, self.searched_since
        packets = PacketRow.objects.filter(containing(word, "source", "target", "objective"), project=project)
        agents = PresenceRow.objects.filter(containing(word, "agent"), project=project)
        releases = RunReview.objects.filter(containing(word, "release"), project=project).exclude(release="")
        if since:
            packets = packets.filter(received__gte=since)
            recent = RunRow.objects.filter(project=project, updated__gte=since)
            agents = agents.filter(run_id__in=recent.values("run_id"))
        return (
            containing(word, "name", "run_id", "tags")
            | Q(run_id__in=PacketRow.objects.filter(project=project, packet_id=word).values("run_id"))
            | Q(run_id__in=packets.values("run_id"))
            | Q(run_id__in=agents.values("run_id"))
            | Q(run_id__in=releases.values("run_id"))
        )
