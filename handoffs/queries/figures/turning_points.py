"""Whether a series of outcomes is better told as two rates, one after the other, than as one."""

from collections.abc import Sequence
from math import log

_LEAST_EVIDENCE = 24
"""Twice the log of the likelihood ratio. The best split of a steady series seldom reaches half of this."""


def turn_for_the_worse(broken: Sequence[bool]) -> int | None:
    """The index from which it has broken at least twice as often, unless it has recovered since."""
    start = _rise(broken)
    if start is None:
        return None
    later = broken[start:]
    if (mended := _rise(later[::-1])) is None:
        return start
    before, latest = sum(broken[:start]) / start, sum(later[-mended:]) / mended
    return start if latest > 2 * before else None


def _rise(broken: Sequence[bool]) -> int | None:
    count, total = len(broken), sum(broken)
    best, most = None, _LEAST_EVIDENCE / 2 + _fit(total, count)
    # The best split lies just before a break.
    for earlier, index in enumerate(index for index, each in enumerate(broken) if each):
        if index and (total - earlier) * index >= 2 * earlier * (count - index):
            fit = _fit(earlier, index) + _fit(total - earlier, count - index)
            if fit > most:
                best, most = index, fit
    return best


def _fit(hits: int, count: int) -> float:
    return sum(part * log(part / count) for part in (hits, count - hits) if part)
