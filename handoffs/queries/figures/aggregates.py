"""Sums, rates and percentiles over samples. A figure with nothing to count is None, never zero."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from math import ceil

from handoffs.protocol import timestamps
from handoffs.protocol.json_values import Json
from handoffs.protocol.usage import Usage, total
from handoffs.queries.figures.samples import Route, Sample
from handoffs.queries.figures.turning_points import turn_for_the_worse

_FLAKY_FROM = 0.1

RATIOS = {
    "rejectionRate": ("rejected", "sent"),
    "silenceRate": ("unacknowledged", "sent"),
    "failureRate": ("bad_work", "worked_on"),
    "retryRate": ("retries", "sent"),
    "completeness": ("complete", "stated"),
    "evidenceKept": ("evidence_kept", "evidence_returned"),
    "contradictionRate": ("contradicted", "compared"),
    "settledRate": ("settled", "merges"),
    "escalationRate": ("escalated", "sent"),
    "successRate": ("successful", "runs"),
    "tokensPerSuccessfulRun": ("tokens", "runs_with_tokens"),
    "costPerSuccessfulRun": ("cost", "runs_with_cost"),
}
"""Each figure's name in the API, and the marks above and below its line."""

ESCALATION_OUTCOMES = ("approve", "edit", "reject", "respond", "expired", "withdrawn", "open")
_OF_RUNS = ("successRate", "tokensPerSuccessfulRun", "costPerSuccessfulRun")
_COUNTS = ("sent", "acknowledged", "rejected", "unacknowledged", "completed", "failed", "retries", "broken")


@dataclass(frozen=True)
class Break:
    """One way in which runs first broke."""

    route: Route | None
    code: str
    runs: int
    latest: Sample


class Aggregate:
    def __init__(self, samples: Sequence[Sample]) -> None:
        """`samples` are oldest first."""
        self.samples = samples
        self.sums: defaultdict[str, float] = defaultdict(int)
        for marks, times in Counter([each.marks for each in samples]).items():
            for name, amount in marks:
                self.sums[name] += amount * times

    def ratio(self, name: str) -> float | None:
        above, below = RATIOS[name]
        return self.sums[above] / self.sums[below] if self.sums[below] else None

    def ack_ms(self, percentile: int) -> float | None:
        return _nearest_rank(self._acks, percentile)

    def completion_ms(self, percentile: int) -> float | None:
        return _nearest_rank(self._completions, percentile)

    @cached_property
    def usage(self) -> Usage:
        return total(each.usage for each in self.samples) or Usage()

    @cached_property
    def flakiness(self) -> float | None:
        """How often a handoff went the other way from the one before it. Always failing is broken, but not flaky."""
        return self._flips / (len(self._outcomes) - 1) if len(self._outcomes) > 1 else None

    @property
    def flaky(self) -> bool:
        return self._flips >= 2 and (self.flakiness or 0) >= _FLAKY_FROM and self.worse_since is None

    @cached_property
    def worse_since(self) -> int | None:
        """When it began to break far more often, if it still does."""
        index = turn_for_the_worse(self._outcomes)
        return None if index is None else self._settled[index].at

    def by_route(self) -> dict[Route, "Aggregate"]:
        """Those that got worse first, then the flaky, then the most broken, then the busiest."""
        aggregates = {route: Aggregate(samples) for route, samples in _grouped(self.samples).items()}
        sent = [route for route, aggregate in aggregates.items() if aggregate.sums["sent"]]
        return {
            route: aggregates[route] for route in sorted(sent, key=lambda route: (aggregates[route]._rank(), route))
        }

    def first_breaks(self) -> list[Break]:
        """The commonest first."""
        kinds: defaultdict[tuple[Route | None, str], list[Sample]] = defaultdict(list)
        for each in self.samples:
            if each.fault:
                kinds[each.route, each.fault].append(each)
        breaks = [Break(route, code, len(found), found[-1]) for (route, code), found in kinds.items()]
        return sorted(breaks, key=lambda each: (-each.runs, -each.latest.at))

    def route_view(self) -> Json:
        worse = None if self.worse_since is None else timestamps.iso(self.worse_since)
        return {**self._view(), "flakiness": self.flakiness, "flaky": self.flaky, "worseSince": worse}

    def project_view(self) -> Json:
        breaks = [
            dict(zip(("source", "target"), each.route or (None, None), strict=True), code=each.code, runs=each.runs)
            for each in self.first_breaks()
        ]
        return {
            **self._view(),
            "runs": self.sums["runs"],
            **{name: self.ratio(name) for name in _OF_RUNS},
            "commonestBreaks": breaks[:100],
        }

    def _view(self) -> Json:
        return {
            **{name: self.sums[name] for name in _COUNTS},
            "firstBreaks": self.sums["first_breaks"],
            "ackP50Ms": self.ack_ms(50),
            "ackP95Ms": self.ack_ms(95),
            "completionP50Ms": self.completion_ms(50),
            "completionP95Ms": self.completion_ms(95),
            **{name: self.ratio(name) for name in RATIOS if name not in _OF_RUNS},
            "escalations": {name: self.sums[f"escalation_{name}"] for name in ESCALATION_OUTCOMES},
            "usage": None if self.usage == Usage() else self.usage.view(),
        }

    def _rank(self) -> tuple[float, ...]:
        flakiness = (self.flakiness or 0) if self.flaky else 0
        return self.worse_since is None, -flakiness, -self.sums["broken"] / self.sums["sent"], -self.sums["sent"]

    @cached_property
    def _acks(self) -> list[float]:
        return sorted(each.ack_ms for each in self.samples if each.ack_ms is not None)

    @cached_property
    def _completions(self) -> list[float]:
        return sorted(each.completion_ms for each in self.samples if each.completion_ms is not None)

    @cached_property
    def _settled(self) -> list[Sample]:
        return [each for each in self.samples if ("sound", 1) in each.marks or ("broken", 1) in each.marks]

    @cached_property
    def _outcomes(self) -> list[bool]:
        return [("broken", 1) in each.marks for each in self._settled]

    @cached_property
    def _flips(self) -> int:
        return sum(before != after for before, after in pairwise(self._outcomes))


def _grouped(samples: Iterable[Sample]) -> dict[Route, list[Sample]]:
    routes: defaultdict[Route, list[Sample]] = defaultdict(list)
    for each in samples:
        if each.route:
            routes[each.route].append(each)
    return routes


def _nearest_rank(ordered: list[float], percentile: int) -> float | None:
    return ordered[ceil(len(ordered) * percentile / 100) - 1] if ordered else None
