"""Mailman, the Agent Handoff Protocol's reference runtime: its packets, and the entries of its trace.

A request is a handoff, and replies and trace entries point to it. They are forwarded without waiting and may be
imported in any order, so each is a record that is read again when one that it depends on arrives.
"""

from handoffs.formats.lenient_json import names, told
from handoffs.formats.mailman import packets, trace
from handoffs.formats.mailman.packets import FORMAT, LONGEST_CHAIN, first_reply, is_reply, key_of
from handoffs.formats.records import Inferred, Record, RecordStore
from handoffs.protocol.event_schemas import DETAILS
from handoffs.protocol.json_values import Json
from handoffs.protocol.refusals import Refused

__all__ = ["FORMAT", "infer", "packet_id", "read", "recognises"]


def recognises(item: Json) -> bool:
    if "event" not in item:
        return "sender" in item and "type" in item
    # One of Transom's own events may carry a traceId too, and both vocabularies have packet.rejected.
    if "traceId" not in item or "packetId" not in item or "eventId" in item or "event_id" in item:
        return False
    kind = item["event"]
    return item.get("actor") == FORMAT if kind == "packet.rejected" else isinstance(kind, str) and kind not in DETAILS


def read(item: Json) -> Record:
    if "event" in item:
        ids = names(item, "A Mailman trace entry", ("traceId", "packetId", "event"), ("actor", "taskId", "runId"))
        record = Record(FORMAT, f"{FORMAT}-trace:{ids['traceId']}", item | ids, key_of(ids["packetId"]))
    else:
        needed = ("packetId", "type", "sender", "target", *(["parentPacketId"] if is_reply(item) else []))
        ids = names(item, "A Mailman packet", needed, ("parentPacketId", "taskId", "runId"))
        link = key_of(ids["parentPacketId"]) if "parentPacketId" in ids else None
        record = Record(FORMAT, key_of(ids["packetId"]), item | ids, link)
    if item.get("timestamp") is not None and packets.time_of(record) is None:
        raise Refused("invalid_event", "timestamp must be an ISO 8601 time, or seconds or milliseconds since 1970")
    return record


def packet_id(record: Record) -> str:
    """A reply's id stands for its request."""
    return str(record.body["parentPacketId" if is_reply(record.body) else "packetId"])


def infer(fresh: list[Record], record_store: RecordStore) -> Inferred:
    families = _Families(record_store)
    inferred: Inferred = {}
    concluded: set[str] = set()
    for record in fresh:
        request = key_of(packet_id(first_reply(record, record_store) or record))
        if request not in concluded:
            concluded.add(request)
            inferred |= _conclude(request, families)
        for each in (record, *_dependants(record, families)):
            inferred[each.key] = _tell(each, families)
    # What the trace concludes comes last, so that the log keeps the order in which things happened.
    return dict(sorted(inferred.items(), key=lambda pair: pair[0].startswith(trace.OUTCOME)))


class _Families:
    """The stored records, asking only once what points to a packet."""

    def __init__(self, record_store: RecordStore) -> None:
        self.record_store = record_store
        self._members: dict[str, list[Record]] = {}
        self._traced: dict[str, bool] = {}

    def of(self, key: str) -> list[Record]:
        if key not in self._members:
            self._members[key] = list(self.record_store.linked(key))
        return self._members[key]

    def replies(self, key: str) -> list[Record]:
        """Those to a packet, and those to its replies."""
        found: list[Record] = []
        keys = [key]
        for _ in range(LONGEST_CHAIN):
            level = [each for parent in keys for each in self.of(parent) if is_reply(each.body)]
            found += level
            keys = [each.key for each in level]
        return found

    def is_traced(self, key: str) -> bool:
        if key not in self._traced:
            self._traced[key] = any(map(trace.is_entry, self.of(key)))
        return self._traced[key]


def _dependants(record: Record, families: _Families) -> list[Record]:
    if trace.is_entry(record):
        return []
    # A review's verdict depends on its request, and that on the reply which it reviews.
    answers = [each for parent in (record, *families.replies(record.key)) for each in families.of(parent.key)]
    reviews = [each for each in answers if each.body.get("type") == "review.request"]
    return [*answers, *(each for review in reviews for each in families.replies(review.key))]


def _conclude(key: str, families: _Families) -> Inferred:
    """What the trace adds to a request, or says in its place while the request itself is unknown."""
    request = families.record_store.get(key)
    if not families.is_traced(key):
        return {}
    entries = sorted(filter(trace.is_entry, families.of(key)), key=lambda each: (packets.time_of(each) or 0, each.key))
    replies = families.replies(key)
    inferred: Inferred = {}
    if request is None and (created := trace.handoff(entries)):
        inferred[key] = _told(key, *created)
    found = trace.outcome(entries, replies) if request is None or packets.is_request(request.body) else []
    basis = f"{trace.OUTCOME}{key}"
    inferred[basis] = [each for entry, said in found for each in _told(f"{basis}:{said['event']}", entry, said)]
    if request and request.body["type"] == "stream.open":
        inferred |= {reply.key: _tell(reply, families) for reply in replies}
    return inferred


def _tell(record: Record, families: _Families) -> list[Json]:
    record_store = families.record_store
    first = first_reply(record, record_store) or record
    parent = first_reply(record_store.get(first.link), record_store) if first.link else None
    if trace.is_entry(record):
        return _told(record.key, record, *trace.noted(record, parent))
    if is_reply(record.body):
        traced = parent is not None and parent.body["type"] == "stream.open" and families.is_traced(parent.key)
        reply = record.body | {"parentPacketId": packet_id(first)}
        return _told(record.key, record, *packets.reply(reply, parent, record_store, traced))
    return _told(record.key, record, packets.sent(record.body, parent))


def _told(basis: str, record: Record, *events: Json) -> list[Json]:
    envelope = {field: record.body.get(field) for field in ("runId", "taskId", "timestamp")}
    return told(basis, record.key, list(events), **envelope)
