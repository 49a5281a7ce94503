"""Findings that take more than one packet of a run to see. Those that follow from one alone are in `findings`."""

from collections import Counter
from collections.abc import Callable, Iterator

from handoffs.protocol.findings import beyond_parent, finding, listed, tools_outside
from handoffs.protocol.links import Links
from handoffs.protocol.packets import Finding, Packet, Terms

Faults = Iterator[tuple[str, str]]
"""The id of a packet and a message, for each thing that is wrong."""

RunRule = Callable[[Links], Faults]
_RULES: list[tuple[RunRule, str | None]] = []


def run_rule(path: str | None = None) -> Callable[[RunRule], RunRule]:
    """Register a rule. Its name is its code, which needs a line in `KINDS`, and `path` is the field at fault."""

    def register(function: RunRule) -> RunRule:
        _RULES.append((function, path))
        return function

    return register


def find_in_run(links: Links) -> Iterator[tuple[str, Finding]]:
    for each, path in _RULES:
        for packet_id, message in each(links):
            yield packet_id, finding(each.__name__, message, path)


@run_rule()
def handoff_loop(links: Links) -> Faults:
    rounds: Counter[tuple[str, str | None, str]] = Counter()
    for key, packet in links.packets.items():
        terms = packet.terms
        if terms and terms.objective and not terms.inferred and key not in links.retry_of:
            route = (terms.source, packet.target, terms.objective_key or terms.objective)
            rounds[route] += 1
            if rounds[route] >= 3:
                yield key, f"{terms.source} has now handed {packet.target} this same objective {rounds[route]} times"


@run_rule(path="constraints")
def context_diluted(links: Links) -> Faults:
    for child, ours, theirs in _children(links):
        if theirs.constrained and not ours.constrained and not ours.inferred:
            yield child.id, f"Its parent {ours.parent_id} has constraints, and it passes on none"


@run_rule(path="tools")
def authority_escalation(links: Links) -> Faults:
    for child, ours, theirs in _children(links):
        for message in beyond_parent(ours, theirs):
            yield child.id, message


@run_rule()
def scope_violation(links: Links) -> Faults:
    for child, ours, theirs in _children(links):
        if ours.tools is None and (allowed := theirs.delegable_tools) is not None:
            for message in tools_outside(child.tools_used, allowed, "the tools that its parent delegates"):
                yield child.id, message


@run_rule()
def contradiction(links: Links) -> Faults:
    for key in links.children:
        state = links.packets[key].state
        if state.status == "completed" and state.ending:
            for claim, said in disputes(links, key).items():
                if claim not in state.ending.resolved:
                    sides = listed((f"{links.packets[child].target} says {value}" for child, value in said.items()), 4)
                    yield key, f"It completed without settling {claim}: {sides}"


def disputes(links: Links, packet_id: str) -> dict[str, dict[str, str]]:
    """The claims on which the children that a packet kept disagree: key, then a child for each value."""
    values: dict[str, dict[str, tuple[str, str]]] = {}
    discarded = links.discarded(packet_id)
    for child in links.children.get(packet_id, ()):
        if child not in discarded and (ending := links.packets[child].state.ending):
            for key, (identity, shown) in ending.claims.items():
                values.setdefault(key, {}).setdefault(identity, (child, shown))
    return {key: dict(said.values()) for key, said in values.items() if len(said) > 1}


def _children(links: Links) -> Iterator[tuple[Packet, Terms, Terms]]:
    """Each child, with its own terms and its parent's."""
    for key, parent in links.parent.items():
        child = links.packets[key]
        if child.terms and (theirs := links.packets[parent].terms):
            yield child, child.terms, theirs
