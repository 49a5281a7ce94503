"""Other systems' records, in the database."""

from collections.abc import Collection, Iterable

from handoffs.formats import otlp
from handoffs.formats.records import Record
from handoffs.models import EventRow, NoteRow, RecordRow, RunRow
from handoffs.protocol.json_values import DECODER, clean, dump
from handoffs.store import log, sql

_COLUMNS = "format, key, body, link, group_key"


class StoredRecords:
    def __init__(self, project_id: int, now: int = 0) -> None:
        self.project_id, self.now = project_id, now
        self._known: dict[str, Record | None] = {}

    def load(self, keys: Iterable[str]) -> None:
        unknown = set(keys).difference(self._known)
        self._known.update(dict.fromkeys(unknown))
        self._known.update((record.key, record) for record in self._find("key", unknown))

    def get(self, key: str) -> Record | None:
        self.load([key])
        return self._known[key]

    def linked(self, key: str) -> list[Record]:
        return self._find("link", [key])

    def grouped(self, group: str) -> list[Record]:
        return self._find("group_key", [group])

    def notes(self, keys: list[str]) -> dict[str, bytes]:
        return {key: bytes(body) for key, body in sql.select(NoteRow, "key, body", self.project_id, "key", keys)}

    def keep(self, notes: dict[str, bytes | None]) -> None:
        # Deleting and inserting lets PostgreSQL take the rows in one COPY, which an upsert cannot.
        sql.delete(NoteRow, self.project_id, "key", notes)
        rows = [(self.project_id, key, key.partition("/")[0], self.now, body) for key, body in notes.items() if body]
        sql.insert(NoteRow, "key, family, updated, body", rows)

    def add(self, records: list[Record], now: int) -> None:
        self._known.update((record.key, record) for record in records)
        rows = [
            (self.project_id, each.format, each.key, dump(each.body), each.link, each.group, now) for each in records
        ]
        sql.insert(RecordRow, f"{_COLUMNS}, received", rows)

    def discard(self, keys: Collection[str]) -> None:
        self._known.update(dict.fromkeys(keys))
        sql.delete(RecordRow, self.project_id, "key", keys)

    def _find(self, column: str, values: Collection[str]) -> list[Record]:
        rows = sql.select(RecordRow, _COLUMNS, self.project_id, column, values)
        return [Record(kind, key, DECODER.decode(body), link, group) for kind, key, body, link, group in rows]


def find_record(project_id: int, key: str) -> Record | None:
    return StoredRecords(project_id).get(clean(key))


def forget_runs(project_id: int, run_ids: Collection[str]) -> None:
    """Delete the records and notes behind these runs, but for traces that another run also rests on.

    Call it while the runs' events are still in the log, as those name the records.
    """
    keys: set[str] = set()
    for run_id in run_ids:
        for events in log.batches(EventRow.objects.filter(project_id=project_id, run_id=run_id, basis__isnull=False)):
            keys.update(key for event in events for key in (event.basis, event.content.get("record")) if key)
    found = list(sql.select(RecordRow, "key, group_key, format", project_id, "key", keys))
    groups = {group for _, group, _ in found if group}
    # A span's notes go with its trace even where its record goes with its conversation.
    groups.update(key.partition("/")[0] for key, _, kind in found if kind == otlp.FORMAT)
    shared = _in_use(project_id, groups, leaving=run_ids)
    own = [key for key, group, _ in found if group not in shared]
    sql.delete(RecordRow, project_id, "key", own)
    sql.delete(RecordRow, project_id, "link", own)
    _forget_groups(project_id, groups - shared | {otlp.group_of(run_id) for run_id in run_ids})


def forget_strays(project_id: int, before: int, most: int) -> int:
    """Delete up to `most` old traces that are in no run, such as a framework's own traffic. Returns how many."""
    notes = NoteRow.objects.filter(project_id=project_id)
    spans = RecordRow.objects.filter(project_id=project_id, format=otlp.FORMAT)
    old = {
        *spans.filter(received__lt=before).values_list("group_key", flat=True).distinct(),
        *notes.filter(updated__lt=before, key__endswith="/trace").values_list("family", flat=True),
    }
    runs = RunRow.objects.filter(project_id=project_id).values_list("run_id", flat=True)
    groups = {group for group in old if group}.difference(map(otlp.group_of, runs.iterator()))
    strays = sorted(groups - _in_use(project_id, groups, leaving=()))[:most]
    _forget_groups(project_id, strays)
    return len(strays)


def _in_use(project_id: int, groups: Collection[str], leaving: Collection[str]) -> set[str]:
    runs = otlp.runs_by_trace(groups, StoredRecords(project_id))
    named = {run_id for run_ids in runs.values() for run_id in run_ids}.difference(leaving)
    existing = {run_id for (run_id,) in sql.select(RunRow, "run_id", project_id, "run_id", named)}
    return {group for group, run_ids in runs.items() if not existing.isdisjoint(run_ids)}


def _forget_groups(project_id: int, groups: Collection[str]) -> None:
    sql.delete(RecordRow, project_id, "group_key", groups)
    sql.delete(NoteRow, project_id, "family", groups)
