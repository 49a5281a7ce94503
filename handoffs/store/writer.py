"""The writer: commits whatever has queued in a serving process.

A job is a function of a project's state. Its future resolves only after the commit. Jobs of one project share a
transaction, so that many small requests pay for one sync of the disk, and projects take turns. A transaction is
kept short, since a decision may be waiting for its end.
"""

import logging
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeVar

from django.db import InterfaceError, InternalError, OperationalError, connection, transaction
from django.dispatch import Signal

from handoffs import wakeups
from handoffs.formats.registry import Item
from handoffs.protocol.events import Event
from handoffs.protocol.refusals import MIB, Refused
from handoffs.store.job_queue import Job, JobQueue, in_pieces, size_of
from handoffs.store.project_state import BeingDeleted, StoredProjectState

logger = logging.getLogger(__name__)
T = TypeVar("T")

completing = Signal()
"""Sent with `project_state` once its jobs are done and saved, for those who add events of their own to theirs."""

committing = Signal()
"""Sent with `project_state` inside the transaction, after it is saved. Its `saved` is all that changed."""

DATABASE_AWAY = (OperationalError, InterfaceError, InternalError)
"""Unreachable, locked, full, or read-only after a failover."""

_JOINING_SECONDS = 0.12 if connection.vendor == "sqlite" else 0
"""On PostgreSQL a commit costs little, and a decision on another server may be waiting unseen."""
_QUEUE_BYTES = 32 * MIB


class Unavailable(Exception):
    """Nothing was promised, and the sender should try again: the database is away, or the queue is full."""

    def __init__(self, status: int, code: str, message: str, retry_after: int = 1) -> None:
        super().__init__(message)
        self.status, self.code, self.message, self.retry_after = status, code, message, retry_after


def database_away() -> Unavailable:
    return Unavailable(503, "unavailable", "The database cannot be reached or written to just now. Try again.")


def shutting_down() -> Unavailable:
    return Unavailable(503, "unavailable", "The server is shutting down. Try again.")


def overloaded() -> Unavailable:
    return Unavailable(429, "overloaded", "Events are arriving faster than they can be stored. Try again.")


def release_connection() -> None:
    """Give this thread's pooled connection back before waiting. SQLite's costs nothing to keep."""
    if connection.vendor != "sqlite" and not connection.in_atomic_block:
        connection.close()


class _Promise(Future[T]):
    def result(self, timeout: float | None = None) -> T:
        # Senders that waited with a connection each would leave none for the writer, or for anyone else.
        if not self.done():
            release_connection()
        return super().result(timeout)


@dataclass
class Totals:
    """What this process has committed, for the health check and the metrics."""

    events: int = 0
    commits: int = 0
    seconds: float = 0
    storing_seconds: float = 0
    """Of the commits that stored events."""
    failures: int = 0
    stored_at: float = float("-inf")
    failed_at: float = float("-inf")


