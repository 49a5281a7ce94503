"""The order in which a run's events are replayed.

What senders, people and Transom wrote keeps the order of the log. Events that were inferred from records are stored
in whatever order the records came, so they go by their own time, and never before what caused them.
"""

import heapq
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterator, Mapping
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

from django.db.models import BooleanField, ExpressionWrapper, Q

from handoffs.models import EventRow
from handoffs.protocol.packets import Packet
from handoffs.protocol.runs import Run

_STAGES = {"packet.assigned": -3, "gate.allow": -3, "packet.acknowledged": -2, "packet.terminal": 1}
_STAGES |= dict.fromkeys(("packet.status_changed", "model.started", "tool.invoked"), -1)
"""The order of one packet's events that have the same time."""


class Entry(NamedTuple):
    at: int
    seq: int
    type: str
    packet_id: str | None
    inferred: bool | None


class ReplayOrder:
    def __init__(self, entries: list[Entry]) -> None:
        self.entries = entries
        self.seqs = [each.seq for each in entries]

    @cached_property
    def places(self) -> dict[int, int]:
        return {seq: place for place, seq in enumerate(self.seqs)}

    @cached_property
    def _ascending(self) -> list[int]:
        return sorted(self.seqs)

    def count_up_to(self, at: int) -> int:
        """How many events have happened after this one. Another run's seq stands for the last of ours below it."""
        below = bisect_right(self._ascending, at)
        return self.places[self._ascending[below - 1]] + 1 if below else 0


def read_order(project_id: int, run: Run, packets: Mapping[str, Packet]) -> ReplayOrder:
    rows = EventRow.objects.filter(project_id=project_id, run_id=run.id, seq__lte=run.last_seq).order_by("seq")
    # A restored event has the stamp and no basis.
    inferred = ExpressionWrapper(Q(stamps__contains='"inferred":true'), BooleanField())
    entries = [Entry(*row) for row in rows.values_list("at", "seq", "type", "packet_id", inferred)]
    return ReplayOrder(in_true_order(entries, run, packets) if any(each.inferred for each in entries) else entries)


def in_true_order(entries: list[Entry], run: Run, packets: Mapping[str, Packet]) -> list[Entry]:
    """`entries` are in the order of the log."""
    causes_left: defaultdict[int, int] = defaultdict(int)
    effects: defaultdict[int, list[Entry]] = defaultdict(list)
    for cause, effect in _causes(entries, packets):
        causes_left[effect.seq] += 1
        effects[cause.seq].append(effect)

    times = [each.at for each in entries if each.inferred]
    first, last = min(times), max(times)

    def turn(each: Entry) -> tuple[int, int, Entry]:
        if each.inferred and each.type == "run.started":
            return first, -1, each
        if each.inferred and each.type == "run.finished":
            # Some host's clock may be ahead of the one on which the run finished.
            return last if run.finished and run.finish and each.seq == run.finish.seq else each.at, 1, each
        return each.at, 0, each

    ready = sorted(turn(each) for each in entries if not causes_left[each.seq])
    ordered = []
    while ready:
        ordered.append(entry := heapq.heappop(ready)[2])
        for effect in effects[entry.seq]:
            causes_left[effect.seq] -= 1
            if not causes_left[effect.seq]:
                heapq.heappush(ready, turn(effect))
    # Links that run in a circle leave their events in the order of the log.
    return ordered + [each for each in entries if causes_left[each.seq]]


def _causes(entries: list[Entry], packets: Mapping[str, Packet]) -> Iterator[tuple[Entry, Entry]]:
    """Pairs of an event and one that must come after it."""
    yield from pairwise(each for each in entries if not each.inferred)
    by_packet: defaultdict[str | None, list[Entry]] = defaultdict(list)
    for each in entries:
        by_packet[each.packet_id].append(each)
    created, taken, ended = (
        {each.packet_id: each for each in reversed(entries) if each.type == kind and each.packet_id}
        for kind in ("packet.created", "packet.acknowledged", "packet.terminal")
    )
    for packet_id, creation in created.items():
        later = [each for each in by_packet[packet_id] if each is not creation]
        inferred = sorted((each for each in later if each.inferred), key=lambda e: (e.at, _STAGES.get(e.type, 0), e))
        yield from pairwise([creation, *inferred])
        terms = packets[packet_id].terms if packet_id in packets else None
        if not creation.inferred or terms is None:
            continue
        yield from ((creation, each) for each in later if not each.inferred)
        for source in filter(None, (terms.parent_id, *terms.consumes)):
            if source != packet_id and source in created:
                yield created[source], creation
                if source in taken and taken[source].inferred and taken[source].at <= creation.at:
                    yield taken[source], creation
        for used in terms.consumes:
            if used not in (packet_id, terms.parent_id) and used in ended and ended[used].at == creation.at:
                yield ended[used], creation
        ours, parents = ended.get(packet_id), ended.get(terms.parent_id or "")
        if ours and parents and parents.inferred and ours is not parents and ours.at <= parents.at:
            yield ours, parents
