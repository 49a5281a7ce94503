"""Which traces their watched processes say are still running. Collected in memory, and stored in batches."""

import threading
from collections import defaultdict

from handoffs.actions.tokens import tokens_in_force
from handoffs.ingest.traces import note_alive
from handoffs.store.writer import overloaded

_MOST_WAITING = 200_000

_lock = threading.Lock()
_trusted: set[str] = set()
"""The digests of tokens that were let in. Each batch checks them again, so a revoked one keeps nothing alive."""
_waiting: defaultdict[str, set[str]] = defaultdict(set)


def hear(digest: str, trace_ids: list[str]) -> None:
    """For a token that has just been checked."""
    _trusted.add(digest)
    if not hear_if_trusted(digest, trace_ids):
        raise overloaded()


def hear_if_trusted(digest: str, trace_ids: list[str]) -> bool:
    with _lock:
        if digest not in _trusted or len(_waiting[digest]) > _MOST_WAITING:
            return False
        _waiting[digest].update(each.lower() for each in trace_ids)
        return True


def store_heartbeats(now: int) -> bool:
    for project_id, trace_ids in _take().items():
        note_alive(project_id, trace_ids, now)
    return False


def _take() -> dict[int, set[str]]:
    with _lock:
        heard = dict(_waiting)
        _waiting.clear()
    alive: dict[int, set[str]] = defaultdict(set)
    for digest, project_id in tokens_in_force().filter(digest__in=heard).values_list("digest", "project"):
        alive[project_id] |= heard.pop(digest)
    _trusted.difference_update(heard)
    return alive
