"""What only a whole run can show: faults between packets, taint, and where it first broke."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from handoffs.protocol.findings import beyond_parent, finding, listed, ranked, tools_outside
from handoffs.protocol.json_values import Json
from handoffs.protocol.links import Links, inverse, reachable
from handoffs.protocol.packets import Finding, Packet, Side


@dataclass(frozen=True)
class FirstBreak:
    packet: Packet
    side: Side
    agent: str | None
    finding: Finding
    tainted: list[str]
    """The packets whose taint traces back to it, in order of creation."""

    def view(self) -> Json:
        fault = {"code": self.finding.code, "message": self.finding.message}
        return {"packetId": self.packet.id, "side": self.side, "agent": self.agent, "tainted": self.tainted, **fault}


class Lineage:
    """Takes time in proportion to the packets and their links, and never recurses."""

    def __init__(self, packets: Iterable[Packet]) -> None:
        self.packets = {packet.id: packet for packet in sorted(packets, key=lambda packet: packet.order)}
        """In order of creation."""
        self.links = Links(self.packets)
        self.findings = {key: packet.state.findings for key, packet in self.packets.items()}
        """All of each packet's findings, the most telling first."""
        for packet_id, found in self._between_packets():
            self._add(packet_id, found)
        self.broken = {key for key, found in self.findings.items() if found and found[0].severity == "error"}
        self.handled = self._find_handled() if self.broken else set()
        self.tainted_by = self._find_taint() if self.broken else {}
        """For each tainted packet, the broken or tainted ones that it stands on directly."""
        self.first_break = self._find_first_break()

    def discarded(self, packet_id: str) -> set[str]:
        ending = self.packets[packet_id].state.ending
        return set(ending.discarded) if ending else set()

    def disputes(self, packet_id: str) -> dict[str, dict[str, str]]:
        """The claims on which the children that a packet kept disagree: key, then a child for each value."""
        values: dict[str, dict[str, tuple[str, str]]] = {}
        discarded = self.discarded(packet_id)
        for child in self.links.children.get(packet_id, ()):
            if child not in discarded and (ending := self.packets[child].state.ending):
                for key, (identity, shown) in ending.claims.items():
                    values.setdefault(key, {}).setdefault(identity, (child, shown))
        return {key: dict(said.values()) for key, said in values.items() if len(said) > 1}

    def _add(self, packet_id: str, found: Finding) -> None:
        if all(each.message != found.message for each in self.findings[packet_id]):
            self.findings[packet_id] = ranked([*self.findings[packet_id], found])

    def _between_packets(self) -> Iterator[tuple[str, Finding]]:
        rounds: Counter[tuple[str, str | None, str]] = Counter()
        for key, packet in self.packets.items():
            terms = packet.terms
            if terms and terms.objective and not terms.inferred and key not in self.links.retry_of:
                route = (terms.source, packet.target, terms.objective_key or terms.objective)
                rounds[route] += 1
                if rounds[route] >= 3:
                    message = f"{terms.source} has now handed {packet.target} this same objective {rounds[route]} times"
                    yield key, finding("handoff_loop", message)
            if key in self.links.parent:
                yield from ((key, found) for found in _against_parent(packet, self.packets[self.links.parent[key]]))
            if key in self.links.children and packet.state.status == "completed" and packet.state.ending:
                for claim, said in self.disputes(key).items():
                    if claim not in packet.state.ending.resolved:
                        sides = listed(
                            (f"{self.packets[child].target} says {value}" for child, value in said.items()), 4
                        )
                        yield key, finding("contradiction", f"It completed without settling {claim}: {sides}")

    def _find_handled(self) -> set[str]:
        links = self.links
        consumed = {used for key, uses in links.consumes.items() for used in uses if not links.is_retry(key, used)}
        repaired: set[str] = set()
        for retry in links.retry_of:
            if retry not in self.broken and self.packets[retry].state.status == "completed":
                while (original := links.retry_of.get(retry)) and original not in repaired:
                    repaired.add(retry := original)
        left_out = {
            child
            for parent, children in links.children.items()
            for child in self.discarded(parent).intersection(children)
        }
        handled = (self.broken - consumed) & (repaired | left_out)
        return handled | reachable(handled, links.children)

    def _find_taint(self) -> dict[str, list[str]]:
        links, broken = self.links, self.broken
        tainted_by: dict[str, list[str]] = {}
        for key in links.upstream_first:
            used = links.consumes.get(key, ())
            causes = [each for each in used if (each in broken or each in tainted_by) and not links.is_retry(key, each)]
            verb = "It builds on" if causes else "It completed over its child"
            if key in links.children and self.packets[key].state.status == "completed":
                discarded = self.discarded(key)
                causes += [
                    child
                    for child in links.children[key]
                    if child not in discarded
                    and (child in tainted_by or (child in broken and child not in self.handled))
                ]
            if causes:
                tainted_by[key], cause = causes, self.packets[causes[0]]
                why = "is broken" if cause.id in broken else "itself stands on broken work"
                self._add(key, finding("tainted", f"{verb} {cause.id} ({cause.source} to {cause.target}), which {why}"))
        return tainted_by

    def _find_first_break(self) -> FirstBreak | None:
        live = self.broken - self.handled
        candidates = [key for key in self.packets if key in live]
        if not candidates:
            return None
        roots = (
            key
            for key in candidates
            if key not in self.tainted_by and live.isdisjoint(self.links.children.get(key, ()))
        )
        packet = self.packets[next(roots, candidates[0])]
        errors = [each for each in self.findings[packet.id] if each.severity == "error" and each.code != "tainted"]
        fault = min(errors, key=lambda each: (each.code != "unacknowledged", each.side != "handoff"))
        if fault.side == "task":
            agent = packet.state.owner or packet.target
        else:
            agent = packet.target if fault.code == "unacknowledged" else packet.source

        reached = reachable([packet.id], inverse(self.tainted_by))
        return FirstBreak(packet, fault.side, agent, fault, [key for key in self.packets if key in reached])


def _against_parent(child: Packet, parent: Packet) -> Iterator[Finding]:
    ours, theirs = child.terms, parent.terms
    if ours is None or theirs is None:
        return
    if theirs.constrained and not ours.constrained and not ours.inferred:
        yield finding(
            "context_diluted", f"Its parent {parent.id} has constraints, and it passes on none", "constraints"
        )
    for message in beyond_parent(ours, theirs):
        yield finding("authority_escalation", message, "tools")
    if ours.tools is None and theirs.delegable_tools is not None:
        for message in tools_outside(child.tools_used, theirs.delegable_tools, "the tools that its parent delegates"):
            yield finding("scope_violation", message)
