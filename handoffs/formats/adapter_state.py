"""What an adapter has worked out from the records so far, kept so that a request costs only what it changes.

A note's key starts with its family, which is the group of records that it goes with, and a slash.
"""

from typing import Any, TypeVar

import msgspec
from msgspec import Struct

from handoffs.formats.records import RecordStore

Note = TypeVar("Note", bound=Struct)

_encode = msgspec.msgpack.Encoder().encode


class AdapterState:
    def __init__(self, record_store: RecordStore) -> None:
        self._store = record_store
        self._notes: dict[str, Any] = {}
        self._changed: set[str] = set()
        self._stored: dict[str, bytes] = {}
        self._known: dict[str, bool] = {}

    def meet(self, families: set[str]) -> None:
        """Find out in one question which families are new, as nothing about those need be looked up."""
        if asked := [family for family in families if family not in self._known]:
            found = self._store.notes([f"{family}/" for family in asked])
            self._known |= {family: f"{family}/" in found for family in asked}

    def knew(self, key: str) -> bool:
        """Whether anything of this key's family was kept before this request."""
        family = key.partition("/")[0]
        if family not in self._known:
            self.meet({family})
        return self._known[family]

    def get(self, key: str, kind: type[Note]) -> Note | None:
        if key not in self._notes:
            self.fetch([key])
            stored = self._stored.get(key)
            self._notes[key] = msgspec.msgpack.decode(stored, type=kind) if stored else None
        note: Note | None = self._notes[key]
        return note

    def fetch(self, keys: list[str]) -> None:
        """Read ahead, in one question."""
        if asked := [key for key in keys if key not in self._notes and key not in self._stored and self.knew(key)]:
            self._stored |= dict.fromkeys(asked, b"") | self._store.notes(asked)

    def put(self, key: str, note: Struct | None) -> None:
        self._notes[key] = note
        self._changed.add(key)

    def save(self) -> None:
        changes: dict[str, bytes | None] = {}
        for key in self._changed:
            note = self._notes[key]
            encoded = b"" if note is None else _encode(note)
            if encoded != self._stored.get(key, b""):
                changes[key] = encoded or None
        families = {key.partition("/")[0] for key in changes}
        self._store.keep(changes | {f"{family}/": b"1" for family in families if not self._known.get(family)})
