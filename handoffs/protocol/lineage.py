"""What only a whole run can show: the findings of `run_findings`, taint, and where it first broke."""

import math
from collections.abc import Iterable
from dataclasses import dataclass

from handoffs.protocol.findings import finding, ranked
from handoffs.protocol.json_values import Json
from handoffs.protocol.links import Links, inverse, reachable
from handoffs.protocol.packets import Finding, Packet, Side
from handoffs.protocol.run_findings import find_in_run
from handoffs.protocol.timestamps import MILLISECOND
from handoffs.protocol.unusual_payloads import find_origins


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
        for packet_id, found in find_in_run(self.links):
            self._add(packet_id, found)
        self.broken = {key for key, found in self.findings.items() if found and found[0].severity == "error"}
        self.handled = self._find_handled() if self.broken else set()
        self.misled = self._blame_unusual_payloads()
        """The packets whose work failed on a field that an earlier packet was the first to get wrong."""
        self.tainted_by = self._find_taint() if self.broken else {}
        """For each tainted packet, the broken or tainted ones that it stands on directly."""
        self.first_break = self._find_first_break()

    def tainted_from(self, packet_id: str) -> list[str]:
        """The packets whose taint traces back to this one, in order of creation."""
        reached = reachable([packet_id], inverse(self.tainted_by))
        return [key for key in self.packets if key in reached]

    def fault(self, packet_id: str) -> Finding:
        """The error of a broken packet that decides who is blamed for it."""
        errors = [each for each in self.findings[packet_id] if each.severity == "error" and each.code != "tainted"]
        return min(errors, key=lambda each: (each.code != "unacknowledged", each.side != "handoff"))

    def _add(self, packet_id: str, found: Finding) -> None:
        if all(each.message != found.message for each in self.findings[packet_id]):
            self.findings[packet_id] = ranked([*self.findings[packet_id], found])

    def _blame_unusual_payloads(self) -> set[str]:
        misled: set[str] = set()
        blamed: set[str] = set()
        for origin in find_origins(self.links):
            failures = set(origin.failures) - self.handled
            self._add(origin.packet_id, origin.finding(broke=bool(failures)))
            if failures:
                blamed.add(origin.packet_id)
                misled |= failures
        if not blamed <= self.broken:
            self.broken |= blamed
            self.handled = self._find_handled()
        return misled - blamed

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
            for child in links.discarded(parent).intersection(children)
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
                discarded = links.discarded(key)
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
        causes = live - self.misled
        roots = [
            key
            for key in candidates
            if key in causes and key not in self.tainted_by and causes.isdisjoint(self.links.children.get(key, ()))
        ]
        faults = ((self.packets[key], self.fault(key)) for key in roots or candidates)
        packet, fault = min(faults, key=lambda each: _broke_at(*each))
        if fault.side == "task":
            agent = packet.state.owner or packet.target
        else:
            agent = packet.target if fault.code == "unacknowledged" else packet.source

        return FirstBreak(packet, fault.side, agent, fault, self.tainted_from(packet.id))


def _broke_at(packet: Packet, fault: Finding) -> float:
    """A bad handoff counts from when it was sent, and bad work from when it ended."""
    state, terms = packet.state, packet.terms
    if fault.side == "handoff":
        return packet.created_at
    if state.ended_at is not None:
        return state.ended_at
    if fault.code == "stalled" and terms and terms.timeout_ms and "work" in packet.overdue:
        return terms.at + terms.timeout_ms * MILLISECOND
    if fault.code == "stalled" and "work" not in packet.overdue:
        # It was still running when the run finished.
        return math.inf
    return max([packet.created_at, *(step.at for step in packet.steps)])
