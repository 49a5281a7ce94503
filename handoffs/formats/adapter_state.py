"""Notes: what has been worked out from the spans so far, kept so that a request costs only what it changes.

A note's key starts with its family, a trace or a run, and a slash. A *lane* is a sorted list of notes, in pages, so
that finding a neighbour or adding an entry reads a page or two however long the lane is.
"""

from bisect import bisect_left, bisect_right, insort
from collections.abc import Iterator
from typing import Any, TypeVar

import msgspec
from msgspec import Struct

from handoffs.formats.records import RecordStore

Entry = tuple[int, str]
"""A time, and the key of a note."""

Note = TypeVar("Note", bound=Struct)

_PAGE = 128
_encode = msgspec.msgpack.Encoder().encode


class _Page(Struct, array_like=True):
    entries: list[Entry] = []
    splits: list[Entry] = []
    """On a lane's first page only: where each later page starts."""


class AdapterState:
    def __init__(self, record_store: RecordStore) -> None:
        self._shelf = record_store
        self._notes: dict[str, Any] = {}
        self._changed: set[str] = set()
        self._stored: dict[str, bytes] = {}
        self._known: dict[str, bool] = {}

    def meet(self, families: set[str]) -> None:
        """Find out in one question which families are new, as nothing about those need be looked up."""
        if asked := [family for family in families if family not in self._known]:
            found = self._shelf.notes([f"{family}/" for family in asked])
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
            self._stored |= dict.fromkeys(asked, b"") | self._shelf.notes(asked)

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
        self._shelf.keep(changes | {f"{family}/": b"1" for family in families if not self._known.get(family)})

    def file(self, lane: str, entry: Entry) -> None:
        head, index, page = self._find(lane, entry)
        insort(page.entries, entry)
        self.put(_page_key(lane, head, index), page)
        if len(page.entries) > _PAGE:
            page.entries, rest = page.entries[: _PAGE // 2], _Page(page.entries[_PAGE // 2 :])
            head.splits.insert(index, rest.entries[0])
            self.put(_page_key(lane, head, index + 1), rest)
            self.put(lane, head)

    def unfile(self, lane: str, entry: Entry) -> None:
        head, index, page = self._find(lane, entry)
        at = bisect_left(page.entries, entry)
        if page.entries[at : at + 1] != [entry]:
            return
        del page.entries[at]
        self.put(_page_key(lane, head, index), page)
        if index and not page.entries:
            self.put(_page_key(lane, head, index), None)
            del head.splits[index - 1]
            self.put(lane, head)
        if not (head.entries or head.splits):
            self.put(lane, None)

    def after(self, lane: str, entry: Entry = (-1, "")) -> Iterator[Entry]:
        head, first, page = self._find(lane, entry)
        yield from page.entries[bisect_right(page.entries, entry) :]
        for index in range(first + 1, len(head.splits) + 1):
            yield from self._page(lane, head, index).entries

    def before(self, lane: str, entry: Entry = (2**64, "")) -> Iterator[Entry]:
        """Nearest first."""
        head, first, page = self._find(lane, entry)
        yield from reversed(page.entries[: bisect_left(page.entries, entry)])
        for index in reversed(range(first)):
            yield from reversed(self._page(lane, head, index).entries)

    def _find(self, lane: str, entry: Entry) -> tuple[_Page, int, _Page]:
        head = self.get(lane, _Page) or _Page()
        index = bisect_right(head.splits, entry)
        return head, index, self._page(lane, head, index)

    def _page(self, lane: str, head: _Page, index: int) -> _Page:
        return (self.get(_page_key(lane, head, index), _Page) or _Page()) if index else head


def _page_key(lane: str, head: _Page, index: int) -> str:
    return "{}@{}{}".format(lane, *head.splits[index - 1]) if index else lane
