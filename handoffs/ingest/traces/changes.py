"""Cutting the difference that an inference makes into changes, each small enough for one transaction."""

from collections.abc import Iterator
from dataclasses import dataclass, field

from more_itertools import chunked, map_reduce

from handoffs.formats.otlp.inference import Planned
from handoffs.ingest.traces.planning import Plan, Stored
from handoffs.ingest.traces.successors import Candidates
from handoffs.protocol.call_details import CALLS, ENDS
from handoffs.protocol.events import Event

_MOST_CALLS = 100
_REMOVAL_COST = 5
"""Taking an event back takes about as long as adding so many."""


@dataclass
class Change:
    """Events that are replaced together, as those of one packet must be."""

    plan: Plan
    removed: list[Stored] = field(default_factory=list)
    planned: list[Planned] = field(default_factory=list)
    added: list[Event] = field(default_factory=list)
    is_last: bool = False
    """Of its trace."""
    candidates: Candidates | None = None
    """Set if its packet is gone."""
    only_trims: bool = False
    """It removes calls, and leaves their packet as it is for a later change to work out again."""

    @property
    def cost(self) -> int:
        """Of writing it, in events."""
        return len(self.removed) * _REMOVAL_COST + len(self.added) + self.is_last


def changes_of(plan: Plan) -> Iterator[Change]:
    """A packet that is gone is removed last, when its successor is there."""
    removed = map_reduce(plan.removed, lambda each: None if each.type == "run.started" else each.packet or each.id)
    in_order = sorted(plan.added, key=lambda each: each.at)
    planned = map_reduce(in_order, lambda each: None if each.kind == "run.finished" else each.packet or each.id)
    last = Change(plan, removed.pop(None, []), planned.pop(None, []), is_last=True)
    packets = plan.inference.packets if plan.inference else []
    gone = {each.packet for each in plan.removed if each.type == "packet.created"}
    gone.difference_update(each.id for each in packets)
    for key in {**removed, **planned}:
        if key not in gone:
            yield from _of_packet(Change(plan, removed.get(key, []), planned.get(key, [])))
    candidates = Candidates(packets) if gone else None
    for key in removed:
        if key in gone:
            yield from _of_packet(Change(plan, removed[key], planned.get(key, []), candidates=candidates))
    yield last


def _of_packet(change: Change) -> Iterator[Change]:
    """A packet is created with its state. Its calls, which may be thousands, can go before that and come after."""
    if len(change.removed) > _MOST_CALLS:
        # An end is left for the change itself, which then reads the packet's remaining calls again.
        calls = sorted((each for each in change.removed if each.type in CALLS), key=lambda each: each.type not in ENDS)
        if calls and calls[0].type in ENDS:
            change.removed = [calls[0], *(each for each in change.removed if each.type not in CALLS)]
            yield from (Change(change.plan, some, only_trims=True) for some in chunked(calls[1:], _MOST_CALLS))
    later = [each for each in change.planned if each.kind in CALLS] if len(change.planned) > _MOST_CALLS else []
    if later:
        change.planned = [each for each in change.planned if each.kind not in CALLS]
    yield change
    yield from (Change(change.plan, planned=some) for some in chunked(later, _MOST_CALLS))
