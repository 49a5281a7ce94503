"""Importing a file."""

from collections.abc import Iterator
from functools import partial
from itertools import chain, islice
from typing import IO, Any

from handoffs import clock, exports, ingest
from handoffs.formats import bodies, mailman
from handoffs.ingest import Receipt
from handoffs.protocol.events import Event, Sender
from handoffs.protocol.refusals import Refused
from handoffs.protocol.values import fingerprint
from handoffs.store.books import StoredBooks
from handoffs.store.writer import write

_BATCH = 500


def import_file(project_id: int, name: str, file: IO[bytes], sender: Sender, is_admin: bool) -> Receipt:
    items = _lines(file)
    first = next(items, None)
    if exports.is_header(first):
        if is_admin:
            write(project_id, lambda books: exports.restore_contracts(books, first, sender))
    elif isinstance(first, dict):
        items = chain([first], items)
    else:
        raise Refused(
            "unknown_format", f"{name} is in no format that Transom reads: events, an export or Mailman packets."
        )
    run_id = f"{name[:150]} {fingerprint(first)[:8]}"
    total, offset, last = Receipt(), 0, None
    while batch := list(islice(items, _BATCH)):
        if is_admin and exports.is_header(first):
            receipt = write(project_id, partial(_restore, batch), [])
        else:
            receipt = ingest.submit(project_id, ingest.read_items(batch), sender, run_id).result()
        total.accepted += receipt.accepted
        total.duplicates += receipt.duplicates
        total.refused += [each | {"index": each["index"] + offset} for each in receipt.refused]
        total.run_ids |= receipt.run_ids
        offset, last = offset + len(batch), batch[-1]
    if mailman.recognises(first) and isinstance(last, dict):
        ends = [
            {"event": "run.started", "runId": run_id, "timestamp": first.get("timestamp"), "details": {"name": name}},
            {"event": "run.finished", "runId": run_id, "timestamp": last.get("timestamp")},
        ]
        total.run_ids |= ingest.submit(project_id, ingest.read_items(ends), sender).result().run_ids
    return total


def _lines(file: IO[bytes]) -> Iterator[Any]:
    for line in filter(bytes.strip, file):
        try:
            yield bodies.parse(line, ingest.limits())
        except Refused as refusal:
            yield refusal


def _restore(batch: list[Any], books: StoredBooks) -> Receipt:
    receipt = Receipt()
    for index, item in enumerate(batch):
        try:
            event: Event = exports.read_exported(item, ingest.limits())
            receipt.count(index, exports.restore_event(books, event, clock.now()))
            receipt.run_ids[event.run_id] = None
        except Refused as refusal:
            receipt.count(index, refusal)
    return receipt
