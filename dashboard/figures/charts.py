"""Column charts over time. Every length is a percentage, so a chart fits any width."""

from collections.abc import Callable
from dataclasses import dataclass

from dashboard.figures.measures import Spelling
from handoffs.protocol.timestamps import SECOND, to_datetime
from handoffs.queries.figures.aggregates import Aggregate

_MINUTE = 60 * SECOND
_HOUR = 60 * _MINUTE
_DAY = 24 * _HOUR
_STEPS = {
    _MINUTE: "a minute",
    5 * _MINUTE: "5 minutes",
    15 * _MINUTE: "15 minutes",
    _HOUR: "an hour",
    3 * _HOUR: "3 hours",
    6 * _HOUR: "6 hours",
    _DAY: "a day",
    7 * _DAY: "a week",
    30 * _DAY: "30 days",
}
_FEWEST, _MOST = 12, 32

Reading = Callable[[Aggregate], float | None]


@dataclass(frozen=True)
class Column:
    x: float
    width: float
    height: float
    inner: float
    text: str
    link: str

    @property
    def top(self) -> float:
        return round(100 - self.height, 2)

    @property
    def inner_top(self) -> float:
        return round(100 - self.inner, 2)


@dataclass(frozen=True)
class Chart:
    columns: list[Column]
    """A stretch with no data has no column, and one whose value is zero has a sliver."""
    highest: str


class Buckets:
    """The time from the first sample to the last, cut into equal stretches of time."""

    def __init__(self, first: int, last: int, aggregate: Callable[[int, int], Aggregate]) -> None:
        """`aggregate` gives the figures from one moment up to another."""
        days = (last - first) // (_MOST - 2) // _DAY + 1
        self.step = next((step for step in _STEPS if last // step - first // step < _MOST), days * _DAY)
        self.step_name = _STEPS.get(self.step, f"{days:,} days")
        self.count = max(_FEWEST, last // self.step - first // self.step + 1)
        self.origin = (last // self.step + 1 - self.count) * self.step
        self.first, self.last = max(self.origin, min(first, 0)), last
        starts = {index: self.origin + index * self.step for index in range(self.count)}
        found = {index: aggregate(start, start + self.step) for index, start in starts.items()}
        self.aggregates = {index: each for index, each in found.items() if each.period}

    @property
    def time_format(self) -> str:
        return "date" if self.step >= _HOUR * 3 else "datetime" if self.step >= _HOUR else "time"

    def start(self, index: int) -> int:
        return max(self.first, self.origin + index * self.step)

    def chart(
        self, value: Reading, spelling: Spelling, link: str, inner: Reading | None = None, words: str = "{}"
    ) -> Chart:
        """`inner` is drawn within each column. `words` is a format for the two values in a column's tooltip."""
        values = {
            index: found for index, aggregate in self.aggregates.items() if (found := value(aggregate)) is not None
        }
        highest, slot = max(values.values(), default=0), 100 / self.count
        columns = []
        for index, found in values.items():
            part, start = inner(self.aggregates[index]) if inner else None, self.start(index)
            text = f"{to_datetime(start):%Y-%m-%d %H:%M} UTC: {words.format(spelling(found), spelling(part))}"
            height, inner_height = (100 * (each or 0) / highest if highest else 0 for each in (found, part))
            columns.append(
                Column(
                    x=round((index + 0.12) * slot, 2),
                    width=round(0.76 * slot, 2),
                    height=round(max(height, 2), 2),
                    inner=round(max(inner_height, 2), 2) if part else 0,
                    text=text,
                    link=f"{link}&from={start}&to={self.origin + (index + 1) * self.step}",
                )
            )
        return Chart(columns, spelling(highest))