class Writer:
    def __init__(self) -> None:
        self.totals = Totals()
        self._queues: dict[int, JobQueue] = {}
        self._busy: set[int] = set()
        self._expected = Counter[int]()
        self._wanted = threading.Condition()
        self._threads: list[threading.Thread] = []
        self._stopping = False

    def start(self) -> None:
        # SQLite has one lock. In PostgreSQL each project has its own, and waiting for one must not hold up the others.
        count = 1 if connection.vendor == "sqlite" else 3
        self._stopping = False
        self._threads = [threading.Thread(target=self._serve, name="writer", daemon=True) for _ in range(count)]
        for thread in self._threads:
            thread.start()

    def stop(self) -> None:
        """Commit what has queued, then end."""
        with self._wanted:
            self._stopping = True
            self._wanted.notify_all()
        for thread in self._threads:
            thread.join()
        self._threads = []

    @property
    def is_idle(self) -> bool:
        with self._wanted:
            return not self._queues and not self._busy

    @property
    def queued_bytes(self) -> int:
        with self._wanted:
            return sum(queue.size for queue in self._queues.values())

    def submit(
        self,
        project_id: int,
        work: Callable[[StoredProjectState], T],
        items: Sequence[Item] | None = None,
        *,
        alone: bool = False,
        may_join: bool = False,
    ) -> Future[T]:
        """`items` are those that the job will take in: they count against the queue, and are prefetched in one go.

        A job without any, such as a decision or a deadline, goes ahead of the queue. With no thread started, as in a
        command or a worker, the job runs here and now.
        """
        job = Job(work, items or (), sum(map(size_of, items or ())), _Promise(), alone, may_join)
        self._enqueue(project_id, [job], is_urgent=items is None, may_refuse=job.size > 0)
        return job.future

    def submit_in_pieces(
        self,
        project_id: int,
        work: Callable[[StoredProjectState, Sequence[Item]], T],
        items: Sequence[Item],
        join: Callable[[list[T]], T],
        may_refuse: bool = True,
    ) -> Future[T]:
        """For more items than one transaction should take. If a piece fails, those before it stay and the rest go."""
        jobs = [Job(partial(_on_piece, work, piece), piece, size, _Promise()) for piece, size in in_pieces(items)]
        whole = jobs[0].future if len(jobs) == 1 else _joined([job.future for job in jobs], join)
        self._enqueue(project_id, jobs, is_urgent=False, may_refuse=may_refuse)
        return whole

    @contextmanager
    def expecting(self, project_id: int) -> Iterator[None]:
        """While jobs that may join are on their way. A transaction of such jobs then waits a moment for the next."""
        with self._wanted:
            self._expected[project_id] += 1
        try:
            yield
        finally:
            with self._wanted:
                self._expected -= Counter([project_id])
                self._wanted.notify_all()

    def _enqueue(self, project_id: int, jobs: list[Job], is_urgent: bool, may_refuse: bool) -> None:
        if not self._threads:
            for job in jobs:
                if job.future.set_running_or_notify_cancel():
                    self._commit(project_id, [job])
            return
        with self._wanted:
            if self._stopping:
                jobs[0].future.set_exception(shutting_down())
            elif may_refuse and project_id in self._queues and self._queues[project_id].size > _QUEUE_BYTES:
                jobs[0].future.set_exception(overloaded())
            else:
                self._queues.setdefault(project_id, JobQueue()).add(jobs, is_urgent)
                if self._expected:
                    self._wanted.notify_all()
                elif project_id not in self._busy:
                    self._wanted.notify()

    def _serve(self) -> None:
        while self._take_turn():
            pass
        connection.close()

    def _take_turn(self) -> bool:
        with self._wanted:
            self._wanted.wait_for(lambda: self._stopping or self._queues.keys() - self._busy)
            ready = [each for each in self._queues if each not in self._busy]
            project_id = min(ready, key=lambda each: not self._queues[each].urgent, default=None)
            if project_id is None:
                return False
            self._busy.add(project_id)
            jobs = self._queues[project_id].take_group()
        if wanted := [job for job in jobs if job.future.set_running_or_notify_cancel()]:
            self._commit(project_id, wanted, self._joining(project_id) if wanted[0].may_join else ())
        release_connection()
        with self._wanted:
            self._busy.remove(project_id)
            queue = self._queues.pop(project_id)
            if queue.urgent or queue.ordinary or queue.joining:
                self._queues[project_id] = queue
        return True

    def _joining(self, project_id: int) -> Iterator[list[Job]]:
        """Only while nobody else waits. It saves commits, each of which writes many of the same pages again."""
        until = time.monotonic() + _JOINING_SECONDS
        queue = self._queues[project_id]

        def others_wait() -> bool:
            return bool(queue.urgent or queue.ordinary or self._queues.keys() - self._busy)

        while (left := until - time.monotonic()) > 0:
            with self._wanted:
                self._wanted.wait_for(lambda: others_wait() or queue.joining or project_id not in self._expected, left)
                if others_wait() or not queue.joining:
                    return
                jobs = queue.take_group()
            yield [job for job in jobs if job.future.set_running_or_notify_cancel()]

    def _commit(self, project_id: int, jobs: list[Job], joining: Iterable[list[Job]] = ()) -> None:
        started = time.monotonic()
        try:
            project_state, outcomes = _transact(project_id, jobs, joining)
        except DATABASE_AWAY as error:
            logger.error("A commit failed: %s", error)
            with self._wanted:
                self.totals.failures += 1
                self.totals.failed_at = time.monotonic()
            connection.close()
            for job in jobs:
                job.future.set_exception(database_away())
        except Exception as error:
            if len(jobs) == 1:
                is_passing = isinstance(error, BeingDeleted)
                jobs[0].future.set_exception(Unavailable(503, "unavailable", str(error)) if is_passing else error)
            else:
                # One job's fault must not cost the others their commit.
                for job in jobs:
                    self._commit(project_id, [job])
        else:
            self._count(project_state, started)
            for job, outcome in zip(jobs, outcomes, strict=True):
                job.future.set_exception(outcome) if isinstance(outcome, Refused) else job.future.set_result(outcome)
            if project_state.saved:
                wakeups.announce(_topics(project_state))

    def _count(self, project_state: StoredProjectState, started: float) -> None:
        took = time.monotonic() - started
        with self._wanted:
            self.totals.commits += 1
            self.totals.seconds += took
            if project_state.saved:
                self.totals.storing_seconds += took
                self.totals.events += sum(len(changes.events) for changes in project_state.saved)
                self.totals.stored_at = time.monotonic()


