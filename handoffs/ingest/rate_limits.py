"""The rate limit of each token, in items a second on this server.

A request is let in while its token is in credit, and charged once its items have been counted. So a batch of any
allowed size gets through whole, and a token in debt is refused before its body is parsed.
"""

import math
import threading
import time

from django.conf import settings

from handoffs.protocol.events import Sender
from handoffs.store.writer import Unavailable

_BURST_SECONDS = 1

_paid_until: dict[str, float] = {}
_lock = threading.Lock()


def rate_delay(sender: Sender) -> float:
    """The seconds until it is in credit again."""
    return max(0, _paid_until.get(sender.id, float("-inf")) - time.monotonic() - _BURST_SECONDS)


def check_rate(sender: Sender) -> None:
    if wait := rate_delay(sender):
        message = f"This token may send {settings.TRANSOM_RATE_LIMIT:,} items a second (TRANSOM_RATE_LIMIT)."
        raise Unavailable(429, "rate_limited", message, math.ceil(wait))


def charge(sender: Sender, items: int) -> None:
    if settings.TRANSOM_RATE_LIMIT:
        with _lock:
            start = max(_paid_until.get(sender.id, 0), time.monotonic())
            _paid_until[sender.id] = start + items / settings.TRANSOM_RATE_LIMIT
