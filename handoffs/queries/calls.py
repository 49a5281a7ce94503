"""A packet's model and tool calls, put together from the events with which each began and ended."""

from collections import defaultdict, deque
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any, Literal

from more_itertools import chunked

from handoffs.formats import claude_code, otlp
from handoffs.models import EventRow
from handoffs.protocol import timestamps
from handoffs.protocol.call_details import ENDS, STARTS, call_name, call_usage, field, text
from handoffs.protocol.events import Event
from handoffs.protocol.json_values import Json, brief, clean
from handoffs.protocol.packets import Packet
from handoffs.protocol.usage import Usage
from handoffs.queries.snapshots import Snapshot
from handoffs.store import log
from handoffs.store.records import StoredRecords

Status = Literal["ok", "error", "running", "unknown"]

_AT_ONCE, _SEQS_IN_A_QUERY, _LONGEST_ERROR = 10, 500, 2_000
_TOOL_STATUSES: dict[str, Status] = {
    **dict.fromkeys(("ok", "success", "succeeded", "completed", "done"), "ok"),
    **dict.fromkeys(("error", "failed", "failure", "timeout", "denied"), "error"),
}


@dataclass(frozen=True, slots=True)
class Call:
    """All but what went in and came out, which may be megabytes."""

    kind: str
    name: str
    call_id: str
    status: Status
    started: int | None
    ended: int | None
    error: str | None
    usage: Usage | None
    record: str | None
    start_seq: int | None
    end_seq: int | None
    event_ids: tuple[str, ...]
    """Tells it from any other, for a cache."""

    @property
    def began(self) -> int:
        """Or ended, if nothing says when it began."""
        return (self.ended or 0) if self.started is None else self.started


@dataclass(frozen=True, slots=True)
class CallContent:
    """None where nothing was recorded."""

    call: Call
    input: Any
    output: Any


def calls_of(snapshot: Snapshot, packet: Packet) -> list[Call]:
    """Oldest first. An end goes with the earliest open start of the same callId or, without one, of the same name."""
    halves = _halves(snapshot, packet)
    halves.sort(key=lambda each: (each.began, 0) if each.ended is None else (each.ended, 1))
    calls: list[Call] = []
    unended: defaultdict[tuple[str, str, str], deque[int]] = defaultdict(deque)
    for half in halves:
        starts = unended[half.kind, half.call_id, "" if half.call_id else half.name]
        if half.ended is None:
            starts.append(len(calls))
            calls.append(half)
        elif starts:
            place = starts.popleft()
            calls[place] = _joined(calls[place], half)
        else:
            calls.append(half)
    calls = [replace(each, status="running") if _is_running(each, packet) else each for each in calls]
    return sorted(calls, key=lambda each: each.began)


def with_content(project_id: int, calls: Iterable[Call]) -> Iterator[CallContent]:
    """Reads a few calls at a time."""
    for chunk in chunked(calls, _AT_ONCE):
        seqs = {seq for call in chunk for seq in (call.start_seq, call.end_seq) if seq}
        events = {event.seq: event for event in log.find(project_id, "seq", seqs)}
        records = StoredRecords(project_id)
        records.load(key for event in events.values() if (key := _record_key(event)))
        for call in chunk:
            start, end = (_content(events.get(seq or 0), call, records) for seq in (call.start_seq, call.end_seq))
            first, second = (end, start) if call.kind == "model" else (start, end)
            yield CallContent(call, second[0] if first[0] is None else first[0], end[1])


def call_view(content: CallContent) -> Json:
    call = content.call
    return {
        "kind": call.kind,
        "name": call.name or None,
        "status": call.status,
        "startedAt": None if call.started is None else timestamps.iso(call.started),
        "endedAt": None if call.ended is None else timestamps.iso(call.ended),
        "input": content.input,
        "output": content.output,
        "error": call.error,
        "usage": call.usage.view() if call.usage else None,
        "record": call.record,
    }


