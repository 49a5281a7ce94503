"""The jobs that repeat, and the threads of a serving process that run them."""

import logging
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from django.db import connection

from dashboard.imports.staged import forget_abandoned
from dashboard.notifications.jobs import deliver_notifications
from dashboard.operations import shared_arrivals
from dashboard.operations.heartbeats import worker_is_alive
from dashboard.operations.retention import apply_retention, forget_sessions
from dashboard.server.memory import give_memory_back
from dashboard.server.redis_relay import relay
from handoffs import clock
from handoffs.actions.deletion import finish_deletions
from handoffs.indexes.blocks import count_blocks
from handoffs.ingest.second_process import second_process
from handoffs.ingest.trace_heartbeats import store_heartbeats
from handoffs.ingest.traces import end_silent_traces, infer_due
from handoffs.problems.history import learn_from_history
from handoffs.problems.reviewing import review_runs
from handoffs.store.checkpoints import checkpoint
from handoffs.store.statistics import renew_statistics
from handoffs.store.writer import DATABASE_AWAY, Unavailable, release_connection, writer

logger = logging.getLogger(__name__)

Job = Callable[[int], bool]
"""Takes the time, and returns whether there is more to do at once. Any number of processes may run it together."""

JOBS: list[tuple[Job, float]] = [
    (shared_arrivals.fire_deadlines, 0.2),
    (shared_arrivals.share_arrivals, shared_arrivals.PERIOD),
    (infer_due, 0.5),
    (store_heartbeats, 1),
    (give_memory_back, 5),
    (end_silent_traces, 0.5),
    (checkpoint, 0.2),
]
"""Run by every server, with a pause of so many seconds."""

CHORES: list[tuple[Job, float]] = [
    (deliver_notifications, 1),
    (review_runs, 1),
    (count_blocks, 2),
    (renew_statistics, 2),
    (learn_from_history, 10),
    (finish_deletions, 10),
    (apply_retention, 60),
    (forget_abandoned, 60),
    (forget_sessions, 3600),
]
"""Run by the workers. While none is alive, as in the default mode or with Redis down, the servers run them."""


@contextmanager
def running() -> Iterator[None]:
    stopping = threading.Event()
    threads = [
        threading.Thread(target=_repeat, args=(job, pause, is_chore, stopping), name=job.__name__, daemon=True)
        for jobs, is_chore in ((JOBS, False), (CHORES, True))
        for job, pause in jobs
    ]
    writer.start()
    relay.start()
    for thread in threads:
        thread.start()
    try:
        with second_process.allowed():
            yield
    finally:
        stopping.set()
        for thread in threads:
            thread.join(5)
        writer.stop()


def attempt(job: Job) -> bool | None:
    """Whether there is more to do, or None if it failed."""
    try:
        return job(clock.now())
    except (*DATABASE_AWAY, Unavailable) as error:
        logger.warning("%s must wait for the database: %s", job.__name__, error)
        connection.close()
        if pool := getattr(connection, "pool", None):
            # After a restart every pooled connection is dead, and requests would find that out one at a time.
            pool.check()
    except Exception:
        logger.exception("%s failed", job.__name__)
    finally:
        release_connection()
    return None


def _repeat(job: Job, pause: float, is_chore: bool, stopping: threading.Event) -> None:
    def turn(now: int) -> bool:
        return not (is_chore and worker_is_alive()) and job(now)

    turn.__name__ = job.__name__
    wait = 0.0
    while not stopping.wait(wait):
        more = attempt(turn)
        wait = max(pause, 1) if more is None else 0 if more else pause
    connection.close()
