"""Sums, rates and percentiles over tallies. A figure with nothing to count is None, never zero."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from typing import Literal

from handoffs.protocol import timestamps
from handoffs.protocol.json_values import Json
from handoffs.protocol.usage import Usage, total
from handoffs.queries.figures.percentiles import nearest_rank
from handoffs.queries.figures.samples import Route
from handoffs.queries.figures.tallies import Tallies, Tally, added, by_route, doubles, faults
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
    latest: int


class Aggregate:
    def __init__(self, stretches: Sequence[Tallies]) -> None:
        """`stretches` follow each other in time. Flakiness and turns for the worse are those of a single route."""
        self._stretches = stretches
        self._percentiles: dict[tuple[str, int], float | None] = {}

    @classmethod
    def of_route(cls, route: Route, tallies: list[Tally]) -> "Aggregate":
        aggregate = cls([Tallies({route: each}) for each in tallies])
        aggregate._tallies = tallies
        return aggregate

    @cached_property
    def _tallies(self) -> list[Tally]:
        return [each.whole for each in self._stretches if each.routes]

    @cached_property
    def sums(self) -> defaultdict[str, float]:
        return added(self._tallies)

    @property
    def period(self) -> tuple[int, int] | None:
        """The times of the first sample and the last."""
        return (self._tallies[0].first or 0, self._tallies[-1].last or 0) if self._tallies else None

    def ratio(self, name: str) -> float | None:
        above, below = RATIOS[name]
        return self.sums[above] / self.sums[below] if self.sums[below] else None

    def ack_ms(self, percentile: int) -> float | None:
        return self._percentile("acks", percentile)

    def completion_ms(self, percentile: int) -> float | None:
        return self._percentile("completions", percentile)

    @cached_property
    def usage(self) -> Usage:
        return total(each.usage for each in self._tallies) or Usage()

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
        if index is None:
            return None
        return memoryview(b"".join(each.times for each in self._tallies)).cast("q")[index]

    def by_route(self) -> dict[Route, "Aggregate"]:
        """Those that got worse first, then the flaky, then the most broken, then the busiest."""
        aggregates = {
            route: Aggregate.of_route(route, tallies) for route, tallies in by_route(self._stretches).items() if route
        }
        sent = [route for route, aggregate in aggregates.items() if aggregate.sums["sent"]]
        return {
            route: aggregates[route] for route in sorted(sent, key=lambda route: (aggregates[route]._rank(), route))
        }

    def first_breaks(self) -> list[Break]:
        """The commonest first."""
        breaks = [
            Break(route, code, *found)
            for route, tallies in by_route(self._stretches).items()
            for code, found in faults(chain.from_iterable(each.faults.items() for each in tallies)).items()
        ]
        return sorted(breaks, key=lambda each: (-each.runs, -each.latest, each.route or (), each.code))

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

    def _percentile(self, series: Literal["acks", "completions"], percentile: int) -> float | None:
        if (series, percentile) not in self._percentiles:
            values = [doubles(getattr(each, series)) for each in self._tallies]
            self._percentiles[series, percentile] = nearest_rank(values, percentile)
        return self._percentiles[series, percentile]

    @cached_property
    def _outcomes(self) -> bytes:
        return b"".join(each.outcomes for each in self._tallies)

    @cached_property
    def _flips(self) -> int:
        return self._outcomes.count(b"\0\1") + self._outcomes.count(b"\1\0")
