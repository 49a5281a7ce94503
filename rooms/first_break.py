"""Where a run first broke, in a sentence."""

from dataclasses import dataclass

from msgspec import structs

from handoffs.actions.contracts import all_contracts
from handoffs.protocol.packets import Finding, Packet
from handoffs.queries.snapshots import Snapshot
from rooms.scene_builder import UNKNOWN

_SOUND = "a sound handoff"
_OUTCOMES = {
    "stalled": "stalled",
    "failed": "could not do it",
    "blocked": "could not do it",
    "scope_violation": "went beyond its authority",
    "illegal_transition": "broke the protocol",
}


@dataclass(frozen=True, slots=True)
class Break:
    packet_id: str
    agent: str
    deed: str
    """What follows the agent's name."""
    finding: Finding
    """Its message does not name the agent again."""
    tainted: int
    sound_handoff: bool
    """A contract checked what was handed over, and found nothing wrong."""


def describe_break(snapshot: Snapshot) -> Break | None:
    first = snapshot.lineage.first_break
    if first is None:
        return None
    packet, code = first.packet, first.finding.code
    given = _what_was_given(snapshot, packet)
    if code == "unacknowledged":
        deed = f"left a handoff from {packet.source or UNKNOWN} unanswered"
    elif code == "handoff_loop":
        deed = "was caught in a loop"
    elif first.side == "handoff":
        deed = f"made a {'handoff that was rejected' if code == 'rejected' else f'bad handoff to {packet.target}'}"
    else:
        deed = f"was given {given} and {_OUTCOMES.get(code, 'returned bad work')}"
    said = first.finding.message.removeprefix(f"{first.agent} failed: ")
    if said.startswith(f"{first.agent} ") and code != "handoff_loop":
        said = "it" + said.removeprefix(first.agent or "")
    if code == "stalled":
        said = said.removeprefix("it took it and did not finish: ").replace("it took it and ", "it ", 1)
    finding = structs.replace(first.finding, message=said)
    return Break(packet.id, first.agent or UNKNOWN, deed, finding, len(first.tainted), given == _SOUND)


def _what_was_given(snapshot: Snapshot, packet: Packet) -> str:
    terms = packet.terms
    if packet.id in snapshot.lineage.tainted_by:
        return "a handoff that stood on broken work"
    if terms and terms.ruling.violations:
        return "a handoff that failed its checks"
    if terms and terms.ruling.contracts and terms.payload_recorded:
        bodies = [each.body for each in all_contracts(snapshot.project_id) if each.ref in terms.ruling.contracts]
        if any(body.get("payloadSchema") or body.get("require") for body in bodies):
            return _SOUND
    return "a handoff with unchecked input"