def _on_piece(
    work: Callable[[StoredProjectState, Sequence[Item]], T], piece: Sequence[Item], project_state: StoredProjectState
) -> T:
    return work(project_state, piece)


def _joined(pieces: list[Future[T]], join: Callable[[list[T]], T]) -> Future[T]:
    whole = _Promise[T]()
    whole.set_running_or_notify_cancel()

    def on_done(piece: Future[T]) -> None:
        if whole.done() or piece.cancelled():
            return
        if error := piece.exception():
            for each in pieces:
                each.cancel()
            whole.set_exception(error)
        elif piece is pieces[-1]:
            whole.set_result(join([each.result() for each in pieces]))
        else:
            return
        # The pieces and this function refer to each other, and would wait for the garbage collector.
        pieces.clear()

    for each in list(pieces):
        each.add_done_callback(on_done)
    return whole


def _transact(project_id: int, jobs: list[Job], joining: Iterable[list[Job]]) -> tuple[StoredProjectState, list[Any]]:
    """Those that join are added to `jobs`."""
    with transaction.atomic():
        project_state = StoredProjectState(project_id)
        outcomes = _run(project_state, jobs)
        for more in joining:
            jobs += more
            outcomes += _run(project_state, more)
        completing.send(Writer, project_state=project_state)
        project_state.save()
        committing.send(Writer, project_state=project_state)
        if transaction.get_rollback():
            # Someone caught a database error, and Django would now roll back without a word: no receipt may follow.
            raise RuntimeError("The transaction cannot be committed.")
    return project_state, outcomes


def _run(project_state: StoredProjectState, jobs: list[Job]) -> list[Any]:
    outcomes = []
    project_state.prefetch([item for job in jobs for item in job.items if isinstance(item, Event)])
    for job in jobs:
        try:
            outcomes.append(job.work(project_state))
        except Refused as refusal:
            outcomes.append(refusal)
    project_state.save()
    return outcomes


def _topics(project_state: StoredProjectState) -> set[str]:
    project_id = project_state.project_id
    topics = {wakeups.project_topic(project_id)}
    for changes in project_state.saved:
        topics.update(wakeups.run_topic(project_id, run_id) for run_id in changes.runs)
        topics.update(wakeups.escalation_topic(project_id, each) for each in changes.escalations)
        if changes.escalations:
            topics.add(wakeups.inbox_topic(project_id))
    return topics


writer = Writer()


def write(project_id: int, work: Callable[[StoredProjectState], T], items: Sequence[Item] | None = None) -> T:
    """Run a job and wait for its commit. Raises Refused or Unavailable."""
    return writer.submit(project_id, work, items).result()


def write_alone(project_id: int, work: Callable[[StoredProjectState], T]) -> T:
    """For housekeeping, which waits its turn behind events and changes rows that other jobs may have loaded."""
    return writer.submit(project_id, work, [], alone=True).result()
