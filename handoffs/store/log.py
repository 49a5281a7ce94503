"""Events to rows of the log, and back."""

from collections.abc import Collection, Iterator
from typing import Any

from django.db.models import QuerySet

from handoffs.models import EventRow
from handoffs.protocol.events import Event, from_content
from handoffs.protocol.json_values import DECODER, dump
from handoffs.store import sql

_COLUMNS = (
    "seq, event_id, run_id, packet_id, task_id, type, actor, at, received, origin, sent_by, sender_id, basis, stamps, "
    "body"
)
_BATCH_BYTES = 8_000_000


def append(project_id: int, events: list[Event]) -> None:
    rows = [
        (project_id, e.seq, e.id, e.run_id, e.packet_id, e.task_id, e.type, e.actor, e.at, e.received, e.origin,
         e.sent_by, e.sender_id, e.basis, dump(e.stamps) if e.stamps else None, e.text)
        for e in events
    ]  # fmt: skip
    sql.insert(EventRow, _COLUMNS, rows)


def find(project_id: int, key: str, values: Collection[Any]) -> list[Event]:
    """The events whose `seq`, `event_id`, `packet_id` or `basis` is one of the values, in the order of the log."""
    return sorted(map(_event, sql.select(EventRow, _COLUMNS, project_id, key, values)), key=lambda event: event.seq)


def read(rows: QuerySet[EventRow]) -> list[Event]:
    """The events of a query, which should be sliced: each comes with its whole body."""
    return [_event(row) for row in rows.values_list(*_COLUMNS.split(", "))]


def batches(rows: QuerySet[EventRow], after: int = 0) -> Iterator[list[Event]]:
    """A query's events in the order of the log, a few megabytes at a time, with no cursor left open in between."""
    size = 8
    while batch := read(rows.filter(seq__gt=after).order_by("seq")[:size]):
        yield batch
        if len(batch) < size:
            return
        after = batch[-1].seq
        size = max(1, min(size * 4, 1000, _BATCH_BYTES // max(len(event.text) for event in batch)))


def _event(row: tuple[Any, ...]) -> Event:
    seq, event_id, run_id, _, _, _, _, at, received, origin, sent_by, sender_id, basis, stamps, body = row
    event = from_content(DECODER.decode(body), body, event_id, at)
    event.seq, event.run_id, event.received, event.basis = seq, run_id, received, basis
    event.origin, event.sent_by, event.sender_id = origin, sent_by, sender_id
    if stamps:
        event.stamps = DECODER.decode(stamps)
    return event
