"""Orca's packets. Each is a snapshot of one piece of work, and the furthest along of those with one id counts."""

from handoffs.formats.lenient_json import event, fields, moment, name, names, objects, text, told
from handoffs.formats.records import Inferred, Record, RecordStore
from handoffs.protocol import timestamps
from handoffs.protocol.json_values import Json, brief, fingerprint
from handoffs.protocol.refusals import Refused

FORMAT = "orca"

_ENDINGS = {"COMPLETE": "completed", "FAILED": "failed", "INCONCLUSIVE": "blocked"}
_LIFECYCLE = ("PENDING", "RUNNING", *_ENDINGS)
_VERDICTS = ("PASS", "WARN", "INCONCLUSIVE", "FAIL", "VIOLATION")


def recognises(item: Json) -> bool:
    return "lifecycle" in item and "event" not in item and "packetId" not in item


def read(item: Json) -> Record:
    ids = names(item, "An Orca packet", ("id",), ("parentPacketId", "runId"))
    if _upper(item["lifecycle"]) not in _LIFECYCLE:
        raise Refused("invalid_event", f"An Orca packet's lifecycle must be one of {', '.join(_LIFECYCLE)}")
    group = f"{FORMAT}-{fingerprint(ids['id'])}"
    return Record(FORMAT, f"{group}:{fingerprint(item)}", item | ids, group=group)


def packet_id(record: Record) -> str:
    return str(record.body["id"])


def infer(fresh: list[Record], record_store: RecordStore) -> Inferred:
    # A packet's events stay under the key of its first snapshot, so that later ones replace them in the same run.
    firsts = {f"{record.group}/first": record.key.encode() for record in reversed(fresh)}
    kept = record_store.notes(list(firsts))
    firsts |= {note: key for note, key in kept.items() if record_store.get(key.decode())}
    record_store.keep(dict(firsts))
    inferred: Inferred = {}
    for group in dict.fromkeys(record.group or "" for record in fresh):
        latest, basis = max(record_store.grouped(group), key=_progress), firsts[f"{group}/first"].decode()
        packet = latest.body
        # Its family stands in for a run, where neither the packet nor the request names one.
        family = packet.get("parentPacketId") or packet["id"]
        inferred[basis] = told(basis, latest.key, _events(packet), runId=packet.get("runId"), taskId=family)
    return inferred


def _progress(record: Record) -> tuple[int, int, int, bool, str]:
    packet = record.body
    stage = min(_LIFECYCLE.index(_upper(packet["lifecycle"])), 2)
    updated = moment(fields(packet.get("meta")).get("updatedAt")) or 0
    return updated, stage, len(objects(packet.get("trace"))), packet.get("verdict") is not None, record.key


def _events(packet: Json) -> list[Json]:
    key, lifecycle, meta = packet["id"], _upper(packet["lifecycle"]), fields(packet.get("meta"))
    trace = objects(packet.get("trace"))
    running = next((each for each in trace if _upper(each.get("state")) == "RUNNING"), {})
    endings = [each for each in trace if _upper(each.get("state")) in _ENDINGS and lifecycle in _ENDINGS]
    ending = endings[-1] if endings else {}
    if packet.get("parentPacketId"):
        source, target = "orchestrator", name(ending.get("actor")) or "worker"
    else:
        source, target = "user", "orchestrator"

    created = event("packet.created", key, source, source=source, target=target, **_terms(packet))
    events = [created | _when(meta.get("createdAt"), *(each.get("timestamp") for each in trace[:1]))]
    if running or lifecycle == "RUNNING":
        events.append(
            event("packet.acknowledged", key, target) | _when(running.get("timestamp"), meta.get("updatedAt"))
        )
    ended = _when(ending.get("timestamp"), meta.get("updatedAt"))
    repair = text(packet.get("repairPrompt"))
    if status := _ENDINGS.get(lifecycle):
        note = text(ending.get("note"))
        result = {"resultSummary": note, "errorMessage": None if status == "completed" else note or repair}
        events.append(event("packet.terminal", key, target, finalStatus=status, **result) | ended)
    if (verdict := _upper(packet.get("verdict"))) in _VERDICTS:
        events.append(
            event("verification.verdict", key, None, verifierId="Orca", verdict=verdict, notes=repair) | ended
        )
    return events


def _terms(packet: Json) -> Json:
    expected, constraints = packet.get("expectedOutput"), packet.get("constraints")
    return {
        "objective": text(packet.get("objective"), 10_000),
        "parentPacketId": packet.get("parentPacketId"),
        "inputs": packet.get("inputs"),
        "constraints": [brief(fields(each).get("rule", each), 2000) for each in constraints]
        if isinstance(constraints, list)
        else None,
        # Not outputSchema: Orca's packets carry no output, so every one of them would fail it.
        "expectedOutput": (fields(expected).get("schema") or None) if isinstance(expected, dict) else expected,
        "acceptanceCriteria": fields(expected).get("acceptanceCriteria"),
        "meta": {"ackRequired": True} if fields(packet.get("meta")).get("ackRequired") is True else None,
    }


def _when(*candidates: object) -> Json:
    at = moment(*candidates)
    return {} if at is None else {"timestamp": timestamps.iso(at)}


def _upper(value: object) -> str:
    return value.upper() if isinstance(value, str) else ""
