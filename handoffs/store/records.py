"""The shelf of other systems' records, in the database."""

from collections.abc import Collection, Iterable

from handoffs.formats.records import Record
from handoffs.models import RecordRow
from handoffs.protocol.values import DECODER, dump
from handoffs.store import sql

_COLUMNS = "format, key, body, link, group_key"


class StoredShelf:
    def __init__(self, project_id: int) -> None:
        self.project_id = project_id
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
