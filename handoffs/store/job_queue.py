"""The jobs that wait for the writer in one project, and which of them share a transaction."""

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future
from dataclasses import dataclass, field
from typing import Any

from handoffs.formats.records import Record
from handoffs.formats.registry import Item
from handoffs.protocol.events import Event
from handoffs.protocol.json_values import dump
from handoffs.protocol.refusals import MIB
from handoffs.store.project_state import StoredProjectState
from handoffs.store.splitting import Prepared

_GROUP_ITEMS = 600
_GROUP_BYTES = 2 * MIB
_ITEM_OVERHEAD = 200


@dataclass
class Job:
    work: Callable[[StoredProjectState], Any]
    items: Sequence[Item]
    size: int
    future: Future[Any]
    alone: bool = False
    """It shares its transaction with no other."""
    may_join: bool = False
    """It can follow others of its kind into a transaction that is under way."""


@dataclass
class JobQueue:
    urgent: deque[Job] = field(default_factory=deque)
    ordinary: deque[Job] = field(default_factory=deque)
    joining: deque[Job] = field(default_factory=deque)
    """Those that may join, which are exporters' batches. Seconds of them can pile up."""
    size: int = 0
    _took_joining: bool = False

    def add(self, jobs: list[Job], is_urgent: bool) -> None:
        (self.urgent if is_urgent else self.joining if jobs[0].may_join else self.ordinary).extend(jobs)
        self.size += sum(job.size for job in jobs)

    def take_group(self) -> list[Job]:
        """Urgent jobs commit by themselves, so that a decision does not wait for the events behind it.

        The other two kinds take turns, so that an agent's request for approval does not wait for all the exporters.
        """
        first, second = (self.ordinary, self.joining) if self._took_joining else (self.joining, self.ordinary)
        waiting, jobs, items, size = self.urgent or first or second, list[Job](), 0, 0
        if waiting is not self.urgent:
            self._took_joining = waiting is self.joining
        while waiting:
            items += len(waiting[0].items) or 1
            is_full = items > _GROUP_ITEMS or size + waiting[0].size > _GROUP_BYTES
            if jobs and (is_full or jobs[0].alone or waiting[0].alone):
                break
            jobs.append(waiting.popleft())
            size += jobs[-1].size
        self.size -= size
        return jobs


def size_of(item: Item) -> int:
    if isinstance(item, Record) and isinstance(item.prepared, Prepared):
        return item.prepared.size + _ITEM_OVERHEAD
    text = item.text if isinstance(item, Event) else dump(item.body) if isinstance(item, Record) else item.message
    return len(text) + _ITEM_OVERHEAD


def in_pieces(items: Sequence[Item]) -> Iterator[tuple[Sequence[Item], int]]:
    """Each few enough for one transaction, and with its size."""
    start = size = 0
    for index, each in enumerate(map(size_of, items)):
        if index > start and (index - start == _GROUP_ITEMS or size + each > _GROUP_BYTES):
            yield items[start:index], size
            start, size = index, 0
        size += each
    yield items[start:], size
