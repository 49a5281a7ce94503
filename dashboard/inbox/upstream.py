"""What led to a request: the handoffs that it stands on, and what was wrong with them."""

from dataclasses import dataclass

from handoffs.protocol.escalations import Escalation
from handoffs.protocol.lineage import Lineage
from handoffs.protocol.links import reachable
from handoffs.protocol.packets import Finding, Packet

_MOST_LINKS = 12


@dataclass(frozen=True)
class Link:
    packet: Packet
    findings: list[Finding]
    tone: str
    word: str
    is_own: bool
    is_first_break: bool


@dataclass(frozen=True)
class Upstream:
    links: list[Link]
    """In order of creation."""
    left_out: int
    start: str | None
    """The packet that the chain leads to."""
    broken: int
    """How many of the handoffs that it stands on have an error that nothing made good."""
    worst: Link | None
    """The one to warn of: the first break if it is among them, else the earliest that is broken."""
    own: list[Finding]
    """The findings of the request's own packet, which at the gate are why it is held."""
    break_elsewhere: Link | None


def upstream_of(escalation: Escalation, lineage: Lineage) -> Upstream:
    own = escalation.packet_id if escalation.packet_id in lineage.packets else None
    start = own or _last_received(escalation, lineage)
    sources = sources_of(start, lineage) if start else set()
    faults = lineage.broken - lineage.handled
    first_break = lineage.first_break.packet.id if lineage.first_break else None

    def link(key: str) -> Link:
        return Link(
            lineage.packets[key], lineage.findings[key][:5], *_state(key, lineage), key == own, key == first_break
        )

    ordered = [key for key in lineage.packets if key in sources]
    broken = [key for key in ordered if key in faults and key != own]
    worst = first_break if first_break in broken else next(iter(broken), None)
    # Of a long chain, the problems are kept, and then the latest handoffs.
    by_weight = sorted(ordered, key=lambda key: (key in (start, worst), key in faults, key in lineage.tainted_by))
    kept = set(by_weight[-_MOST_LINKS:])
    return Upstream(
        links=[link(key) for key in ordered if key in kept],
        left_out=len(ordered) - len(kept),
        start=start,
        broken=len(broken),
        worst=link(worst) if worst else None,
        own=[each for each in lineage.findings[own] if each.severity == "error" and each.code != "tainted"][:5]
        if own
        else [],
        break_elsewhere=link(first_break) if first_break and first_break not in sources else None,
    )


def _last_received(escalation: Escalation, lineage: Lineage) -> str | None:
    """For a request that names no packet: what its agent had last been handed."""
    for packet in reversed(lineage.packets.values()):
        if packet.target == escalation.asker and packet.created_at <= escalation.raised_at:
            return packet.id
    return None


def sources_of(start: str, lineage: Lineage) -> set[str]:
    """The packet, its ancestors, all that these consume or retry, and the children whose work went into any of it."""
    links = lineage.links
    asked_by = {
        key: [*links.consumes.get(key, ()), *filter(None, (links.parent.get(key), links.retry_of.get(key)))]
        for key in lineage.packets
    }
    direct = {start} | reachable([start], asked_by)
    # An ancestor's other children are not upstream: nothing of theirs has reached this packet.
    drawn_on = {start} | {used for key in direct for used in links.consumes.get(key, ())}
    made_of = {key: [*links.consumes.get(key, ()), *links.children.get(key, ())] for key in lineage.packets}
    return direct | reachable(drawn_on, made_of)


def _state(key: str, lineage: Lineage) -> tuple[str, str]:
    state = lineage.packets[key].state
    if state.delivery == "held":
        return "approval", "held"
    if key in lineage.broken:
        word = lineage.findings[key][0].code.replace("_", " ")
        if key in lineage.handled:
            return "done", f"{word}, and made good"
        return "unacknowledged" if state.delivery == "unacknowledged" else "failed", word
    if key in lineage.tainted_by:
        return "tainted", "tainted"
    if state.status in ("completed", "cancelled"):
        return "done", state.status
    return ("waiting", "sent") if state.delivery == "awaiting" else ("working", "working")
