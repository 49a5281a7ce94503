"""Which format a file is in, and its entries as the items that are stored."""

import re
from collections.abc import Callable, Iterator
from functools import partial
from itertools import islice
from typing import Any

from handoffs.formats import ahp, chat, claude_code, mailman, orca, otlp
from handoffs.formats.files.detect import Source
from handoffs.formats.files.json_stream import CONVERSATIONS, Entry
from handoffs.formats.records import Infer, Record
from handoffs.formats.registry import Item, read_item
from handoffs.protocol.events import Event, check_limits
from handoffs.protocol.json_values import Json, brief, fingerprint
from handoffs.protocol.redaction import alike
from handoffs.protocol.refusals import Refused

KNOWN = (
    "Transom's events and exports, AHP packets, Mailman's packets, trace and traces.db, Orca's packets, "
    "OTLP traces (protobuf, JSON or Tempo), chat transcripts and Claude Code transcripts"
)
_LOOKED_AT = 1000
_EXTENSION = re.compile(r"(?<=.)\.\w{1,10}$")

Stored = Callable[[list[str]], dict[str, Json]]
"""The bodies of those of these records that the project has."""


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


class _Traces(Recording):
    def _read(self, entry: Entry, position: int) -> list[Item]:
        decoded = entry.value
        if not isinstance(decoded, otlp.Decoded):
            for key, fields in reversed(entry.within):
                decoded = fields | {key: [decoded]}
            if not otlp.is_otlp(decoded):
                raise Refused("invalid_event", "This is not an OTLP trace request: it has no resourceSpans")
            try:
                decoded = otlp.from_json(decoded)
            except otlp.Undecodable as error:
                raise Refused("invalid_event", str(error)) from None
        return [*decoded.records, *(Refused("invalid_event", reason) for reason in decoded.rejected)]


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
        # Two runs of one task start alike. A file that differs from what was imported under its name is another.
        while difference := self._first_difference(stored):
            self.identity = fingerprint([self.identity, difference])[:16]
        self._explicit: set[int] = set()
        self._times: dict[int, int] = {}
        self.conversations: dict[str, chat.Conversation] = {}
        for entry in self.source.entries():
            if chat.recognises(entry.value):
                try:
                    message = chat.read_message(entry.value)
                except RecursionError:
                    continue
                if message.target:
                    self._explicit.add(entry.conversation)
                if message.at is not None:
                    self._times.setdefault(entry.conversation, message.at)

    def adapter(self, now: int) -> Infer:
        return partial(chat.infer, self.conversations, now)

    def run_of(self, record: Record) -> str:
        return self.conversations[record.group or ""].run

    def _first_difference(self, stored: Stored) -> tuple[str, Any] | None:
        entries = enumerate(self.source.entries())
        while chunk := {self._key(position): entry.value for position, entry in islice(entries, 50)}:
            known = stored(list(chunk))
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
        return [Record(chat.FORMAT, self._key(position), entry.value, group=group)]


def recognise(source: Source, name: str, run: str | None, stored: Stored) -> Recording:
    """The first entry that is in a known format gives the file's. Raises Refused if there is none."""
    problem = "it is empty"
    for number, entry in enumerate(islice(source.entries(), _LOOKED_AT)):
        first = entry.value
        if kind := _kind(entry):
            break
        if number == 0:
            problem = _why_not(entry)
    else:
        raise Refused("unknown_format", f"{brief(name, 200)} is in no known format: {problem}. Transom reads {KNOWN}.")
    if kind == otlp.FORMAT:
        return _Traces(source, name, kind, None, run)
    if kind == claude_code.FORMAT:
        return _ClaudeCode(source, name, kind, first, run)
    if kind == chat.FORMAT:
        recording = _Chat(source, name, kind, first, run)
        recording.scan(stored)
        return recording
    return Recording(source, name, kind, first, run)


def _kind(entry: Entry) -> str | None:
    item, holder = entry.value, entry.within[0][0] if entry.within else None
    if isinstance(item, otlp.Decoded):
        return otlp.FORMAT if item.records or item.rejected else None
    if not isinstance(item, dict):
        return None
    if holder in otlp.RESOURCE_LISTS or (otlp.is_otlp(item) and "event" not in item):
        return otlp.FORMAT
    if "transomExport" in item and "event" not in item:
        return "export"
    if mailman.recognises(item) and "packetId" in item:
        return mailman.FORMAT
    if orca.recognises(item) and "id" in item:
        return orca.FORMAT
    if ahp.recognises(item):
        return "ahp"
    if isinstance(item.get("event"), str) and holder not in CONVERSATIONS:
        return "events"
    if claude_code.recognises(item) and not chat.recognises(item):
        return claude_code.FORMAT
    return chat.FORMAT if chat.recognises(item) else None


def _why_not(entry: Entry) -> str:
    where = f"line {entry.line}" if entry.line else "its start"
    if isinstance(entry.value, Refused):
        return f"{where} cannot be read ({entry.value.message.removesuffix('.')})"
    if isinstance(entry.value, dict) and entry.value:
        return f"{where} is an object with {brief(', '.join(islice(entry.value, 8)), 200)}"
    return f"{where} holds no record"
