"""Records: another system's own facts, kept as they came, from which events are inferred.

An adapter sees the records that just arrived and a store of all the earlier ones. It answers with events grouped by
basis, a key of its choosing. The events of a basis replace whatever was inferred under that basis before, so a late
record can correct an earlier guess.
"""

from collections.abc import Callable, Iterable
from typing import Any, Protocol

from msgspec import Struct


class Record(Struct, frozen=True):
    format: str
    key: str
    """Unique in the project, among all formats."""
    body: dict[str, Any]
    link: str | None = None
    """The key of the record that this one answers or is nested in."""
    group: str | None = None
    """A key shared by records that are read together, such as the spans of a trace."""
    prepared: object = None
    """What the store made of `body` ahead of the transaction."""


class RecordStore(Protocol):
    def get(self, key: str) -> Record | None: ...

    def linked(self, key: str) -> Iterable[Record]: ...

    def grouped(self, group: str) -> Iterable[Record]: ...

    def notes(self, keys: list[str]) -> dict[str, bytes]:
        """What an adapter kept of its own workings, under those of these keys that exist."""

    def keep(self, notes: dict[str, bytes | None]) -> None:
        """Write notes, or with None delete them. Up to its first slash, a key is the group that the note goes with."""


Inferred = dict[str, list[dict[str, Any]]]
"""Events in their wire form, by basis."""

Infer = Callable[[list[Record], RecordStore], Inferred]
