"""A problem's packets over time, as columns."""

from dataclasses import dataclass

from handoffs.problems.models import Problem
from handoffs.problems.problem_set import HOUR

COLUMNS = 28
HEIGHT = 24


@dataclass(frozen=True)
class Column:
    x: int
    height: int
    count: int
    start: int
    end: int

    @property
    def y(self) -> int:
        return HEIGHT - self.height


@dataclass(frozen=True)
class Chart:
    columns: list[Column]
    """Those that have packets."""
    period: str


def chart_of(problem: Problem, now: int) -> Chart:
    """A problem of today is drawn by the hour, and any other by the half day."""
    hours = 1 if problem.first_seen // HOUR > now // HOUR - COLUMNS else 12
    first = now // HOUR // hours - COLUMNS + 1
    counts = [0] * COLUMNS
    for hour, count in problem.hours.items():
        if 0 <= (index := int(hour) // hours - first) < COLUMNS:
            counts[index] += count
    step, most = hours * HOUR, max(counts)
    columns = [
        Column(index * 5, max(3, HEIGHT * count // most), count, (first + index) * step, (first + index + 1) * step)
        for index, count in enumerate(counts)
        if count
    ]
    return Chart(columns, f"{COLUMNS} hours" if hours == 1 else f"{COLUMNS // 2} days")
