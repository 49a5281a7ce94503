"""An event: read from what a sender wrote, stamped by Transom, and kept in the log."""

import json
import uuid
from typing import Any, Literal

from msgspec import Struct
from pydantic import ValidationError
from pydantic.alias_generators import to_snake

from handoffs.protocol import event_schemas, timestamps
from handoffs.protocol.checks import Checks
from handoffs.protocol.fields import explain, is_plain_name
from handoffs.protocol.json_values import Json, dump, fingerprint, is_deeper
from handoffs.protocol.prices import estimate_cost
from handoffs.protocol.redaction import REDACTED, Redaction, alike
from handoffs.protocol.refusals import Limits, Refused

OURS = "transom:"
APPROVAL_ADDED, RULES_APPLIED = "escalation.approval_added", "escalation.rules_applied"
ON_RAISED = frozenset(
    {"escalation.decided", "escalation.expired", "escalation.collected", APPROVAL_ADDED, RULES_APPLIED}
)
"""What Transom writes about a request once it has been raised."""
RESERVED = ON_RAISED | {"packet.overdue"}
PROOF = "proof"
"""A stamp that is shown with its decision and never with its event, so that no export carries it."""
STAMPS = frozenset(
    {"seq", "receivedAt", "origin", "sentBy", "senderId", "inferred", "restoredAt", "gate", "lostTo", "estimatedCost"}
)
"""Fields that only Transom writes. Whatever a sender puts there is dropped."""
_STAMP_SPELLINGS = STAMPS | {to_snake(name) for name in STAMPS}
_NAMES = frozenset(event_schemas.Envelope.__annotations__) - {"timestamp", "details"}

Origin = Literal["sender", "transom", "person"]


class Sender(Struct, frozen=True):
    name: str
    id: str
    """Tells two tokens of one name apart."""
    origin: Origin = "sender"
    agent: str | None = None
    """The only agent that this sender may speak as."""


TRANSOM = Sender("transom", "transom", "transom")


class Event(Struct):
    content: Json
    """What was said, in its canonical spelling."""
    text: str
    """`content` as JSON."""
    id: str
    type: str
    packet_id: str | None
    actor: str | None
    details: Json
    named_run: str | None
    stated_at: int | None
    run_id: str = ""
    seq: int = 0
    received: int = 0
    origin: Origin = "sender"
    sent_by: str = ""
    sender_id: str = ""
    basis: str | None = None
    """Set on an event that an adapter inferred from records, which more records may replace."""
    stamps: Json = {}
    """What Transom settled on arrival and could not work out again later: the gate's ruling, lost races, a price."""
    estimated_cost: float | None = None
    """Of a model call. It is looked up on reading, which needs no lock, and stamped on admission."""
    prepared: object = None
    """What the store made of a large `text` ahead of the transaction."""
    is_redacted: bool = False
    _checks: Checks | None = None

    @property
    def checks(self) -> Checks:
        self._checks = self._checks or Checks()
        return self._checks

    @property
    def at(self) -> int:
        return self.received if self.stated_at is None else self.stated_at

    @property
    def task_id(self) -> str | None:
        task: str | None = self.content.get("taskId")
        return task or (self.details.get("taskId") if self.type == "packet.created" else None)

    @property
    def inferred(self) -> bool:
        return bool(self.stamps.get("inferred"))

    def view(self) -> Json:
        """The event as the API and an export show it."""
        return {
            **self.content,
            "eventId": self.id,
            "runId": self.run_id,
            "timestamp": timestamps.iso(self.at),
            "details": self.details,
            "seq": self.seq,
            "receivedAt": timestamps.iso(self.received),
            "origin": self.origin,
            "sentBy": self.sent_by,
            "senderId": self.sender_id,
            **{name: stamp for name, stamp in self.stamps.items() if name != PROOF},
        }

    def redact(self, redaction: Redaction) -> None:
        """Its id stays that of what was sent, so that a resend finds it whatever the setting is by then."""
        if not self.is_redacted and (redaction or REDACTED in self.text):
            self.content, self._checks = redaction.of_event(self.content), None
            self.details, self.text = self.content["details"], dump(self.content)
        self.is_redacted = True

    def repeats(self, stored: "Event") -> bool:
        """Whether this says what the stored event says. The run and the time may have been filled in for either."""
        return (
            self.named_run in (None, stored.run_id)
            and self.stated_at in (None, stored.at)
            and (self.text == stored.text or alike(_said(self), _said(stored)))
        )


