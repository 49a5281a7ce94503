"""Keeping the interpreter within reach of a decision, while other threads parse and infer.

Python runs one thread at a time. A decision gives the interpreter up at each of its queries, and by default would get
it back only after every busy thread has had 5 ms.
"""

import gc
import sys
import threading
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TypeVar

from handoffs.store.writer import release_connection

T = TypeVar("T")

_USUAL_SWITCH, _QUICK_SWITCH = sys.getswitchinterval(), 0.000_1
_LONGEST_PAUSE = 0.3
_SMALL, _LARGE = 16_000, 4_000_000
_NEVER = 2**30

_medium_work, _large_work = threading.RLock(), threading.RLock()
_counted = threading.Condition()
_is_computing = ContextVar("is_computing", default=False)
_urgent = _quick = _holding = 0
_thresholds = gc.get_threshold()
_next_pause = 0.0


@contextmanager
def urgent() -> Iterator[None]:
    """For a decision. Other work pauses for it where it can."""
    _count(+1, +1)
    try:
        yield
    finally:
        _count(-1, -1)


@contextmanager
def quick_turns() -> Iterator[None]:
    """For work beside a thread that is busy with the database, and needs the interpreter only between queries."""
    _count(0, +1)
    try:
        yield
    finally:
        _count(0, -1)


@contextmanager
def computing(size: int) -> Iterator[None]:
    """For work on about so many bytes, which must not wait for the writer or run on the event loop.

    Such work goes no faster side by side, so it takes turns. Large work has a queue of its own, and small work none.
    """
    if size < _SMALL:
        yield
        return
    turn = _large_work if size >= _LARGE else _medium_work
    if not turn.acquire(blocking=False):
        release_connection()
        turn.acquire()
    before = _is_computing.set(True)
    try:
        give_way()
        yield
    finally:
        _is_computing.reset(before)
        turn.release()


@contextmanager
def without_full_collections() -> Iterator[None]:
    """For work that holds millions of objects. Looking through them for garbage stops every thread for a second."""
    global _holding, _thresholds
    with _counted:
        if not _holding:
            _thresholds = gc.get_threshold()
            gc.set_threshold(*_thresholds[:2], _NEVER)
        _holding += 1
    try:
        yield
    finally:
        with _counted:
            _holding -= 1
            if not _holding:
                gc.set_threshold(*_thresholds)


def give_way() -> None:
    """Within `computing`, pause while a decision is under way. A flood of decisions gets half of the time."""
    global _next_pause
    if _urgent and _is_computing.get() and (began := time.monotonic()) >= _next_pause:
        with _counted:
            _counted.wait_for(lambda: not _urgent, _LONGEST_PAUSE)
            # If the decisions have all ended, the next one need not wait for this thread's turn to pass.
            _next_pause = 2 * time.monotonic() - began if _urgent else 0


def is_busy() -> bool:
    """Whether a decision or large work is under way."""
    if _urgent or not _large_work.acquire(blocking=False):
        return True
    _large_work.release()
    return False


def giving_way(items: Iterable[T]) -> Iterator[T]:
    for item in items:
        if _urgent:
            give_way()
        yield item


def _count(urgent: int, quick: int) -> None:
    global _urgent, _quick
    with _counted:
        _urgent, _quick = _urgent + urgent, _quick + quick
        sys.setswitchinterval(_QUICK_SWITCH if _quick else _USUAL_SWITCH)
        _counted.notify_all()
