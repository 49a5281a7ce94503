"""What Mailman's trace says of a packet. It has no types or payloads, so a reply always knows better."""

import re

from handoffs.formats.lenient_json import event, fields, name, text
from handoffs.formats.mailman.packets import ACCEPTS, DECLINES, FORMAT, denial, ending, is_reply
from handoffs.formats.records import Record
from handoffs.protocol.json_values import Json

OUTCOME = f"{FORMAT}-outcome:"

_UNREGISTERED = re.compile(r"Target not registered: (.+)")
_REFUSES_TYPE = re.compile(r'"([^"]+)" does not accept')


def is_entry(record: Record) -> bool:
    return "event" in record.body


def noted(entry: Record, subject: Record | None) -> list[Json]:
    """The entry itself, for the packet's log. Under the runtime's prefix it changes no state."""
    details, packet = fields(entry.body.get("details")), entry.body["packetId"]
    if subject and is_reply(subject.body):
        packet = subject.body["parentPacketId"]
    elif subject is None and details.get("via") == "deliverResult":
        # It is about a result, and only that result can say which request it answers.
        return []
    kept = {key: value for key, value in details.items() if key not in ("runId", "run_id")}
    return [event(f"{FORMAT}.{entry.body['event']}"[:200], packet, entry.body.get("actor"), **kept)]


def handoff(entries: list[Record]) -> tuple[Record, Json] | None:
    """The packet's creation, if the trace names both of its ends."""
    received = next((each for each in entries if each.body["event"] == "packet.received"), None)
    target = next(filter(None, map(_target, entries)), None)
    source = received.body.get("actor") if received else None
    if received is None or target is None or source in (None, FORMAT):
        return None
    terms = {"source": source, "target": target, "objective": received.body.get("taskId")}
    return received, event("packet.created", received.body["packetId"], source, **terms)


def outcome(entries: list[Record], replies: list[Record]) -> list[tuple[Record, Json]]:
    """What became of the packet, where no reply says so, with the entry that shows it."""
    last = {each.body["event"]: each for each in entries}
    answered = {each.body["type"] for each in replies}
    packet = entries[0].body["packetId"]
    if not answered.isdisjoint((*DECLINES, "error.report")):
        return []
    if entry := last.get("packet.rejected"):
        return [(entry, denial(packet, text(_details(entry).get("reason") or _details(entry).get("code"))))]
    if entry := last.get("packet.nacked"):
        return [(entry, event("packet.rejected", packet, None, reason=text(_details(entry).get("reason"))))]

    found = []
    # A handler that returned had the packet. Whether it did the work, put it off or declined it is in its reply.
    returned = last.get("packet.acked") or last.get("handler.finished")
    if returned and not answered:
        found.append((returned, event("packet.acknowledged", packet, None)))
    threw = last.get("handler.threw")
    if entry := last.get("packet.failed") or (None if returned else threw):
        error = _details(threw or entry)
        code = text(error.get("code"))
        if code == "HANDLER_TIMEOUT" or answered.issubset(ACCEPTS):
            found.append((entry, ending(packet, None, "failed", code, text(error.get("error")))))
    elif (entry := last.get("stream.closed")) and answered.issubset(ACCEPTS):
        found.append((entry, ending(packet, None, "completed", None, None)))
    return found


def _target(entry: Record) -> str | None:
    details, kind = _details(entry), entry.body["event"]
    if kind == "packet.rejected":
        reason = text(details.get("reason"), 500) or ""
        found = _UNREGISTERED.search(reason) or _REFUSES_TYPE.search(reason)
        return name(details.get("target"), found and found[1])
    return name(details.get("target"), entry.body.get("actor") if kind.startswith("handler.") else None)


def _details(entry: Record) -> Json:
    return fields(entry.body.get("details"))
