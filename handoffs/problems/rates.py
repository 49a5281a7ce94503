"""Whether a problem is more frequent than chance would make it. Runs are counted: the packets of one go together."""

from collections.abc import Collection
from math import comb

RECENT_RUNS = (30, 100)
BASELINE_RUNS = 500
LOOK_BACK = BASELINE_RUNS + max(RECENT_RUNS)

_LEAST_BASELINE = 50
_RISING_BY_CHANCE = 1e-6
_BEGAN_BY_CHANCE = 0.002
_MOST_CLEAN_RUNS = 100


def chance(recent_hits: int, recent: int, earlier_hits: int, earlier: int) -> float:
    """Fisher's exact test, one-sided: how often a steady rate would put so many of the hits in the recent runs."""
    hits = recent_hits + earlier_hits
    ways = sum(comb(recent, k) * comb(earlier, hits - k) for k in range(recent_hits, min(hits, recent) + 1))
    return ways / comb(recent + earlier, hits)


def is_rising(positions: Collection[int], first: int, last: int) -> bool:
    """`positions` are the runs that had it, in a route's order. It began at `first`, and the route is at `last`."""
    for recent in RECENT_RUNS:
        split = last - recent
        start = max(first, split - BASELINE_RUNS)
        earlier = split - start
        recent_hits = sum(split < each <= last for each in positions)
        earlier_hits = sum(start < each <= split for each in positions)
        doubled = earlier >= _LEAST_BASELINE and recent_hits * earlier >= 2 * earlier_hits * recent
        if doubled and chance(recent_hits, recent, earlier_hits, earlier) < _RISING_BY_CHANCE:
            return True
    return False


def began_suddenly(positions: Collection[int], first: int) -> bool:
    """Whether the runs after its first have it too often for those before to have been without it by chance."""
    later = sorted(each - first for each in positions if each > first)
    clean = min(first - 1, _MOST_CLEAN_RUNS)
    return any(chance(hits, runs, 0, clean) < _BEGAN_BY_CHANCE for hits, runs in enumerate(later[:50], 1))
