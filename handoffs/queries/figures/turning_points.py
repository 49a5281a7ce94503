"""Whether a series of outcomes is better told as two rates, one after the other, than as one."""

from math import log

_LEAST_EVIDENCE = 24
"""Twice the log of the likelihood ratio. The best split of a steady series seldom reaches half of this."""


def turn_for_the_worse(broken: bytes) -> int | None:
    """The index from which it has broken at least twice as often, unless it has recovered since. 1 is a break."""
    start = _rise(broken)
    if start is None:
        return None
    later = broken[start:]
    if (mended := _rise(later[::-1])) is None:
        return start
    before, latest = broken[:start].count(1) / start, later[-mended:].count(1) / mended
    return start if latest > 2 * before else None


def _rise(broken: bytes) -> int | None:
    """The best split lies just before a break. A stretch is searched only if it could hold a better one."""
    count, total = len(broken), broken.count(1)
    best, most = None, _LEAST_EVIDENCE / 2 + _fit(total, count)
    stretches = [(0, count, 0, total)]
    while stretches:
        start, end, earlier, breaks = stretches.pop()
        # No split in a stretch fits better than this one would, if all of the stretch's breaks came last.
        index = end - breaks
        if not (breaks and index and (total - earlier) * index >= 2 * earlier * (count - index)):
            continue
        fit = _fit(earlier, index) + _fit(total - earlier, count - index)
        if fit <= most:
            continue
        if index == start:
            best, most = index, fit
        else:
            middle = (start + end) // 2
            first = broken.count(1, start, middle)
            stretches += [(middle, end, earlier + first, breaks - first), (start, middle, earlier, first)]
    return best


def _fit(hits: int, count: int) -> float:
    return sum(part * log(part / count) for part in (hits, count - hits) if part)
