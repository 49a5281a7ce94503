"""Events to rows of the log, and back."""

from collections.abc import Callable, Collection, Iterable, Iterator
from typing import Any

from django.db.models import QuerySet

from handoffs.models import EventRow
from handoffs.protocol.events import Event, from_content
from handoffs.protocol.json_values import dump, load
from handoffs.store import bodies, splitting, sql
from handoffs.store.splitting import LARGE, Prepared

_COLUMNS = (
    "seq, event_id, run_id, packet_id, task_id, type, actor, at, received, origin, sent_by, sender_id, basis, stamps, "
    "body"
)
_READ = "seq, event_id, run_id, at, received, origin, sent_by, sender_id, basis, stamps, project_id, body"
_BATCH_BYTES = 8_000_000


def prepare(events: Iterable[Event]) -> dict[int, Prepared]:
    """Split the large ones. Call it before the transaction, which otherwise has to. Returns them by `id()`."""
    large = [each for each in events if len(each.text) >= LARGE]
    ready = {
        id(each): each.prepared
        for each in large
        if isinstance(each.prepared, Prepared) and each.prepared.source is each.text
    }
    rest = [each for each in large if id(each) not in ready]
    for event, body in zip(rest, splitting.prepare((each.text, each.text) for each in rest), strict=True):
        event.prepared = ready[id(event)] = body
    return ready


def append(project_id: int, events: list[Event]) -> None:
    large = prepare(events)
    bodies.store(project_id, large.values())
    rows = [
        (project_id, e.seq, e.id, e.run_id, e.packet_id, e.task_id, e.type, e.actor, e.at, e.received, e.origin,
         e.sent_by, e.sender_id, e.basis, dump(e.stamps) if e.stamps else None,
         large[id(e)].stored if large and id(e) in large else e.text)
        for e in events
    ]  # fmt: skip
    sql.insert(EventRow, _COLUMNS, rows)


def delete(project_id: int, key: str, values: Collection[Any]) -> None:
    """The only way to take events out of the log, as large ones have pieces."""
    bodies.delete(EventRow, project_id, key, values)


def find(project_id: int, key: str, values: Collection[Any]) -> list[Event]:
    """The events whose `seq`, `event_id` or `packet_id` is one of the values, in the order of the log."""
    return _in_order(lambda: sql.select(EventRow, _READ, project_id, key, values))


def find_by_basis(project_id: int, bases: Collection[str]) -> list[Event]:
    return _in_order(lambda: sql.events_by_basis(_READ, project_id, bases))


def read(rows: QuerySet[EventRow]) -> list[Event]:
    """The events of a query, which should be sliced: each comes with its whole body."""
    return [_event(row) for row in bodies.with_texts(lambda: rows.values_list(*_READ.split(", ")))]


def batches(rows: QuerySet[EventRow], after: int = 0) -> Iterator[list[Event]]:
    """A query's events in the order of the log, a few megabytes at a time, with no cursor left open in between."""
    size = 8
    while batch := read(rows.filter(seq__gt=after).order_by("seq")[:size]):
        yield batch
        if len(batch) < size:
            return
        after = batch[-1].seq
        size = max(1, min(size * 4, 1000, _BATCH_BYTES // max(len(event.text) for event in batch)))


def _in_order(select: Callable[[], Iterable[tuple[Any, ...]]]) -> list[Event]:
    return sorted(map(_event, bodies.with_texts(select)), key=lambda event: event.seq)


def _event(row: tuple[Any, ...]) -> Event:
    seq, event_id, run_id, at, received, origin, sent_by, sender_id, basis, stamps, _, body = row
    event = from_content(load(body), body, event_id, at)
    event.seq, event.run_id, event.received, event.basis = seq, run_id, received, basis
    event.origin, event.sent_by, event.sender_id = origin, sent_by, sender_id
    if stamps:
        event.stamps = load(stamps)
    return event
