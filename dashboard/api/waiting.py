"""The agents that are waiting on a long poll.

A wake-up can be lost, so the database is asked again now and then. One waiter asks for all of them: when each asked
for itself, 500 of them filled a busy server's threads with that alone.
"""

import time
from collections.abc import Collection

from dashboard.live.base_socket import RECHECK_SECONDS
from dashboard.server.threads import blocking
from handoffs import wakeups
from handoffs.actions.tokens import tokens_in_force
from handoffs.models import EscalationRow, Token
from handoffs.store import sql

_PERIOD = RECHECK_SECONDS / 2
_waiters: dict[wakeups.Watch, tuple[Token, str]] = {}
_checked_at = 0.0


async def wait_for_news(watch: wakeups.Watch, token: Token, escalation_id: str, until: float) -> None:
    """Returns when the escalation may have changed, when the token has been revoked, or at `until`."""
    global _checked_at
    _waiters[watch] = token, escalation_id
    try:
        while (left := until - time.monotonic()) > 0 and not await watch.wait(min(_PERIOD, left)):
            if time.monotonic() - _checked_at >= _PERIOD:
                _checked_at = time.monotonic()
                wakeups.wake(await blocking(_with_news, list(_waiters.values())))
    finally:
        del _waiters[watch]


def _with_news(waiters: Collection[tuple[Token, str]]) -> list[str]:
    tokens = tokens_in_force().filter(pk__in={token.pk for token, _ in waiters})
    valid, still_open = set(tokens.values_list("pk", flat=True)), set[tuple[int, str]]()
    for project_id in {token.project_id for token, _ in waiters}:
        ids = {each for token, each in waiters if token.project_id == project_id}
        rows = sql.select(EscalationRow, "escalation_id, status", project_id, "escalation_id", ids)
        still_open.update((project_id, each) for each, status in rows if status == "open")
    return [
        wakeups.escalation_topic(token.project_id, each)
        for token, each in waiters
        if token.pk not in valid or (token.project_id, each) not in still_open
    ]
