"""From seconds to a percentage of the timeline's width, with long idle gaps squeezed."""

from bisect import bisect_right
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import pairwise
from math import ceil

LONG_GAP = 30.0
_MOST_GAPS = 6
_GAP_WIDTH = 6.0
_TICK_SPACING = 9.0
_STEPS = (
    *(0.001, 0.002, 0.005, 0.01, 0.02, 0.05, 0.1, 0.2, 0.5, 1, 2, 5, 10, 15, 30),
    *(60 * minutes for minutes in (1, 2, 5, 10, 15, 30, 60, 120, 180, 360, 720)),
    *(86_400 * days for days in (1, 2, 7, 30, 365, 3_650, 36_500, 365_000)),
)


@dataclass(frozen=True, slots=True)
class Gap:
    x: float
    width: float
    seconds: float


@dataclass(frozen=True, slots=True)
class TimeScale:
    """Straight between knots. Stretches alternate: shown, squeezed, shown."""

    times: tuple[float, ...]
    xs: tuple[float, ...]

    def x(self, time: float) -> float:
        return _interpolate(self.times, self.xs, time)

    def time(self, x: float) -> float:
        return _interpolate(self.xs, self.times, x)

    @property
    def gaps(self) -> list[Gap]:
        starts = range(1, len(self.xs) - 1, 2)
        return [Gap(self.xs[at], self.xs[at + 1] - self.xs[at], self.times[at + 1] - self.times[at]) for at in starts]

    def ticks(self, least_step: float = 0) -> tuple[float, list[float]]:
        """A round step, and the times to label: its multiples, and the first moment after each gap if they miss it."""
        per_percent = (self.times[1] - self.times[0]) / (self.xs[1] - self.xs[0])
        step = next((each for each in _STEPS if each >= max(per_percent * _TICK_SPACING, least_step)), _STEPS[-1])
        ticks: list[float] = []
        for start, end in zip(self.times[::2], self.times[1::2], strict=True):
            round_times = [step * number for number in range(ceil(start / step), int(end / step) + 1)]
            for time in round_times or [start]:
                if not ticks or self.x(time) - self.x(ticks[-1]) >= _TICK_SPACING - 1:
                    ticks.append(time)
        return step, ticks


def fit_scale(start: float, end: float, busy: Iterable[tuple[float, float]]) -> TimeScale:
    """A scale from `start` to `end`, on which nothing happens outside the `busy` spans."""
    end = max(end, start + 0.001)
    idle, reached = [], start
    for since, until in [*sorted(busy), (end, end)]:
        since = min(since, end)
        if since - reached > LONG_GAP:
            idle.append((reached, since))
        if until > reached:
            reached = until
    idle.sort(key=lambda gap: gap[0] - gap[1])

    # Squeeze the longest few, as long as the least of them would be wider than all that is left.
    squeezed: list[tuple[float, float]] = []
    shown = rest = end - start
    for count, (since, until) in enumerate(idle[:_MOST_GAPS], 1):
        rest -= until - since
        if until - since > rest:
            squeezed, shown = idle[:count], rest
    if not squeezed or (len(squeezed) == 1 and squeezed[0] == (start, end)):
        return TimeScale((start, end), (0.0, 100.0))

    edge = max(shown * 0.04, 0.5)
    times = [start, *(time for since, until in sorted(squeezed) for time in (since + edge, until - edge)), end]
    per_second = (100 - _GAP_WIDTH * len(squeezed)) / (shown + 2 * edge * len(squeezed))
    xs = [0.0]
    for stretch, (since, until) in enumerate(pairwise(times)):
        xs.append(xs[-1] + (_GAP_WIDTH if stretch % 2 else (until - since) * per_second))
    return TimeScale(tuple(times), (*xs[:-1], 100.0))


def _interpolate(inputs: tuple[float, ...], outputs: tuple[float, ...], value: float) -> float:
    at = bisect_right(inputs, value)
    if at == 0 or at == len(inputs):
        return outputs[0 if at == 0 else -1]
    share = (value - inputs[at - 1]) / (inputs[at] - inputs[at - 1])
    return outputs[at - 1] + share * (outputs[at] - outputs[at - 1])
