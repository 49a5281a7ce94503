"""A page of a packet's calls, as the packet view shows them."""

import threading
from collections import OrderedDict
from dataclasses import dataclass
from typing import Any

from dashboard.display.json_preview import Preview, preview
from dashboard.display.messages import Message, as_messages, shorten, split_off_new
from handoffs.protocol.json_values import brief
from handoffs.protocol.packets import Packet
from handoffs.protocol.timestamps import SECOND
from handoffs.queries.calls import Call, CallContent, calls_of, with_content
from handoffs.queries.snapshots import Snapshot

PAGE = 20
_ALL_OPEN_UP_TO, _CACHED = 3, 200
_STATES = {
    "ok": ("done", "ok"),
    "error": ("failed", "failed"),
    "running": ("working", "running"),
    "unknown": ("waiting", "no end reported"),
}


@dataclass(frozen=True, slots=True)
class Part:
    """A call's input or output: messages, or any other value. With neither, it was not recorded."""

    messages: list[Message] | None = None
    value: Preview | None = None


@dataclass(frozen=True, slots=True)
class Shown:
    input: Part
    output: Part
    earlier: list[Message]
    earlier_count: int
    """The messages that the model call before it already had."""
    gist: str


@dataclass(frozen=True, slots=True)
class Row:
    number: int
    call: Call
    shown: Shown
    open: bool

    @property
    def tone(self) -> str:
        return _STATES[self.call.status][0]

    @property
    def word(self) -> str:
        return _STATES[self.call.status][1]

    @property
    def seconds(self) -> float | None:
        started, ended = self.call.started, self.call.ended
        return None if started is None or ended is None else (ended - started) / SECOND


@dataclass(frozen=True, slots=True)
class CallsPage:
    rows: list[Row]
    total: int
    models: int
    tools: int
    failed: int
    links: list[tuple[str, int]]
    """The label of each link to another page, and the place at which that page starts."""


_cache: OrderedDict[tuple[object, ...], Shown] = OrderedDict()
_lock = threading.Lock()


def calls_page(snapshot: Snapshot, packet: Packet, start: int = 0) -> CallsPage | None:
    calls = calls_of(snapshot, packet) if packet.calls or packet.tool_calls else []
    if not calls:
        return None
    last = (len(calls) - 1) // PAGE * PAGE
    start = min(start // PAGE * PAGE, last)
    failed = [place for place, call in enumerate(calls) if call.status == "error"]
    previous = next((call for call in reversed(calls[:start]) if call.kind == "model"), None)
    rows = []
    for place, call in enumerate(calls[start : start + PAGE], start):
        shown = _shown(snapshot.project_id, call, previous if call.kind == "model" else None)
        rows.append(Row(place + 1, call, shown, len(calls) <= _ALL_OPEN_UP_TO or place in failed[-1:]))
        previous = call if call.kind == "model" else previous
    links = [("First", 0), ("Earlier", start - PAGE)] if start else []
    links += [("Later", start + PAGE), ("Last", last)] if start < last else []
    links += [("Next failure", place) for place in failed if place >= start + PAGE][:1]
    models = sum(call.kind == "model" for call in calls)
    return CallsPage(rows, len(calls), models, len(calls) - models, len(failed), links)


def _shown(project_id: int, call: Call, previous: Call | None) -> Shown:
    """Kept, since a live page is drawn again every two seconds and a prompt may be megabytes."""
    key = (project_id, call, previous)
    with _lock:
        shown = _cache.get(key)
    shown = shown or _read(*with_content(project_id, filter(None, (call, previous))))
    with _lock:
        _cache[key] = shown
        _cache.move_to_end(key)
        if len(_cache) > _CACHED:
            _cache.popitem(last=False)
    return shown


def _read(content: CallContent, previous: CallContent | None = None) -> Shown:
    if content.call.kind == "tool":
        return Shown(_value(content.input), _value(content.output), [], 0, _gist(content.call.error or content.input))
    prompt, reply = as_messages(content.input), as_messages(content.output)
    had = [*(as_messages(previous.input) or ()), *(as_messages(previous.output) or ())] if previous else []
    new, old = split_off_new(prompt or [], had)
    replies = shorten(reply or [], 4, 5_000)
    said = (
        replies[0].text or ", ".join(f"Calls {name}" for name, _ in replies[0].tool_calls) if reply else content.output
    )
    return Shown(
        Part(shorten(new, 10, 10_000)) if prompt else _value(content.input),
        Part(replies) if reply else _value(content.output),
        shorten(old, 10, 5_000),
        len(old),
        _gist(content.call.error or said),
    )


def _value(value: Any) -> Part:
    return Part() if value is None else Part(value=preview(value))


def _gist(value: Any) -> str:
    return "" if value is None else " ".join(brief(value, 160).split())
