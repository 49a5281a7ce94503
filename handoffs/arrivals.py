"""Requests and frames that have reached this server, and are not yet committed.

What arrives before its deadline counts, however long it then waits. So no deadline of a project fires past the moment
at which one of these arrived, and a decision is judged by that moment.
"""

from contextvars import ContextVar
from dataclasses import dataclass

from handoffs import clock
from handoffs.protocol.timestamps import SECOND

_LONGEST_WAIT = 60 * SECOND
"""A request that is stuck for longer does not keep deadlines from firing."""


@dataclass(eq=False)
class Arrival:
    at: int
    authorization: bytes
    project_name: str
    """Named by a page's address. Other requests belong to the project of their token."""

    def end(self) -> None:
        _waiting.pop(self, None)


_waiting: dict[Arrival, None] = {}
current: ContextVar[Arrival | None] = ContextVar("arrival", default=None)
"""That of the request that is being answered."""


def begin(authorization: bytes = b"", project_name: str = "") -> Arrival:
    arrival = Arrival(clock.now(), authorization, project_name)
    _waiting[arrival] = None
    return arrival


def waiting_since_before(moment: int) -> list[Arrival]:
    given_up = clock.now() - _LONGEST_WAIT
    for stuck in [each for each in list(_waiting) if each.at <= given_up]:
        stuck.end()
    return [each for each in list(_waiting) if each.at < moment]


def arrived_at() -> int:
    arrival = current.get()
    return arrival.at if arrival else clock.now()
