"""What one of Mailman's packets means."""

from handoffs.formats.lenient_json import event, fields, moment, text
from handoffs.formats.records import Record, RecordStore
from handoffs.protocol.json_values import Json, brief
from handoffs.protocol.packets import FINAL

FORMAT = "mailman"
"""Also the name under which the runtime itself speaks. It is not an agent."""

ACCEPTS = ("task.accept", "task.ack")
DECLINES = ("task.reject", "task.nack")
_REPLIES = (*ACCEPTS, *DECLINES, "task.result", "review.result", "error.report")
_REQUESTS = ("task.assign", "review.request", "stream.open")
_UNDELIVERABLE = ("UNKNOWN_TARGET", "TARGET_REJECTS_TYPE", "INVALID_PACKET")
_FAILURES = ("error", "failure", "timeout")
LONGEST_CHAIN = 3
"""Of replies to replies. It also ends a chain that runs in a circle."""
_OBJECTIVE_KEYS = (
    *("objective", "goal", "task", "prompt", "instruction", "instructions"),
    *("description", "question", "text", "message", "summary"),
)
_VERDICTS = {
    **{name: name for name in ("PASS", "WARN", "INCONCLUSIVE", "FAIL", "VIOLATION")},
    **dict.fromkeys(("PASSED", "APPROVE", "APPROVED", "TRUE"), "PASS"),
    **dict.fromkeys(("FAILED", "REJECT", "REJECTED", "FALSE"), "FAIL"),
}


def key_of(packet_id: str) -> str:
    return f"{FORMAT}:{packet_id}"


def time_of(record: Record) -> int | None:
    return moment(record.body.get("timestamp"))


def is_request(packet: Json) -> bool:
    return "event" not in packet and packet["type"] in _REQUESTS


def is_reply(packet: Json) -> bool:
    return "event" not in packet and packet["type"] in _REPLIES


def first_reply(record: Record | None, record_store: RecordStore) -> Record | None:
    """For a reply to a reply, such as a result that answers its own acceptance, the one that names the request."""
    for _ in range(LONGEST_CHAIN - 1):
        parent = record_store.get(record.link) if record and record.link and is_reply(record.body) else None
        if parent is None or not is_reply(parent.body):
            break
        record = parent
    return record


def sent(packet: Json, parent: Record | None) -> Json:
    """A request is a handoff. Any other packet that is no reply is only logged."""
    if not is_request(packet):
        return event(f"{FORMAT}.{packet['type']}"[:200], None, packet["sender"], payload=packet.get("payload"))
    constraints, scope = packet.get("constraints"), packet.get("scope")
    if isinstance(constraints, dict):
        constraints = [f"{name}: {brief(value)}" for name, value in constraints.items()]
    reviewed = _under_review(packet, parent)
    return event(
        "packet.created",
        packet["packetId"],
        packet["sender"],
        source=packet["sender"],
        target=packet["target"],
        objective=_objective(packet),
        payload=packet.get("payload"),
        scope=scope if isinstance(scope, dict) else None,
        constraints=[brief(each) for each in constraints] if isinstance(constraints, list) else None,
        meta={"ackRequired": True} if fields(packet.get("meta")).get("ackRequired") is True else None,
        reviews=reviewed and [reviewed],
        parentPacketId=None if reviewed else _request_of(parent) or packet.get("parentPacketId"),
    )


def reply(packet: Json, request: Record | None, record_store: RecordStore, traced: bool) -> list[Json]:
    kind, request_id, sender = packet["type"], packet["parentPacketId"], packet["sender"]
    payload, error = fields(packet.get("payload")), fields(packet.get("error"))
    code, problem = text(error.get("code")), text(error.get("message"))
    status = str(packet.get("status")).lower()
    # The runtime reports for the handler that it ran, so its report counts as the target's.
    actor = None if sender == FORMAT else sender
    if kind in ACCEPTS:
        said = [event("packet.acknowledged", request_id, actor)]
        if request and request.body["type"] == "stream.open" and not traced:
            said.append(event("packet.terminal", request_id, actor, finalStatus="completed"))
        return said
    if kind in DECLINES or (kind, status) == ("task.result", "rejected"):
        return [event("packet.rejected", request_id, actor, reason=text(payload.get("reason")) or problem or code)]
    if kind == "error.report" and code in _UNDELIVERABLE:
        return [denial(request_id, problem or code)]

    if kind == "error.report" or code == "HANDLER_TIMEOUT":
        status = "failed"
    elif kind == "review.result":
        status = "completed"
    elif status not in FINAL:
        status = "failed" if status in _FAILURES or packet.get("error") else "completed"
    said = [ending(request_id, actor, status, code, problem)]
    confidence = packet.get("confidence")
    said[0]["details"] |= {
        "resultSummary": text(payload.get("summary") or payload.get("notes")),
        "output": packet.get("payload") if packet.get("payload") != {} else None,
        "confidence": float(confidence) if isinstance(confidence, float | int) and 0 <= confidence <= 1 else None,
    }
    verdicts = (_VERDICTS.get(str(payload.get(key)).upper()) for key in ("verdict", "approved"))
    if kind == "review.result" and (verdict := next(filter(None, verdicts), None)):
        reviewed = (
            request
            and request.link
            and _under_review(request.body, first_reply(record_store.get(request.link), record_store))
        )
        notes = text(payload.get("notes") or payload.get("reason"))
        judged = reviewed or request_id
        said.append(event("verification.verdict", judged, actor, verifierId=sender, verdict=verdict, notes=notes))
    return said


def denial(packet_id: str, reason: str | None) -> Json:
    return event("gate.deny", packet_id, FORMAT, gateId=FORMAT, gateReason=reason)


def ending(packet_id: str, actor: str | None, status: str, code: str | None, problem: str | None) -> Json:
    result = {"finalStatus": status, "errorCode": code, "errorMessage": problem}
    reason = "TIMEOUT" if code == "HANDLER_TIMEOUT" else None
    return event("packet.terminal", packet_id, actor, terminalReason=reason, **result)


def _request_of(reply: Record | None) -> str | None:
    return reply.body["parentPacketId"] if reply and is_reply(reply.body) else None


def _under_review(request: Json, parent: Record | None) -> str | None:
    return _request_of(parent) if request["type"] == "review.request" else None


def _objective(packet: Json) -> str | None:
    payload = fields(packet.get("payload"))
    for said in (packet.get("intent"), packet.get("payload"), *map(payload.get, _OBJECTIVE_KEYS)):
        if isinstance(said, str) and said.strip():
            return brief(said, 10_000)
    texts = [f"{name}: {brief(value, 120)}" for name, value in payload.items() if isinstance(value, str)]
    task, listed = packet.get("taskId"), ", ".join(texts[:3])
    return f"{task} ({listed})" if task and listed else task or listed or None