def _is_running(call: Call, packet: Packet) -> bool:
    """Many senders never report an end, so a call with no id is taken to be over once another begins or ends."""
    fell_silent = packet.terms is not None and packet.terms.inferred and "work" in packet.overdue
    if call.status != "unknown" or call.ended is not None or not packet.open_calls:
        return False
    is_open = bool(call.call_id) or any(each.since == call.started for each in packet.open_calls)
    return is_open and not packet.state.closed and not fell_silent


@lru_cache(maxsize=16)
def _last_read(_project_id: int, _packet_id: str) -> list[dict[tuple[int, str, int], Call]]:
    return [{}]


def _halves(snapshot: Snapshot, packet: Packet) -> list[Call]:
    """What each event alone says. A live page asks after every change, so only new events are read."""
    rows = EventRow.objects.filter(project_id=snapshot.project_id)
    listed = rows.filter(packet_id=packet.id, type__in=STARTS + ENDS).values_list("seq", "event_id", "received")
    keys = sorted(key for key in listed if snapshot.includes(key[0]))
    slot = _last_read(snapshot.project_id, packet.id)
    known = dict(slot[0])
    unread = [key[0] for key in keys if key not in known]
    for seqs in chunked(unread, _SEQS_IN_A_QUERY):
        for events in log.batches(rows.filter(seq__in=seqs)):
            known.update(((event.seq, event.id, event.received), _half(event)) for event in events)
    halves = slot[0] = {key: known[key] for key in keys if key in known}
    return list(halves.values())


def _half(event: Event) -> Call:
    details, kind = event.details, event.type.partition(".")[0]
    about = (kind, call_name(event.type, details), text(details, "callId"))
    stated = _TOOL_STATUSES.get(text(details, "toolStatus").lower(), "unknown")
    if event.type in STARTS:
        return Call(*about, stated, event.at, None, None, None, _record_key(event), event.seq, None, (event.id,))
    error = details.get("error") or (details.get("toolOutputSummary") if stated == "error" else None)
    status = "error" if error else stated if "toolStatus" in details else "ok"
    started = None
    with suppress(ValueError):
        started = min(timestamps.parse(field(details, "startedAt")), event.at)
    usage = call_usage(details, event.stamps) if kind == "model" else None
    said = brief(error, _LONGEST_ERROR) if error else None
    return Call(*about, status, started, event.at, said, usage, _record_key(event), None, event.seq, (event.id,))


def _joined(start: Call, end: Call) -> Call:
    name, record = end.name or start.name, end.record or start.record
    ids = start.event_ids + end.event_ids
    return replace(end, name=name, started=start.started, record=record, start_seq=start.start_seq, event_ids=ids)


def _record_key(event: Event) -> str | None:
    key = event.content.get("record")
    return clean(key) if event.inferred and isinstance(key, str) else None


def _content(event: Event | None, call: Call, records: StoredRecords) -> tuple[Any, Any]:
    """The input and output in full: from the event, or from its record. Failing both, their summaries."""
    if event is None:
        return None, None
    details, key = event.details, _record_key(event)
    given, returned = _from_record(records, key, call, details)
    summary = None if call.status == "error" else details.get("toolOutputSummary")
    return (
        _first(details.get("input"), given, details.get("toolInputSummary")),
        _first(details.get("output"), returned, summary),
    )


def _from_record(records: StoredRecords, key: str | None, call: Call, details: Json) -> tuple[Any, Any]:
    record = records.get(key) if key else None
    if record and record.format == otlp.FORMAT:
        return otlp.read_call(record, call.call_id)
    if record is None or record.format != claude_code.FORMAT or not call.call_id:
        return None, None
    if call.kind == "tool":
        return claude_code.read_tool_call(record, call.call_id)
    inputs, outputs = details.get("inputRecords", []), details.get("outputRecords", [])
    records.load([*inputs, *outputs])
    return claude_code.read_model_call(*(list(filter(None, map(records.get, keys))) for keys in (inputs, outputs)))


def _first(*values: Any) -> Any:
    return next((value for value in values if value is not None), None)
