"""The packets that one is tied to. Its view lists the first few of each kind, and the run's table all of them."""

from handoffs.queries.calls import calls_of
from handoffs.queries.snapshots import Snapshot


def relatives(found: Snapshot, packet_id: str) -> dict[str, list[str]]:
    lineage, packet = found.lineage, found.packets[packet_id]
    links, terms = lineage.links, packet.terms
    return {
        "Retry of": [terms.retry_of] if terms and terms.retry_of else [],
        "Retried as": links.retries.get(packet.id, []),
        "Duplicate of": [packet.duplicate_of] if packet.duplicate_of else [],
        "Parent": [packet.parent_id] if packet.parent_id else [],
        "Built on": terms.consumes if terms else [],
        "Other branches": [key for key, each in found.packets.items() if each.terms and each.terms.joins == packet.id],
        "Examines": terms.reviews if terms else [],
        "Children": sorted(links.children.get(packet.id, []), key=lambda child: child not in lineage.broken),
        "Used by": [key for key, used in links.consumes.items() if packet.id in used],
        "Tainted by it": lineage.tainted_from(packet.id) if packet.id in lineage.broken else [],
    }


def senders_work(found: Snapshot, packet_id: str) -> str | None:
    """The packet that its sender was working on, if there is just one and it has calls to look at."""
    if (terms := (packet := found.packets[packet_id]).terms) is None:
        return None
    for keys in (terms.consumes, [packet.parent_id or ""]):
        given = [each for key in keys if (each := found.packets.get(key)) and each.state.target == terms.source]
        if given:
            return given[0].id if len(given) == 1 and calls_of(found, given[0]) else None
    return None
