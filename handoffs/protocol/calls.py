"""What a packet remembers of its model and tool calls: their usage, and those that have begun and not ended."""

from bisect import insort
from functools import lru_cache

from handoffs.protocol.call_details import STARTS, call_name, call_usage, text
from handoffs.protocol.events import Event
from handoffs.protocol.json_values import fingerprint
from handoffs.protocol.packets import Calls, OpenCall, Packet

_MANY = 500
"""A packet with more calls keeps what they told it when its other events change, as reading them again takes long."""
_MOST_OPEN = 16
_MOST_ENDS = 8


def note_call(packet: Packet, event: Event) -> None:
    calls = packet.calls = packet.calls or Calls()
    (kind, key), at = _kind_and_key(event), event.at
    if event.type in STARTS:
        _begin(calls, OpenCall(kind, call_name(event.type, event.details), at, key))
        return
    insort(calls.ends, (at, key))
    del calls.ends[:-_MOST_ENDS]
    if calls.open:
        calls.open = [each for each in calls.open if not _is_ended_by(each, at, key)]
    if kind == "model":
        usage = call_usage(event.details, event.stamps)
        calls.model_calls += 1
        calls.usage = calls.usage + usage if calls.usage else usage


def has_many(packet: Packet) -> bool:
    return packet.tool_calls + (packet.calls.model_calls if packet.calls else 0) > _MANY and not packet.was_held


def forget_start(packet: Packet, event: Event) -> None:
    if packet.calls:
        key = _kind_and_key(event)[1]
        packet.calls.open = [each for each in packet.calls.open if (each.key, each.since) != (key, event.at)]
    packet.tool_calls -= event.type == "tool.invoked"
    packet.steps = [each for each in packet.steps if each.seq != event.seq]


def clear(packet: Packet, keep_calls: bool) -> None:
    """Forget its steps, so that its events can be absorbed again."""
    packet.steps = [each for each in packet.steps if keep_calls and each.kind == "tool"]
    if not keep_calls:
        packet.tool_calls, packet.tools_used, packet.calls = 0, [], None


def _kind_and_key(event: Event) -> tuple[str, str]:
    kind, call_id = event.type.partition(".")[0], text(event.details, "callId")
    return kind, _key(kind, call_id) if call_id else ""


@lru_cache(maxsize=64)
def _key(kind: str, call_id: str) -> str:
    """A call's start and its end mostly come together."""
    return fingerprint([kind, call_id])[:8]


def _begin(calls: Calls, call: OpenCall) -> None:
    """Its end may have arrived first. If that is no longer known, it is not shown as open."""
    if len(calls.ends) == _MOST_ENDS and call.since <= calls.ends[0][0]:
        return
    for at, key in calls.ends:
        if _is_ended_by(call, at, key):
            return
    if not calls.open:
        calls.open = [call]
        return
    # Of calls with no id only the latest is kept, as many senders never report an end.
    latest = {each.key: each for each in sorted([*calls.open, call], key=_order)}
    calls.open = sorted(latest.values(), key=_order)[:_MOST_OPEN]


def _is_ended_by(call: OpenCall, at: int, key: str) -> bool:
    return call.key == key if call.key else call.since <= at


def _order(call: OpenCall) -> tuple[int, str, str]:
    return call.since, call.key, call.name
