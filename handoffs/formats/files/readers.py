"""Which format a file is in, and its entries as the items that are stored."""

import re
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from itertools import islice
from typing import Any, Protocol

from handoffs.formats import chat, claude_code, otlp
from handoffs.formats.files import kinds, saved_traces
from handoffs.formats.files.detect import Source
from handoffs.formats.files.json_stream import Entry
from handoffs.formats.files.saved_traces.scopes import Scopes
from handoffs.formats.records import Infer, Record
from handoffs.formats.registry import Item, read_item
from handoffs.protocol.events import Event, check_limits
from handoffs.protocol.json_values import Json, brief, fingerprint
from handoffs.protocol.redaction import alike
from handoffs.protocol.refusals import Refused

_EXTENSION = re.compile(r"(?<=.)\.\w{1,10}$")


class Stored(Protocol):
    """What the project has already."""

    def bodies(self, keys: list[str]) -> dict[str, Json]: ...

    def key_linked_to(self, link: str) -> str | None: ...

    def run_ending_in(self, suffix: str) -> str | None: ...


class Recording:
    """Transom's own events and the dialects of AHP, which may be mixed as they may be in a request."""

    def __init__(self, source: Source, name: str, kind: str, first: Any, run: str | None) -> None:
        self.source, self.kind, self.given_run = source, kind, run
        self.name = brief(re.sub(r"(?i)(?<=.)\.gz$", "", name), 200)
        self._stem = _EXTENSION.sub("", self.name)
        self.identity = fingerprint([self._stem, first, run])[:16]

    @property
    def run(self) -> str:
        """For what names no run."""
        return self.given_run or f"{self._stem[:150].replace('transom:', 'transom-')}-{self.identity[:8]}"

    @property
    def is_over(self) -> bool:
        """Transom's own events say for themselves when a run has finished."""
        return self.kind not in ("events", "export")

    def run_of(self, record: Record) -> str | None:
        """For a format in which the file alone says."""
        return None

    def items(self) -> Iterator[tuple[Entry, Item]]:
        for position, entry in enumerate(self.source.entries()):
            try:
                if isinstance(entry.value, Refused):
                    raise entry.value
                items = self._read(entry, position)
            except Refused as refusal:
                items = [refusal]
            entry = entry._replace(size=entry.size // max(1, len(items)))
            yield from ((entry, item) for item in items)

    def adapter(self, now: int) -> Infer | None:
        """For a format that only files have. The others are in `items.ADAPTERS`."""
        return None

    def _read(self, entry: Entry, position: int) -> list[Item]:
        item = read_item(entry.value, self.source.limits)
        if type(item) is Event and item.stated_at is None and "eventId" not in item.content:
            item.id = fingerprint([self.identity, position, item.content])
        return [item]


class Traces(Recording):
    def items(self) -> Iterator[tuple[Entry, Item]]:
        self._scopes = Scopes()
        if self.kind != otlp.FORMAT:
            for entry in self.source.entries():
                for found in saved_traces.find(entry.whole(), {}):
                    if found.format in saved_traces.FORMATS:
                        with suppress(ValueError):
                            self._scopes.note(saved_traces.read(found))
        return super().items()

    def _read(self, entry: Entry, position: int) -> list[Item]:
        if isinstance(entry.value, otlp.Decoded):
            pieces = [entry.value]
        else:
            pieces = [self._decode(found) for found in saved_traces.find(entry.whole(), {})]
        items: list[Item] = []
        for piece in pieces:
            items += [*piece.records, *(Refused("invalid_event", reason) for reason in piece.rejected)]
        return items

    def _decode(self, found: saved_traces.Found) -> otlp.Decoded:
        decoded = otlp.Decoded()
        try:
            if found.format == otlp.FORMAT:
                return otlp.from_json(found.item)
            span = saved_traces.read(found)
        except otlp.Undecodable as error:
            decoded.rejected.append(str(error))
        except ValueError as error:
            decoded.rejected.append(f"This cannot be read as a span: {error}")
        else:
            span.scope = self._scopes.of(span)
            decoded.keep(span if span.end or not span.span_id.strip("0") else saved_traces.as_start(span))
        return decoded


class _Empty(Recording):
    def items(self) -> Iterator[tuple[Entry, Item]]:
        return iter(())


class _ClaudeCode(Recording):
    def items(self) -> Iterator[tuple[Entry, Item]]:
        self.transcript = claude_code.Transcript(self.identity, self.run, self.given_run)
        return super().items()

    def adapter(self, now: int) -> Infer:
        return partial(claude_code.infer, self.transcript.runs, now)

    def run_of(self, record: Record) -> str:
        return self.transcript.runs[record.group or ""]

    def _read(self, entry: Entry, position: int) -> list[Item]:
        record = self.transcript.read(entry.value, position)
        check_limits(record.body, self.source.limits)
        return [record]


class _Chat(Recording):
    def scan(self, stored: Stored) -> None:
        """Read the file through once, as a message's meaning depends on those after it."""
        self._explicit: set[int] = set()
        self._times: dict[int, int] = {}
        self.conversations: dict[str, chat.Conversation] = {}
        content = fingerprint(self.given_run)
        for position, entry in enumerate(self.source.entries()):
            if chat.recognises(entry.value):
                try:
                    message = chat.read_message(entry.value)
                    content = fingerprint([content, position, max(1, entry.conversation), entry.value])
                except RecursionError:
                    continue
                if message.target:
                    self._explicit.add(entry.conversation)
                if message.at is not None:
                    self._times.setdefault(entry.conversation, message.at)
        # Each record is linked to the content of the file that brought it, so that a copy finds it under any name.
        self._link = f"{chat.FORMAT}-file:{content}"
        if key := stored.key_linked_to(self._link):
            self.identity = key.split(":")[1]
            if run := stored.run_ending_in(f"-{self.identity[:8]}"):
                self._stem = run.rpartition("-")[0]
            return
        # Two runs of one task start alike. A file that differs from what was imported under its name is another.
        while difference := self._first_difference(stored):
            self.identity = fingerprint([self.identity, difference])[:16]

    def adapter(self, now: int) -> Infer:
        return partial(chat.infer, self.conversations, now)

    def run_of(self, record: Record) -> str:
        return self.conversations[record.group or ""].run

    def _first_difference(self, stored: Stored) -> tuple[str, Any] | None:
        entries = enumerate(self.source.entries())
        while chunk := {self._key(position): entry.value for position, entry in islice(entries, 50)}:
            known = stored.bodies(list(chunk))
            if not known:
                break
            for key, message in chunk.items():
                if key in known and self._is_message(message) and not alike(known[key], message):
                    return key, message
        return None

    def _is_message(self, value: Any) -> bool:
        try:
            return chat.recognises(value) and bool(check_limits(value, self.source.limits))
        except Refused:
            return False

    def _key(self, position: int) -> str:
        return f"{chat.FORMAT}:{self.identity}:{position}"

    def _read(self, entry: Entry, position: int) -> list[Item]:
        if not chat.recognises(entry.value):
            raise Refused("invalid_event", "A message needs content, and a name, sender, source or role")
        check_limits(entry.value, self.source.limits)
        number = max(1, entry.conversation)
        group = f"{chat.FORMAT}-{self.identity}" + (f"-c{number}" if number > 1 else "")
        if group not in self.conversations:
            is_apart = number > 1 and not self.given_run
            run, name = (f"{self.run}-{number}", f"{self.name} ({number})") if is_apart else (self.run, self.name)
            explicit, first_time = entry.conversation in self._explicit, self._times.get(entry.conversation)
            self.conversations[group] = chat.Conversation(group, run, name, explicit, first_time)
        return [Record(chat.FORMAT, self._key(position), entry.value, self._link, group)]


def recognise(source: Source, name: str, run: str | None, stored: Stored) -> Recording:
    """Raises Refused if the file is in no known format."""
    kind, first = kinds.kind_of(source.entries(), name)
    if kind == otlp.FORMAT or kind in saved_traces.FORMATS:
        return Traces(source, name, kind, None, run)
    if kind == kinds.SUBAGENT_NOTE:
        return _Empty(source, name, kind, None, run)
    if kind == claude_code.FORMAT:
        return _ClaudeCode(source, name, kind, first, run)
    if kind == chat.FORMAT:
        recording = _Chat(source, name, kind, first, run)
        recording.scan(stored)
        return recording
    return Recording(source, name, kind, first, run)
