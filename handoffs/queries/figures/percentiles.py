"""Exact percentiles of several sorted series, without going through them."""

from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from itertools import chain
from math import ceil

_QUICKER_TO_SORT = 100


def nearest_rank(series: Sequence[Sequence[float]], percentile: int) -> float | None:
    """Slicing a series must cost nothing, as it does for a memoryview."""
    count = sum(map(len, series))
    if not count:
        return None
    rank = ceil(count * percentile / 100) - 1
    while count > _QUICKER_TO_SORT:
        longest = max(series, key=len)
        # Where it would be if all series were alike, but far enough from the ends to rule a fair part out.
        guess = longest[int(len(longest) * min(max(rank / count, 0.05), 0.95))]
        lower = [each[: bisect_left(each, guess)] for each in series]
        if rank < (below := sum(map(len, lower))):
            series, count = lower, below
            continue
        series = [each[bisect_right(each, guess) :] for each in series]
        above = sum(map(len, series))
        rank, count = rank - (count - above), above
        if rank < 0:
            return guess
    return sorted(chain.from_iterable(series))[rank]
