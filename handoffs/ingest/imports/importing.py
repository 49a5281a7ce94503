"""A file goes in a batch at a time, each in a transaction of its own, so live senders get their turns in between."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from msgspec import structs

from handoffs import clock
from handoffs.formats import otlp
from handoffs.formats.files import detect, readers
from handoffs.formats.files.json_stream import Entry
from handoffs.formats.records import Record
from handoffs.formats.registry import Item
from handoffs.ingest import exports, submit
from handoffs.ingest.checking_ahead import check_ahead
from handoffs.ingest.imports import runs
from handoffs.ingest.inferred_events import take_records
from handoffs.ingest.refusal_log import note_refusals
from handoffs.ingest.submit import Receipt
from handoffs.ingest.traces import finish_import
from handoffs.ingest.traces.fitting import fitted
from handoffs.ingest.traces.spans import Spans
from handoffs.models import RecordRow, RunRow
from handoffs.protocol.events import Event, Sender
from handoffs.protocol.json_values import Json
from handoffs.protocol.refusals import MIB, Refused
from handoffs.protocol.timestamps import SECOND
from handoffs.store.project_state import StoredProjectState
from handoffs.store.records import StoredRecords
from handoffs.store.writer import write

_BATCH_ITEMS = 500
_BATCH_BYTES = 2 * MIB
_MOST_LISTED = 10_000
_SPANS_DELAY = 600 * SECOND
"""Traces are inferred when the file has been read. A server does so sooner only if the import died."""

Batch = list[tuple[Entry, Item]]


@dataclass
class Imported:
    format: str
    accepted: int = 0
    duplicates: int = 0
    refused: list[Json] = field(default_factory=list)
    """Each has `index`, `code`, `message`, and `line` if the file has lines."""
    unlisted: int = 0
    """How many more were refused than are listed."""
    run_ids: list[str] = field(default_factory=list)

    @property
    def all_refused(self) -> bool:
        return bool(self.refused) and not self.accepted and not self.duplicates

    def view(self) -> Json:
        counts = {"accepted": self.accepted, "duplicates": self.duplicates}
        return {
            **counts,
            "refused": self.refused,
            "unlisted": self.unlisted,
            "runIds": self.run_ids,
            "format": self.format,
        }

    def add(self, batch: Batch, receipt: Receipt) -> None:
        offset = self.accepted + self.duplicates + len(self.refused) + self.unlisted
        self.accepted += receipt.accepted
        self.duplicates += receipt.duplicates
        listed = receipt.refused[: _MOST_LISTED - len(self.refused)]
        self.refused += [
            each | {"index": offset + each["index"], "line": batch[each["index"]][0].line} for each in listed
        ]
        self.unlisted += len(receipt.refused) - len(listed)


def import_file(
    project_id: int,
    path: Path,
    name: str,
    sender: Sender,
    *,
    is_admin: bool = False,
    run_id: str | None = None,
    progress: Callable[[float], object] | None = None,
) -> Imported:
    """Raises Refused if nothing of the file can be used, and Unavailable. Calling it again stores nothing twice.

    `name` is the file's name as its user knows it, `run_id` is the run of whatever names none, and `progress` is told
    the share that is stored, from 0 to 1. Only an admin's import of an export is trusted with Transom's own events.
    """
    with detect.opened(path, submit.limits()) as source:
        recording = readers.recognise(source, name, run_id, _Stored(project_id))
        work = _Import(project_id, recording, sender, restores=is_admin and recording.kind == "export")
        imported = Imported(recording.kind)
        trace_ids: dict[str, None] = {}
        for batch in _batches(work.items()):
            if isinstance(recording, readers.Traces):
                items = fitted(project_id, [item for _, item in batch], are_copies=recording.kind != otlp.FORMAT)
                spans = Spans.read(project_id, items)
                trace_ids |= dict.fromkeys(spans.trace_ids)
                imported.add(batch, spans.store(project_id, sender, _SPANS_DELAY, may_refuse=False))
            else:
                check_ahead(project_id, () if work.restores else (item for _, item in batch))
                items = submit.prepared([item for _, item in batch])
                ready = [(entry, item) for (entry, _), item in zip(batch, items, strict=True)]
                imported.add(batch, write(project_id, partial(work.take, ready), []))
            if progress:
                progress(source.share)
    if imported.accepted or imported.duplicates:
        work.touched |= dict.fromkeys(finish_import(project_id, trace_ids))
    imported.run_ids = runs.conclude(project_id, work.touched, recording, sender)
    if progress:
        progress(1)
    return imported


class _Import:
    def __init__(self, project_id: int, recording: readers.Recording, sender: Sender, restores: bool) -> None:
        self.project_id, self.recording, self.sender, self.restores = project_id, recording, sender, restores
        self.touched: dict[str, None] = {}
        self._run: str | None = recording.given_run

    def items(self) -> Iterator[tuple[Entry, Item]]:
        if not self.restores:
            yield from (pair for pair in self.recording.items() if not exports.is_header(pair[0].value))
            return
        for entry in self.recording.source.entries():
            if exports.is_header(entry.value):
                write(self.project_id, partial(exports.restore_contracts, header=entry.value, admin=self.sender))
                continue
            try:
                is_read = isinstance(entry.value, Refused)
                yield entry, entry.value if is_read else exports.read_exported(entry.value, submit.limits())
            except Refused as refusal:
                yield entry, refusal

    def take(self, batch: Batch, project_state: StoredProjectState) -> Receipt:
        items, now = [item for _, item in batch], clock.now()
        records = [item for item in items if isinstance(item, Record)]
        # Other senders share this transaction: what is saved from here on is the file's doing.
        project_state.save()
        saves = len(project_state.saved)
        project_state.prefetch([item for item in items if isinstance(item, Event)])
        self._run = self._run or runs.continued(project_state, records) or self.recording.run

        if self.restores or self.recording.adapter(now):
            receipt = Receipt()
            for index, outcome in enumerate(self._outcomes(project_state, items, records, now)):
                receipt.count(index, outcome)
            if receipt.refused:
                note_refusals(self.project_id, receipt.refused, items, self.sender, now)
        else:
            receipt = submit.take(project_state, items, self.sender, now, self._run)

        project_state.save()
        refused = {each["index"] for each in receipt.refused}
        taken = [item for index, item in enumerate(items) if index not in refused]
        self.touched |= dict.fromkeys(run for changes in project_state.saved[saves:] for run in changes.runs)
        self.touched |= dict.fromkeys(runs.holding(project_state, taken if receipt.duplicates else [], self.recording))
        return receipt

    def _outcomes(
        self, project_state: StoredProjectState, items: list[Item], records: list[Record], now: int
    ) -> Iterator[bool | Refused]:
        adapter = self.recording.adapter(now)
        records = [structs.replace(each, body=project_state.redaction.of_record(each.body)) for each in records]
        taken = iter(
            take_records(project_state, records, adapter, self.sender, now, submit.limits(), None) if adapter else ()
        )
        for item in items:
            if isinstance(item, Record):
                # Claude Code writes a line again, a little changed, when it compacts a session.
                outcome = next(taken)
                yield False if isinstance(outcome, Refused) and outcome.code == "event_id_conflict" else outcome
            elif isinstance(item, Event):
                try:
                    yield exports.restore_event(project_state, item, now)
                except Refused as refusal:
                    yield refusal
            else:
                yield item


def _batches(items: Iterable[tuple[Entry, Item]]) -> Iterator[Batch]:
    batch: Batch = []
    size = 0
    for entry, item in items:
        batch.append((entry._replace(value=None), item))
        size += entry.size
        if len(batch) == _BATCH_ITEMS or size >= _BATCH_BYTES:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch


@dataclass
class _Stored:
    project_id: int

    def bodies(self, keys: list[str]) -> dict[str, Json]:
        return {record.key: record.body for record in StoredRecords(self.project_id).find("key", keys)}

    def key_linked_to(self, link: str) -> str | None:
        keys = RecordRow.objects.filter(project_id=self.project_id, link=link).values_list("key", flat=True)
        return next(iter(keys[:1]), None)

    def run_ending_in(self, suffix: str) -> str | None:
        rows = RunRow.objects.filter(project_id=self.project_id, run_id__endswith=suffix)
        return next(iter(rows.values_list("run_id", flat=True)[:1]), None)
