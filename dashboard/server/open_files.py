"""The limit on open files. Each waiting agent takes one, and they must leave some for the person who will answer."""

import logging
import sys
import time
from contextlib import suppress

from handoffs.store.writer import Unavailable

logger = logging.getLogger(__name__)

_WANTED = 65_536
_RESERVE = 1_000
_WARNING_SECONDS = 60
_limit: int | None = None
_warn_at = 0.0


def raise_limit() -> None:
    """A shell's usual limit is 1,024 files."""
    global _limit
    if sys.platform != "win32":
        import resource

        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        wanted = _WANTED if hard == resource.RLIM_INFINITY else min(hard, _WANTED)
        if 0 <= soft < wanted:
            with suppress(ValueError, OSError):
                resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))
                soft = wanted
        _limit = None if soft == resource.RLIM_INFINITY else soft


def refusal(descriptor: int) -> Unavailable | None:
    """For a connection that would wait. Each gets the lowest free descriptor, so a high one means that few are left."""
    global _warn_at
    if _limit is None or descriptor < _limit - min(_RESERVE, _limit // 4):
        return None
    if time.monotonic() >= _warn_at:
        _warn_at = time.monotonic() + _WARNING_SECONDS
        logger.warning("Waiting agents are being turned away, as only %d files may be open. Raise ulimit -n.", _limit)
    return Unavailable(503, "unavailable", "This server has no room for another waiting agent. Try again.", 5)
