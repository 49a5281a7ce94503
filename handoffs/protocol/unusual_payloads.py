"""Which packet of a run is to blame for an unusual field. A graph passes its state on, so many may carry the same."""

from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass

from handoffs.protocol.links import Links, inverse, reachable
from handoffs.protocol.packets import Finding, Packet, Violation
from handoffs.protocol.payload_shapes import is_within
from handoffs.protocol.routes import route_of

_MOST_PATHS = 50
_FAILURES = ("failed", "blocked", "verification_failed")


@dataclass(frozen=True)
class Origin:
    """The first packet with an unusual field."""

    packet_id: str
    change: Violation
    failures: list[str]
    """The packets whose work failed or was judged bad, having been given that field as it is."""

    def finding(self, broke: bool) -> Finding:
        change = self.change
        return Finding(change.code, "error" if broke else "warning", "handoff", change.message, change.path)


def find_origins(links: Links) -> Iterator[Origin]:
    """Takes time in proportion to the packets and their links, for each of a bounded number of paths."""
    carriers: dict[str, dict[str, Violation]] = {}
    for key, packet in links.packets.items():
        for change in packet.changes:
            if change.path and (change.path in carriers or len(carriers) < _MOST_PATHS):
                carriers.setdefault(change.path, {})[key] = change
    if not carriers:
        return
    onward = _onward(links)
    for path, flagged in carriers.items():
        # A route that usually has `order.total` misses that, where an earlier one missed all of `order`.
        outer = [key for other, keys in carriers.items() if other != path and is_within(path, other) for key in keys]
        inner = {key for other, keys in carriers.items() if is_within(other, path) for key in keys}
        inherited = reachable([*flagged, *outer], onward)
        # Links of different kinds can form a circle, in which every packet is downstream of another.
        firsts = [key for key in flagged if key not in inherited] or ([] if outer else [next(iter(flagged))])
        stands_for, in_doubt = _senders(links, firsts, path)
        failures: dict[str, list[str]] = {key: [] for key in stands_for.values()}
        # Which of several parallel branches began first is chance, and must not choose the problem's route.
        by_route = sorted(stands_for.items(), key=lambda each: route_of(links.packets[each[1]]))
        for key, first in _nearest(dict(by_route), onward).items():
            if key in inner and first not in in_doubt and (failed := _failed_work(links, key)):
                failures[first].append(failed)
        yield from (Origin(key, flagged[key], failed) for key, failed in failures.items())


def _senders(links: Links, firsts: list[str], path: str) -> tuple[dict[str, str], set[str]]:
    """Parallel branches share one state. Gives the packet that answers for each, and those that may not be at fault."""
    writers = [key for key in firsts if not _passes_on(links.packets[key], path)]
    fan_ins: dict[str, list[str]] = {}
    for key in writers or firsts:
        fan_ins.setdefault(_worked_on(links, key).id, []).append(key)
    answering = {key: branches[0] for branches in fan_ins.values() for key in branches}
    in_doubt = {
        branches[0] for branches in fan_ins.values() if len(branches) > 1 or _received(links.packets[branches[0]], path)
    }
    return {key: answering.get(key) or answering[writers[0]] for key in firsts}, in_doubt


def _passes_on(packet: Packet, path: str) -> bool:
    return bool(packet.terms and packet.terms.ruling.usual and path in packet.terms.ruling.usual.passed_on)


def _received(packet: Packet, path: str) -> bool:
    return bool(packet.terms and packet.terms.ruling.usual and path in packet.terms.ruling.usual.received)


def _onward(links: Links) -> dict[str, list[str]]:
    """From each packet to those that may have been given what it was: its consumers and its children."""
    given_by = {
        key: [each for each in used if not links.descends(each, key) and not links.is_retry(key, each)]
        for key, used in links.consumes.items()
    }
    for child, parent in links.parent.items():
        given_by.setdefault(child, []).append(parent)
    return inverse(given_by)


def _nearest(firsts: dict[str, str], onward: dict[str, list[str]]) -> dict[str, str]:
    nearest, unvisited = dict(firsts), deque(firsts)
    while unvisited:
        key = unvisited.popleft()
        for each in onward.get(key, ()):
            if each not in nearest:
                nearest[each] = nearest[key]
                unvisited.append(each)
    return nearest


def _worked_on(links: Links, packet_id: str) -> Packet:
    """The work of a fan-in is on one of its branches."""
    packet = links.packets[packet_id]
    return links.packets.get(packet.terms.joins or "", packet) if packet.terms else packet


def _failed_work(links: Links, packet_id: str) -> str | None:
    worked = _worked_on(links, packet_id)
    return worked.id if any(each.code in _FAILURES for each in worked.state.findings) else None
