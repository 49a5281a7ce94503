"""Other systems' records, in the database."""

from collections.abc import Collection, Iterable
from typing import TypeVar

from msgspec import structs

from handoffs.formats.records import Record
from handoffs.models import NoteRow, RecordRow
from handoffs.protocol.json_values import Json, clean, dump, load
from handoffs.store import bodies, splitting, sql
from handoffs.store.splitting import Prepared

_COLUMNS = "format, key, link, group_key"
_LEFT_OUT: Json = {}
_Item = TypeVar("_Item")


def prepare(items: list[_Item]) -> list[_Item | Record]:
    """The same items, with the records ready to store. Call it after redaction and before the transaction."""
    made = iter(_prepared([each for each in items if isinstance(each, Record)]))
    return [structs.replace(each, prepared=next(made)) if isinstance(each, Record) else each for each in items]


def without_body(record: Record) -> Record:
    """For sending a prepared record to another process. A small one's text says the same."""
    if not isinstance(ready := record.prepared, Prepared) or splitting.is_key(ready.stored):
        return record
    return structs.replace(record, body=_LEFT_OUT, prepared=structs.replace(ready, source=_LEFT_OUT))


def body_of(record: Record) -> Json:
    return record.body or (load(record.prepared.stored) if isinstance(record.prepared, Prepared) else {})


def _prepared(records: list[Record]) -> list[Prepared]:
    ready = [r.prepared if isinstance(r.prepared, Prepared) and r.prepared.source is r.body else None for r in records]
    rest = (record.body for record, body in zip(records, ready, strict=True) if body is None)
    made = iter(splitting.prepare((body, dump(body)) for body in rest))
    return [body or next(made) for body in ready]


class StoredRecords:
    def __init__(self, project_id: int, now: int = 0) -> None:
        self.project_id, self.now = project_id, now
        self._known: dict[str, Record | None] = {}

    def load(self, keys: Iterable[str]) -> None:
        unknown = set(keys).difference(self._known)
        self._known.update(dict.fromkeys(unknown))
        self._known.update((record.key, record) for record in self.find("key", unknown))

    def get(self, key: str) -> Record | None:
        if key not in self._known:
            self.load([key])
        return self._known[key]

    def linked(self, key: str) -> list[Record]:
        return self.find("link", [key])

    def grouped(self, group: str) -> list[Record]:
        return self.find("group_key", [group])

    def notes(self, keys: list[str]) -> dict[str, bytes]:
        return {key: bytes(body) for key, body in sql.select(NoteRow, "key, body", self.project_id, "key", keys)}

    def keep(self, notes: dict[str, bytes | None]) -> None:
        # Deleting and inserting lets PostgreSQL take the rows in one COPY, which an upsert cannot.
        sql.delete(NoteRow, self.project_id, "key", notes)
        rows = [(self.project_id, key, key.partition("/")[0], self.now, body) for key, body in notes.items() if body]
        sql.insert(NoteRow, "key, family, updated, body", rows)

    def add(self, records: list[Record], now: int) -> None:
        self._known.update((record.key, record) for record in records)
        prepared = _prepared(records)
        bodies.store(self.project_id, prepared)
        rows = [
            (self.project_id, each.format, each.key, each.link, each.group, now, body.stored)
            for each, body in zip(records, prepared, strict=True)
        ]
        sql.insert(RecordRow, f"{_COLUMNS}, received, body", rows)

    def discard(self, keys: Collection[str]) -> None:
        self._known.update(dict.fromkeys(keys))
        bodies.delete(RecordRow, self.project_id, "key", keys)

    def find(self, column: str, values: Collection[str]) -> list[Record]:
        rows = bodies.with_texts(
            lambda: sql.select(RecordRow, f"{_COLUMNS}, project_id, body", self.project_id, column, values)
        )
        return [Record(kind, key, load(body), link, group) for kind, key, link, group, _, body in rows]


def find_record(project_id: int, key: str) -> Record | None:
    return StoredRecords(project_id).get(clean(key))
