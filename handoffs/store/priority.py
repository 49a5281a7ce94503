"""Keeping the interpreter within reach of a decision, while other threads parse and infer.

Python runs one thread at a time. A decision gives the interpreter up at each of its queries, and by default would get
it back only after every busy thread has had 5 ms.
"""

import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from handoffs.store.writer import release_connection

_USUAL_SWITCH, _QUICK_SWITCH = sys.getswitchinterval(), 0.000_1
_SMALL, _LARGE = 16 * 1024, 4 * 1024 * 1024

_medium_work, _large_work = threading.RLock(), threading.RLock()
_counting = threading.Lock()
_urgent = 0


@contextmanager
def urgent() -> Iterator[None]:
    """Threads take turns quickly for as long as this lasts, which costs the others some of their speed."""
    _count(+1)
    try:
        yield
    finally:
        _count(-1)


@contextmanager
def computing(size: int) -> Iterator[None]:
    """For work on about so many bytes, which must not wait for the writer.

    Such work goes no faster side by side, so it takes turns. Large work has a queue of its own, and small work none.
    """
    if size < _SMALL:
        yield
        return
    turn = _large_work if size > _LARGE else _medium_work
    if not turn.acquire(blocking=False):
        release_connection()
        turn.acquire()
    try:
        yield
    finally:
        turn.release()


def _count(change: int) -> None:
    global _urgent
    with _counting:
        _urgent += change
        sys.setswitchinterval(_QUICK_SWITCH if _urgent else _USUAL_SWITCH)
