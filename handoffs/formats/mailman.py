"""Packets of Mailman, the Agent Handoff Protocol's reference runtime.

A request is a handoff, and a reply points to it with `parentPacketId`. They are forwarded without waiting, so a reply
may come first: each packet is a record, and is read again when one that it depends on arrives.
"""

from typing import Any

from handoffs.formats.records import Inferred, Record, Shelf
from handoffs.protocol.fields import read_name
from handoffs.protocol.packets import FINAL
from handoffs.protocol.refusals import Refused
from handoffs.protocol.values import Json, brief, fingerprint

FORMAT = "mailman"

_REQUESTS = ("task.assign", "review.request", "stream.open")
_REPLIES = ("task.accept", "task.ack", "task.reject", "task.nack", "task.result", "review.result", "error.report")
_UNDELIVERABLE = ("UNKNOWN_TARGET", "TARGET_REJECTS_TYPE", "INVALID_PACKET")
_OBJECTIVE_KEYS = ("objective", "goal", "task", "prompt", "instruction", "instructions", "description", "summary")
_VERDICTS = {
    **{name: name for name in ("PASS", "WARN", "INCONCLUSIVE", "FAIL", "VIOLATION")},
    **dict.fromkeys(("PASSED", "APPROVE", "APPROVED", "TRUE"), "PASS"),
    **dict.fromkeys(("FAILED", "REJECT", "REJECTED", "FALSE"), "FAIL"),
}


def recognises(item: Json) -> bool:
    return "event" not in item and "sender" in item and "type" in item


def read(item: Json) -> Record:
    needed = ["packetId", "type", "sender", "target", *(["parentPacketId"] if item["type"] in _REPLIES else [])]
    names = {}
    for field in ("packetId", "type", "sender", "target", "parentPacketId", "taskId"):
        try:
            if field in needed or item.get(field) is not None:
                names[field] = read_name(item.get(field))
        except ValueError as error:
            raise Refused("invalid_event", f"A Mailman packet's {field} {error}") from None
    link = names.get("parentPacketId")
    return Record(FORMAT, _key(names["packetId"]), item | names, _key(link) if link else None)


def infer(fresh: list[Record], shelf: Shelf) -> Inferred:
    # A review's verdict depends on its request, and that on the reply which it reviews: two steps at most.
    answers = [answer for record in fresh for answer in shelf.linked(record.key)]
    further = [
        each for answer in answers if answer.body["type"] == "review.request" for each in shelf.linked(answer.key)
    ]
    return {record.key: _events(record, shelf) for record in (*fresh, *answers, *further)}


def _key(packet_id: str) -> str:
    return f"{FORMAT}:{packet_id}"


def _events(record: Record, shelf: Shelf) -> list[Json]:
    packet = record.body
    parent = shelf.get(record.link) if record.link else None
    if packet["type"] in _REQUESTS:
        said = [("packet.created", packet["packetId"], packet["sender"], _handoff(packet, parent))]
    elif packet["type"] in _REPLIES:
        said = _reply(packet, parent, shelf)
    else:
        said = [(f"{FORMAT}.{packet['type']}"[:200], None, packet["sender"], {"payload": packet.get("payload")})]
    common = {"taskId": packet.get("taskId"), "timestamp": packet.get("timestamp"), "record": record.key}
    return [
        {
            "eventId": fingerprint([record.key, index]),
            "event": kind,
            "packetId": packet_id,
            "actor": actor,
            "details": details,
            **common,
        }
        for index, (kind, packet_id, actor, details) in enumerate(said)
    ]


def _handoff(packet: Json, parent: Record | None) -> Json:
    constraints, scope = packet.get("constraints"), packet.get("scope")
    if isinstance(constraints, dict):
        constraints = [f"{name}: {brief(value)}" for name, value in constraints.items()]
    details = {
        "source": packet["sender"],
        "target": packet["target"],
        "objective": _objective(packet),
        "payload": packet.get("payload"),
        "scope": scope if isinstance(scope, dict) else None,
        "constraints": [brief(each) for each in constraints] if isinstance(constraints, list) else None,
        "meta": {"ackRequired": True} if _fields(packet, "meta").get("ackRequired") is True else None,
    }
    if reviewed := _under_review(packet, parent):
        return details | {"reviews": [reviewed]}
    return details | {"parentPacketId": _request_of(parent) or packet.get("parentPacketId")}


def _request_of(reply: Record | None) -> str | None:
    """A reply's id stands for its request."""
    return reply.body["parentPacketId"] if reply and reply.body["type"] in _REPLIES else None


def _under_review(request: Json, parent: Record | None) -> str | None:
    return _request_of(parent) if request["type"] == "review.request" else None


def _objective(packet: Json) -> str | None:
    payload = _fields(packet, "payload")
    for text in (packet.get("intent"), packet.get("payload"), *map(payload.get, _OBJECTIVE_KEYS)):
        if isinstance(text, str) and text.strip():
            return text
    texts = [f"{name}: {brief(value, 120)}" for name, value in payload.items() if isinstance(value, str)]
    task = packet.get("taskId")
    return f"{task} ({', '.join(texts[:3])})" if task and texts else task or ", ".join(texts[:3]) or None


def _reply(packet: Json, request: Record | None, shelf: Shelf) -> list[tuple[str, Any, Any, Json]]:
    kind, request_id, sender = packet["type"], packet["parentPacketId"], packet["sender"]
    payload, error = _fields(packet, "payload"), _fields(packet, "error")
    code, problem = _text(error.get("code")), _text(error.get("message"))
    status = str(packet.get("status")).lower()
    if kind in ("task.accept", "task.ack"):
        said = [("packet.acknowledged", request_id, sender, dict[str, Any]())]
        if request and request.body["type"] == "stream.open":
            said.append(("packet.terminal", request_id, sender, {"finalStatus": "completed"}))
        return said
    if kind in ("task.reject", "task.nack") or (kind, status) == ("task.result", "rejected"):
        return [("packet.rejected", request_id, sender, {"reason": _text(payload.get("reason")) or problem or code})]
    if kind == "error.report" and code in _UNDELIVERABLE:
        return [("gate.deny", request_id, FORMAT, {"gateId": FORMAT, "gateReason": problem or code})]

    confidence = packet.get("confidence")
    result = {
        "finalStatus": "failed"
        if kind == "error.report"
        else status
        if kind == "task.result" and status in FINAL
        else "completed",
        "terminalReason": "TIMEOUT" if code == "HANDLER_TIMEOUT" else None,
        "resultSummary": _text(payload.get("summary") or payload.get("notes")),
        "output": packet.get("payload") if packet.get("payload") != {} else None,
        "confidence": confidence if type(confidence) in (int, float) and 0 <= confidence <= 1 else None,  # type: ignore[operator]
        "errorCode": code,
        "errorMessage": problem,
    }
    # The runtime reports for the handler that it ran, so its report counts as the target's.
    said = [("packet.terminal", request_id, None if sender == FORMAT else sender, result)]
    judgement = payload.get("verdict", payload.get("approved"))
    if kind == "review.result" and (verdict := _VERDICTS.get(str(judgement).upper())):
        reviewed = request and request.link and _under_review(request.body, shelf.get(request.link))
        details = {
            "verifierId": sender,
            "verdict": verdict,
            "notes": _text(payload.get("notes") or payload.get("reason")),
        }
        said.append(("verification.verdict", reviewed or request_id, sender, details))
    return said


def _fields(packet: Json, name: str) -> Json:
    value = packet.get(name)
    return value if isinstance(value, dict) else {}


def _text(value: Any) -> str | None:
    return None if value is None else brief(value, 2000)
