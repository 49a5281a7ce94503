"""How often a project's runs are reviewed, so that reviews give way to events that are coming in."""

import time
from collections.abc import Callable
from typing import NamedTuple

from handoffs.store.writer import writer

_BUSY_WAIT, _BUSY_SHARE = 0.005, 0.3
"""Events are pouring in if a review waited this long for the lock, or storing them took this share of its time."""
_REST_IF_BUSY, _REST_IF_BEHIND, _REST = 40, 9, 4
"""After a review, the project is left alone for this many times as long as it took."""
_LONGEST_REST_SECONDS = 30
_SHORT_BURST_SECONDS = 10


class Outcome(NamedTuple):
    more: bool
    waited: float
    """For the project's lock, in seconds."""


class Pace:
    def __init__(self) -> None:
        self._resting_until = 0.0

    def take_turn(self, review: Callable[[], Outcome]) -> bool:
        """Reviews a batch unless the project is resting. Returns whether the next should follow at once."""
        started, stored_before = time.monotonic(), writer.totals.storing_seconds
        if started < self._resting_until:
            return False
        more, waited = review()
        ended = time.monotonic()
        took = ended - started - waited
        if waited > _BUSY_WAIT or writer.totals.storing_seconds - stored_before > took * _BUSY_SHARE:
            times = _REST_IF_BEHIND if more else _REST_IF_BUSY
        else:
            times = 0 if more else _REST
        self._resting_until = ended + min(took * times, _LONGEST_REST_SECONDS)
        return not times


class Bursts:
    """A review during a short burst of events would slow it down, and the rest that follows would outlast it."""

    def __init__(self) -> None:
        self._asked_at = self._calm_at = self._stored = 0.0

    def may_end_soon(self) -> bool:
        """Whether events have poured in since it was last asked, and have not done so for long."""
        now, stored = time.monotonic(), writer.totals.storing_seconds
        is_busy = stored - self._stored > (now - self._asked_at) * _BUSY_SHARE
        self._asked_at, self._stored, self._calm_at = now, stored, self._calm_at if is_busy else now
        return is_busy and now - self._calm_at < _SHORT_BURST_SECONDS
