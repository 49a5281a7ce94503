"""What a run adds to the project's problems, and which problem each such finding belongs to."""

import re
from collections.abc import Hashable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property

from handoffs.protocol.json_values import brief, fingerprint
from handoffs.protocol.lineage import Lineage
from handoffs.protocol.packets import Finding, Packet
from handoffs.protocol.routes import route_of

WARNINGS = ("unusual_payload", "unusually_slow", "handoff_loop")

_TITLES = {
    "blocked": "Work was blocked",
    "failed": "Work failed",
    "handoff_loop": "Going round in a loop",
    "rejected": "Handoffs are rejected",
    "stalled": "Work is not finished",
    "unacknowledged": "Handoffs go unanswered",
    "unusually_slow": "Work is unusually slow",
}
_ANY = "…"
_MOST_WORDS, _LONGEST_LINE = 14, 400
_EXCEPTION = re.compile(r"((?:[A-Za-z_][\w.]*(?:Error|Exception)|[A-Z][A-Za-z_]{2,}\d{0,3}[A-Za-z_]*): )*")
_IN_TRACEBACK = re.compile(r"^[A-Za-z_][\w.]*(Error|Exception)\b.*", re.MULTILINE)
_VALUE = re.compile(
    r"""(?<!\w)(?:b?'[^']*(?:'|$)|"[^"]*(?:"|$)|`[^`]*(?:`|$)|“[^”]*(?:”|$)|‘[^’]*(?:’|$))"""  # quoted
    r"|\{.*|\[.*"  # JSON
    r"|[^\s(<]*(?:://|@|/\S+/|\\)[^\s,;)>]*|(?<!\S)/[^\s,;)>]+"  # addresses and paths
    r"|(?:[a-z0-9-]+\.)+(?:com|org|net|io|ai|dev|local|internal|example|test)\b(?::\d+)?"  # hosts
    r"|[-+$€£#]?(?:[a-z0-9_]+[-.:])*[a-z_]*\d[a-z0-9_]*(?:[-.:,/]+[a-z0-9_]+)*%?"  # numbers and ids
    r"|\b[a-f]{6,}\b",
    re.IGNORECASE,
)
_SEVERAL = re.compile(rf"{_ANY}(?:[\s,;]*{_ANY})+")
_INDEX = re.compile(r"\[\d+\]")
_ID_IN_PATH = re.compile(r"(?<=\.)[^.\[]*(?:\d{3}|@|(?=[a-f]*\d)[0-9a-f]{8})[^.\[]*")


@dataclass(frozen=True)
class Cause:
    route: str
    code: str
    path: str | None
    kind: str
    """The kind of error: its message without the values in it."""

    @cached_property
    def problem_id(self) -> str:
        return fingerprint([self.route, self.code, self.path, self.kind])[:16]

    @property
    def title(self) -> str:
        general = _TITLES.get(self.code) or self.code.replace("_", " ").capitalize()
        if self.kind == _ANY:
            return f"{general}, for other reasons"
        if self.kind:
            return self.kind if self.code == "failed" else f"{general}: {self.kind}"
        return f"{general} at {self.path}" if self.path else general

    def among_others(self) -> "Cause":
        """Where it is counted on a route whose errors are all different, as those that a model words may be."""
        return replace(self, path=None, kind=_ANY)


@dataclass(frozen=True)
class Sighting:
    cause: Cause
    packet: Packet
    finding: Finding


def sightings(lineage: Lineage) -> Iterator[Sighting]:
    first = lineage.first_break
    if first and first.finding.code not in WARNINGS and first.packet.state.delivery != "held":
        yield Sighting(_cause(first.packet, first.finding), first.packet, first.finding)
    warnings = [
        Sighting(_cause(lineage.packets[key], found), lineage.packets[key], found)
        for key, findings in lineage.findings.items()
        for found in findings
        if found.code in WARNINGS and key not in lineage.handled and not _waited_for_child(lineage, key, found)
    ]
    routes: dict[Hashable, str] = {}
    for each in sorted(warnings, key=lambda each: (each.finding.severity != "error", each.cause.route)):
        routes.setdefault(_fault_of(each), each.cause.route)
    yield from (each for each in warnings if routes[_fault_of(each)] == each.cause.route)


def kind_of_error(message: str) -> str:
    """`LookupError: order … not found`, whichever order it was."""
    if message.startswith("Traceback") and (raised := _IN_TRACEBACK.search(message)):
        message = raised[0]
    line = message.strip().partition("\n")[0][:_LONGEST_LINE].removesuffix("…")
    named = match[0] if (match := _EXCEPTION.match(line)) else ""
    words = _SEVERAL.sub(_ANY, _VALUE.sub(_ANY, line[len(named) :])).split()
    return brief(named + " ".join(words[:_MOST_WORDS]), 160).rstrip(".: ") + _ANY * (len(words) > _MOST_WORDS)


def _cause(packet: Packet, found: Finding) -> Cause:
    route, state = route_of(packet), packet.state
    if found.path:
        return Cause(route, found.code, _ID_IN_PATH.sub("*", _INDEX.sub("[]", found.path)), "")
    said = ""
    if found.code in ("failed", "blocked") and state.ending:
        said = state.ending.error or state.reason or state.ending.summary
    elif found.code == "rejected":
        said = state.rejection.partition(": ")[2]
    elif found.code == "scope_violation" and found.message.startswith("It called "):
        said = found.message.partition(", outside ")[0]
    kind = kind_of_error(said)
    return Cause(route, found.code, None, "" if kind == _ANY else kind)


def _fault_of(sighting: Sighting) -> Hashable:
    """A traced agent that hands one unusual field to several branches has made one fault, to count on one route."""
    terms, found = sighting.packet.terms, sighting.finding
    if found.code != "unusual_payload" or not (terms and terms.basis):
        return sighting.cause
    return sighting.packet.source, terms.parent_id, tuple(terms.consumes), found.message.rpartition(". ")[0]


def _waited_for_child(lineage: Lineage, packet_id: str, found: Finding) -> bool:
    children = lineage.links.children.get(packet_id, ()) if found.code == "unusually_slow" else ()
    return any(each.code == found.code for child in children for each in lineage.findings[child])
