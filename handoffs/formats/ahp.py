"""Whole packets of the Agent Handoff Protocol's specification, which are sent again each time their status changes.

They state all that Transom records, so nothing is inferred: one is its creation, followed by the change.
"""

from msgspec import structs
from pydantic.alias_generators import to_snake

from handoffs.protocol import event_schemas
from handoffs.protocol.admission import admit
from handoffs.protocol.events import Event, Sender, check_limits, read_event
from handoffs.protocol.json_values import Json, fingerprint
from handoffs.protocol.packets import FINAL
from handoffs.protocol.project_state import ProjectState
from handoffs.protocol.redaction import alike, is_redacted
from handoffs.protocol.refusals import Limits, Refused

_ENVELOPE = ("packetId", "runId", "taskId")
_STATE = ("status", "createdAt", "statusUpdatedAt", "result")
_TERMS = frozenset(event_schemas.Created.__annotations__)
_RESULT = frozenset(event_schemas.Result.__annotations__) - {"runId"}
_SPELLINGS = {to_snake(name): name for name in (*_ENVELOPE, *_STATE, *_TERMS, *_RESULT)}
_FIXED = _TERMS - {"evidence", "meta", "runId", "target"}
"""The terms that a packet cannot change from one sending to the next."""


class WholePacket(Event):
    """The packet's creation."""

    change: Event | None = None


def recognises(item: Json) -> bool:
    has_id = "packetId" in item or "packet_id" in item
    return has_id and "event" not in item and ("source" in item or "status" in item or "objective" in item)


def read(item: Json, limits: Limits) -> WholePacket:
    check_limits(item, limits)
    packet = {_SPELLINGS.get(name, name): value for name, value in item.items() if value is not None}
    envelope = {name: packet.pop(name, None) for name in _ENVELOPE}
    status, created_at, updated_at, result = (packet.pop(name, None) for name in _STATE)
    terms = {name: value for name, value in packet.items() if name in _TERMS or name not in _RESULT}
    creation = {"event": "packet.created", "actor": packet.get("source"), "timestamp": created_at, "details": terms}
    whole = WholePacket(*structs.astuple(read_event(envelope | creation, limits)))

    source, target = whole.details["source"], whole.details["target"]
    status = status.lower() if isinstance(status, str) else status
    if status in (None, "pending"):
        return whole
    if status == "assigned":
        kind, actor, details = "packet.assigned", source, {"target": target}
    elif isinstance(status, str) and status in FINAL:
        details = {name: value for name, value in packet.items() if name in _RESULT}
        details |= (result if isinstance(result, dict) else {} if result is None else {"output": result}) | {
            "finalStatus": status
        }
        kind, actor = "packet.terminal", source if status == "cancelled" else target
    else:
        kind, actor, details = "packet.status_changed", target, {"toStatus": status}
    change = {"event": kind, "actor": actor, "timestamp": updated_at, "details": details}
    whole.change = read_event(envelope | change, limits)
    if updated_at is None:
        whole.change.id = fingerprint(whole.change.content)
    return whole


def admit_whole(
    project_state: ProjectState, whole: WholePacket, sender: Sender, now: int, default_run: str | None = None
) -> bool:
    """Like `admit`: True if the packet or its change is new."""
    packet = project_state.packet(whole.packet_id or "")
    if packet is None or packet.terms is None:
        stored = admit(project_state, whole, sender, now, default_run)
    else:
        first, again = project_state.event(packet.terms.seq).details, whole.details
        # Redacting a payload replaces its checksum too.
        fixed = _FIXED - {"checksum"} if is_redacted(first.get("payload")) else _FIXED
        changed = [name for name in sorted(fixed & first.keys() & again.keys()) if not alike(first[name], again[name])]
        reassigns = whole.change is not None and whole.change.type == "packet.assigned"
        if not reassigns and again["target"] not in (first["target"], project_state.state(packet).target):
            changed.append("target")
        if whole.named_run not in (None, packet.run_id):
            changed.append("runId")
        if changed:
            raise Refused("packet_id_conflict", f"The packet {packet.id} was already created with another {changed[0]}")
        stored, whole.run_id = False, packet.run_id
    return (whole.change is not None and admit(project_state, whole.change, sender, now, default_run)) or stored
