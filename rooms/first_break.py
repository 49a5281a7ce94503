"""Where a run first broke, in a sentence."""

from dataclasses import dataclass

from msgspec import structs

from handoffs.protocol.lineage import Lineage
from handoffs.protocol.packets import Finding
from rooms.scene_builder import UNKNOWN

_OUTCOMES = {
    "stalled": "did not finish it",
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


def describe_break(lineage: Lineage) -> Break | None:
    first = lineage.first_break
    if first is None:
        return None
    packet, code = first.packet, first.finding.code
    if code == "unacknowledged":
        deed = f"left a handoff from {packet.source or UNKNOWN} unanswered"
    elif first.side == "handoff":
        deed = f"made a {'handoff that was rejected' if code == 'rejected' else f'bad handoff to {packet.target}'}"
    else:
        given = "a handoff that stood on broken work" if packet.id in lineage.tainted_by else "a sound handoff"
        deed = f"was given {given} and {_OUTCOMES.get(code, 'returned bad work')}"
    said = first.finding.message.removeprefix(f"{first.agent} failed: ")
    if said.startswith(f"{first.agent} "):
        said = "it" + said.removeprefix(first.agent or "")
    finding = structs.replace(first.finding, message=said)
    return Break(packet.id, first.agent or UNKNOWN, deed, finding, len(first.tainted))
