"""Keeping a server's size close to what it is using.

A request leaves cycles behind that hold its body and its page, and the C library keeps what each thread has freed.
"""

import ctypes
import gc
import os
import platform
import sys
import time

from handoffs.store import priority
from handoffs.store.writer import writer

_GLIBC = ctypes.CDLL(None) if sys.platform == "linux" and platform.libc_ver()[0] == "glibc" else None
_M_ARENA_MAX = -8
_REST = 500
"""A collection is not repeated for this many times as long as it took."""
_MANY_BLOCKS = 1_500_000
"""With more in memory, a full collection takes so long that it waits until nothing is being stored."""
_CROWD = 1_000
"""With more connections, most of what is in memory is theirs, so that collection waits until they have left."""
_YOUNG, _FULL = 1, 2

connections = 0
"""The server keeps this up to date."""
_due = {_YOUNG: 0.0, _FULL: 0.0}
_commits = 0


def share_arenas() -> None:
    """Python runs one thread at a time, so a heap for each only strands free memory.

    Heaps that exist already stay. So call it before the application loads, which lists static files in threads.
    """
    if _GLIBC and "MALLOC_ARENA_MAX" not in os.environ:
        _GLIBC.mallopt(_M_ARENA_MAX, 2)


def give_memory_back(now: int) -> bool:
    """Light traffic would take minutes to reach the collector's threshold."""
    global _commits
    is_quiet, _commits = writer.totals.commits == _commits, writer.totals.commits
    if priority.is_busy() or not writer.is_idle:
        # Every thread stops for a collection, and the longer the more there is in memory.
        return False
    may_pause = is_quiet and connections <= _CROWD
    may_be_full = time.monotonic() >= _due[_FULL] and (may_pause or sys.getallocatedblocks() < _MANY_BLOCKS)
    generation, started = _FULL if may_be_full else _YOUNG, time.thread_time()
    if time.monotonic() >= _due[generation]:
        gc.collect(generation)
        if _GLIBC:
            _GLIBC.malloc_trim(0)
        _due[generation] = time.monotonic() + _REST * (time.thread_time() - started)
    return False