def _said(event: Event) -> Json:
    return {key: value for key, value in event.content.items() if key not in ("eventId", "runId", "timestamp")}


def read_event(item: Any, limits: Limits) -> Event:
    """Check an item and bring it into its canonical spelling."""
    if not isinstance(item, dict):
        raise Refused("invalid_event", "An event must be a JSON object")
    try:
        content = item.copy() if _is_canonical(item) else event_schemas.ENVELOPE.validator.validate_python(item)
    except ValidationError as error:
        raise Refused("invalid_event", explain(error, "An event")) from None
    if (kind := content["event"].lower()) in event_schemas.DETAILS:
        content["event"] = kind
    for stamp in _STAMP_SPELLINGS.intersection(content):
        del content[stamp]
    _read_details(content)
    try:
        stated_at = timestamps.parse(content["timestamp"]) if "timestamp" in content else None
    except ValueError as error:
        raise Refused("invalid_event", f"{content['event']}: timestamp {error}") from None
    return _as_event(content, stated_at, limits)


def _is_canonical(item: Json) -> bool:
    """Whether its envelope is as the validator would give it back, which is so for most."""
    for key, value in item.items():
        if key in _NAMES:
            if not is_plain_name(value):
                return False
        elif value is None or (key != "timestamp" and (key != "details" or type(value) is not dict)):
            return False
    return "event" in item


def read_inferred(content: Json, stated_at: int, limits: Limits) -> Event:
    """Like `read_event`, for one that Transom wrote. Only a packet's terms hold more than texts of a known kind."""
    if content["event"] == "packet.created":
        _read_details(content)
    return _as_event(content, stated_at, limits)


def _as_event(content: Json, stated_at: int | None, limits: Limits) -> Event:
    text = check_limits(content, limits)
    event_id = content.get("eventId")
    if event_id is None:
        event_id = uuid.uuid4().hex if stated_at is None else fingerprint(content | {"timestamp": stated_at})
    event = from_content(content, text, event_id, stated_at)
    if event.type == "model.called":
        event.estimated_cost = estimate_cost(event.details, stated_at)
    return event


def from_content(content: Json, text: str, event_id: str, stated_at: int | None) -> Event:
    details = content["details"]
    named_run = content.get("runId") or details.get("runId")
    packet_id, actor = content.get("packetId"), content.get("actor")
    return Event(content, text, event_id, content["event"], packet_id, actor, details, named_run, stated_at)


def own_event(kind: str, run_id: str, packet_id: str | None, details: Json, actor: str | None = None) -> Event:
    """An event for what Transom decided from its clock or heard from a person."""
    content = {"event": kind, "runId": run_id, "packetId": packet_id, "actor": actor, "details": details}
    content = {key: value for key, value in content.items() if value is not None}
    return from_content(content, dump(content), OURS + uuid.uuid4().hex, None)


def _read_details(content: Json) -> None:
    kind = content["event"]
    validator = event_schemas.DETAILS.get(kind, event_schemas.UNKNOWN).validator
    try:
        details = content["details"] = validator.validate_python(content.get("details", {}))
    except ValidationError as error:
        raise Refused("invalid_event", explain(error, kind, "details")) from None
    if "packetId" not in content and kind.startswith(("packet.", "gate.", "verification.")):
        raise Refused("invalid_event", f"{kind} needs packetId")
    if kind == "agent.joined" and "actor" not in content:
        raise Refused("invalid_event", "agent.joined needs actor, the agent that joined")
    if kind == "packet.created" and "source" not in details:
        if "actor" not in content:
            raise Refused("invalid_event", "packet.created needs details.source or actor")
        details["source"] = content["actor"]


def check_limits(content: Json, limits: Limits) -> str:
    """Returns the content as JSON."""
    try:
        text = dump(content)
    except RecursionError:
        raise limits.exceeded("nesting") from None
    if is_deeper(content, text, limits.nesting):
        raise limits.exceeded("nesting")
    if len(text) > limits.item_bytes and _size(content) > limits.item_bytes:
        raise limits.exceeded("item_bytes")
    return text


def _size(value: Any) -> int:
    """The bytes of a value in UTF-8. Our own text escapes all but ASCII, which must not count against the sender."""
    return len(json.dumps(value, ensure_ascii=False, separators=(",", ":")).encode(errors="replace"))
