"""Steps: the events that can move a packet, cut down to what its state depends on."""

from handoffs.protocol.events import Event
from handoffs.protocol.json_values import Json, brief, clean, exactly, fingerprint
from handoffs.protocol.packets import FINAL, Ending, Packet, Step
from handoffs.protocol.terms import amounts

_NEXT = {
    "pending": {"assigned", "running"},
    "assigned": {"running"},
    "running": {"waiting_on_children", "waiting_on_tool", "completed", "failed", "blocked"},
    "waiting_on_children": {"running", "completed", "failed", "blocked"},
    "waiting_on_tool": {"running", "failed"},
}
_PLAIN_RESULT = frozenset({"finalStatus", "resultSummary", "output", "notRecorded"})
_MOST_EVIDENCE = 200
_MOST_ASSIGNMENTS = 20
_STAGE = {"deny": 0, "assign": 1, "ack": 2, "status": 3, "tool": 4, "reject": 5, "end": 6}


def order(step: Step) -> tuple[int, int, int]:
    return step.at, _STAGE[step.kind], step.seq


def read_step(event: Event) -> Step | None:
    details, where = event.details, (event.at, event.seq, event.actor)
    match event.type:
        case "packet.acknowledged":
            return Step("ack", *where, details.get("claimId"))
        case "tool.invoked":
            return Step("tool", *where, text=brief(details.get("toolName", ""), 100))
        case "packet.terminal":
            return Step("end", *where, details["finalStatus"], has_result=True, ending=_ending(details))
        case "packet.status_changed":
            before, after = details.get("fromStatus"), details["toStatus"]
            legal = before in (None, after) or (before in _NEXT and (after == "cancelled" or after in _NEXT[before]))
            step = Step("status", *where, after, illegal_from=None if legal else before)
            if after in FINAL:
                step.kind, step.ending = "end", Ending()
            return step
        case "packet.assigned":
            return Step("assign", *where, details.get("target"))
        case "packet.rejected":
            return Step("reject", *where, text=_with_needs(details.get("reason", ""), details))
        case "gate.deny" if event.origin == "sender":
            return Step("deny", *where, text=brief(details.get("gateReason", "")))
    return None


def remember(packet: Packet, step: Step) -> None:
    """Add a step, and forget any that can no longer matter.

    Among steps that say the same thing, only the earliest, the latest and the first to arrive can change the outcome.
    The steps that are kept are therefore the same in any order of arrival.
    """
    alike = [each for each in packet.steps if each.kind == step.kind]
    packet.steps.append(step)
    if len(alike) >= 2:
        meaning = _meaning(step)
        alike = [each for each in alike if _meaning(each) == meaning]
    if len(alike) >= 2:
        alike.append(step)
        kept = {min(alike, key=order).seq, max(alike, key=order).seq, min(each.seq for each in alike)}
        if step.kind == "assign":
            # One in the middle matters if the packet went to somebody else before it.
            kept.update(each.seq for each in sorted(alike, key=order)[-_MOST_ASSIGNMENTS:])
        spare = {each.seq for each in alike} - kept
        packet.steps = [each for each in packet.steps if each.seq not in spare]


def _meaning(step: Step) -> tuple[object, ...]:
    timed_out = step.ending is not None and step.ending.reason == "TIMEOUT"
    flaws = (step.illegal_from, step.in_hold, step.lost, step.wrong_checksum, step.stale)
    return step.actor, step.value, step.has_result, timed_out, flaws


def _ending(result: Json) -> Ending:
    ending = Ending(summary=brief(result.get("resultSummary", "")))
    if result.keys() <= _PLAIN_RESULT:
        return ending
    error = ": ".join(result[field] for field in ("errorCode", "errorMessage") if result.get(field))
    ending.reason = brief(result["terminalReason"], 100) if "terminalReason" in result else None
    ending.error, ending.usage = _with_needs(error, result), amounts(result.get("usage", {}), "tokens", "cost")
    for key, value in result.get("claims", {}).items():
        ending.claims[clean(key)] = fingerprint(_whole_numbers(value)), exactly(value, 60)
    ending.evidence, ending.discarded = _evidence(result.get("evidence")), result.get("discarded", [])
    ending.resolved = [clean(key) for key in result.get("resolved", ())]
    return ending


def _evidence(given: object) -> list[str]:
    """A piece that names its source is the same piece however it is quoted."""
    pieces = given[:_MOST_EVIDENCE] if isinstance(given, list) else [given] if given else []
    sources = (
        next((piece[key] for key in ("uri", "url", "ref", "id") if key in piece), piece)
        if isinstance(piece, dict)
        else piece
        for piece in pieces
    )
    return [fingerprint(source)[:10] for source in sources]


def _with_needs(text: str, details: Json) -> str:
    if needs := details.get("needs"):
        listed = ", ".join(brief(need, 80) for need in needs[:10]) if isinstance(needs, list) else brief(needs)
        return f"{brief(text)} (needs: {listed})".strip()
    return brief(text)


def _whole_numbers(value: object) -> object:
    """One worker's 2019 does not contradict another's 2019.0."""
    if isinstance(value, dict):
        return {key: _whole_numbers(each) for key, each in value.items()}
    if isinstance(value, list):
        return [_whole_numbers(each) for each in value]
    return int(value) if isinstance(value, float) and value.is_integer() else value
