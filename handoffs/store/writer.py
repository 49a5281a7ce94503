"""The writer: one thread in each serving process that commits whatever has queued.

A job is a function of a project's books. Its future resolves only after the commit. Jobs of one project share a
transaction, so that many small requests pay for one sync of the disk, and projects take turns.
"""

import logging
import threading
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import dataclass, field
from typing import Any, TypeVar

from django.db import InterfaceError, OperationalError, connection, transaction
from django.dispatch import Signal

from handoffs import wakeups
from handoffs.protocol.events import Event
from handoffs.protocol.refusals import Refused
from handoffs.store.books import StoredBooks

logger = logging.getLogger(__name__)
T = TypeVar("T")

committing = Signal()
"""Sent with `books` inside the transaction, after they are saved. `books.saved` is all that changed."""

_GROUP_EVENTS = 2_000
_QUEUE_BYTES = 64 * 1024 * 1024


class Unavailable(Exception):
    """Nothing was promised, and the sender should try again: the database is away, or the queue is full."""

    def __init__(self, status: int, code: str, message: str) -> None:
        super().__init__(message)
        self.status, self.code, self.message = status, code, message


def database_away() -> Unavailable:
    return Unavailable(503, "unavailable", "The database cannot be reached or written to just now. Try again.")


@dataclass
class _Job:
    work: Callable[[StoredBooks], Any]
    events: list[Event]
    future: Future[Any] = field(default_factory=Future)
    size: int = 0


class Writer:
    def __init__(self) -> None:
        self._queues: dict[int, deque[_Job]] = {}
        self._queued_bytes: dict[int, int] = {}
        self._wanted = threading.Condition()
        self._thread: threading.Thread | None = None
        self._stopping = False

    def start(self) -> None:
        self._stopping = False
        self._thread = threading.Thread(target=self._serve, name="writer", daemon=True)
        self._thread.start()

    def stop(self) -> None:
        """Commit what has queued, then end."""
        with self._wanted:
            self._stopping = True
            self._wanted.notify()
        if self._thread:
            self._thread.join()
            self._thread = None

    def submit(self, project_id: int, work: Callable[[StoredBooks], T], events: list[Event] | None = None) -> Future[T]:
        """`events` are those that the job will admit, so that what they touch is loaded in one go.

        A job without any, such as a decision or a deadline, goes ahead of the queue. With no thread started, as in a
        command or a worker, the job runs here and now.
        """
        job = _Job(work, events or [])
        job.size = sum(len(event.text) for event in job.events)
        if self._thread is None:
            _commit(project_id, [job])
            return job.future
        with self._wanted:
            queued = self._queued_bytes.get(project_id, 0)
            if self._stopping:
                job.future.set_exception(Unavailable(503, "unavailable", "The server is shutting down. Try again."))
            elif job.size and queued > _QUEUE_BYTES:
                job.future.set_exception(
                    Unavailable(429, "overloaded", "Events are arriving faster than they can be stored.")
                )
            else:
                queue = self._queues.setdefault(project_id, deque())
                queue.appendleft(job) if events is None else queue.append(job)
                self._queued_bytes[project_id] = queued + job.size
                self._wanted.notify()
        return job.future

    def _serve(self) -> None:
        while group := self._next_group():
            _commit(*group)
        connection.close()

    def _next_group(self) -> tuple[int, list[_Job]] | None:
        with self._wanted:
            self._wanted.wait_for(lambda: self._queues or self._stopping)
            if not self._queues:
                return None
            project_id = next(iter(self._queues))
            queue, jobs, weight = self._queues.pop(project_id), [], 0
            while queue and weight < _GROUP_EVENTS:
                jobs.append(queue.popleft())
                weight += len(jobs[-1].events) or 1
            self._queued_bytes[project_id] -= sum(job.size for job in jobs)
            if queue:
                self._queues[project_id] = queue
        return project_id, [job for job in jobs if job.future.set_running_or_notify_cancel()]


def _commit(project_id: int, jobs: list[_Job]) -> None:
    outcomes: list[Any] = []
    try:
        with transaction.atomic():
            books = StoredBooks(project_id)
            books.prefetch([event for job in jobs for event in job.events])
            for job in jobs:
                try:
                    outcomes.append(job.work(books))
                except Refused as refusal:
                    outcomes.append(refusal)
            books.save()
            committing.send(Writer, books=books)
    except (OperationalError, InterfaceError) as error:
        logger.error("A commit failed: %s", error)
        connection.close()
        for job in jobs:
            job.future.set_exception(database_away())
    except Exception as error:
        if len(jobs) == 1:
            jobs[0].future.set_exception(error)
        else:
            # One job's fault must not cost the others their commit.
            for job in jobs:
                _commit(project_id, [job])
    else:
        for job, outcome in zip(jobs, outcomes, strict=True):
            job.future.set_exception(outcome) if isinstance(outcome, Refused) else job.future.set_result(outcome)
        if books.saved:
            wakeups.announce(_topics(books))


def _topics(books: StoredBooks) -> set[str]:
    project_id = books.project_id
    topics = {wakeups.project_topic(project_id)}
    for changes in books.saved:
        topics.update(wakeups.run_topic(project_id, run_id) for run_id in changes.runs)
        topics.update(wakeups.escalation_topic(project_id, each) for each in changes.escalations)
        if changes.escalations:
            topics.add(wakeups.inbox_topic(project_id))
    return topics


writer = Writer()


def write(project_id: int, work: Callable[[StoredBooks], T], events: list[Event] | None = None) -> T:
    """Run a job and wait for its commit. Raises Refused or Unavailable."""
    return writer.submit(project_id, work, events).result()
