"""The packets that one is tied to. Its view lists the first few of each kind, and the run's table all of them."""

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
        "Poisoned": lineage.tainted_from(packet.id) if packet.id in lineage.broken else [],
    }
