"""Two runs side by side, aligned by route."""

from collections import defaultdict, deque
from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass
from itertools import islice
from typing import Any

from handoffs.protocol.json_values import brief, same
from handoffs.protocol.packets import Packet
from handoffs.queries.packet_details import PacketDetail, details_of
from handoffs.queries.snapshots import Snapshot

_ABSENT: Any = object()
_MOST_DIFFERENCES = 40
# Ids and measurements differ between any two runs. Every other field is compared, a sender's own included.
_IDENTITIES = (
    "source",
    "target",
    "taskId",
    "parentPacketId",
    "consumes",
    "reviews",
    "idempotencyKey",
    "checksum",
    "meta",
)
_MEASURED = ("finalStatus", "usage")
_OF_TRACES = ("basis", "possibleSources", "joins", "notRecorded")


@dataclass(frozen=True, eq=False)
class Pair:
    """A handoff of each run, or of only one."""

    ours: Packet | None
    theirs: Packet | None
    differs: bool
    """In how it went, whatever it carried."""

    @property
    def either(self) -> Packet:
        found = self.ours or self.theirs
        assert found is not None
        return found


@dataclass(frozen=True)
class Difference:
    path: str
    ours: str | None
    theirs: str | None
    """As JSON, or None where there is no such field."""


@dataclass(frozen=True)
class Contrast:
    outcome: list[Difference]
    passed: list[Difference]
    returned: list[Difference]
    not_recorded: list[str]
    """Of `payload` and `output`, those that one of the traces lacks, and that were not compared."""

    @property
    def cut_short(self) -> bool:
        return _MOST_DIFFERENCES in (len(self.passed), len(self.returned))


class Comparison:
    def __init__(self, ours: Snapshot, theirs: Snapshot) -> None:
        self.ours, self.theirs = ours, theirs
        # Aligned by the older run, so that swapping the two changes only the columns.
        is_older = ours.order.seqs[0] < theirs.order.seqs[0]
        aligned = _align(ours, theirs) if is_older else [(one, other) for other, one in _align(theirs, ours)]
        self.pairs = [
            Pair(one, other, _went_differently(_outcome(ours, one), _outcome(theirs, other))) for one, other in aligned
        ]

    def parting(self) -> Pair | None:
        """The first pair that went differently, or failing that, the first that carried something different.

        A parent is sent before its children and ends after them, so it gives way to a child that differs. An attempt
        that its run recovered from gives way to any other difference.
        """
        recovered = self.ours.lineage.handled | self.theirs.lineage.handled
        differing = [pair for pair in self.pairs if pair.differs]
        differing = [
            pair for pair in differing if recovered.isdisjoint(each.id for _, each in self._sides(pair))
        ] or differing
        parents = {run.lineage.links.parent.get(each.id) for pair in differing for run, each in self._sides(pair)}
        for pair in differing:
            sides = self._sides(pair)
            if parents.isdisjoint(each.id for _, each in sides) or any(_handed_over_badly(*each) for each in sides):
                return pair
        carried = zip(self.pairs, self.contrasts(self.pairs), strict=True)
        return next((pair for pair, contrast in carried if contrast.passed or contrast.returned), None)

    def contrasts(self, pairs: list[Pair]) -> Iterator[Contrast]:
        read = details_of(self.ours.project_id, (each for pair in pairs for each in (pair.ours, pair.theirs) if each))
        for pair in pairs:
            one, other = (next(read) if packet else None for packet in (pair.ours, pair.theirs))
            outcomes = _outcome(self.ours, pair.ours), _outcome(self.theirs, pair.theirs)
            names = dict.fromkeys([*outcomes[0], *outcomes[1]])
            outcome = [Difference(name, outcomes[0].get(name), outcomes[1].get(name)) for name in names]
            both = [each for each in (one, other) if each]
            has_payload, has_output = all(each.has_payload for each in both), all(each.has_output for each in both)
            not_passed = _IDENTITIES if has_payload else (*_IDENTITIES, "payload")
            not_returned = _MEASURED if has_output else (*_MEASURED, "output", "resultSummary")
            is_branch = any(each.packet.terms and each.packet.terms.joins for each in both)
            yield Contrast(
                [each for each in outcome if each.ours != each.theirs],
                _compare(one, other, not_passed, lambda each: each.fields),
                _compare(one, other, not_returned, lambda each: each.result or {}),
                ["payload"] * (not has_payload) + ["output"] * (not has_output and not is_branch),
            )

    def is_all_recorded(self) -> bool:
        return not any(each.not_recorded for each in self.contrasts(self.pairs))

    def _sides(self, pair: Pair) -> list[tuple[Snapshot, Packet]]:
        return [(run, packet) for run, packet in ((self.ours, pair.ours), (self.theirs, pair.theirs)) if packet]


def _handed_over_badly(run: Snapshot, packet: Packet) -> bool:
    return any(each.severity == "error" and each.side == "handoff" for each in run.lineage.findings[packet.id])


def _align(ours: Snapshot, theirs: Snapshot) -> list[tuple[Packet | None, Packet | None]]:
    """In our order. On a route, handoffs with the same objective pair up first, and then the rest in turn.

    An attempt that its run recovered from pairs only with another such, which leaves its retry to stand for it.
    """
    partner: dict[str, Packet] = {}
    unpaired = dict(theirs.packets)
    recovered = ours.lineage.handled | theirs.lineage.handled
    keys: list[Callable[[Packet], Hashable]] = [
        lambda each: (each.id in recovered, each.source, each.target, each.objective),
        lambda each: (each.id in recovered, each.source, each.target),
    ]
    for key in keys:
        queues: defaultdict[Hashable, deque[Packet]] = defaultdict(deque)
        for packet in unpaired.values():
            queues[key(packet)].append(packet)
        for packet in ours.packets.values():
            if packet.id not in partner and (queue := queues.get(key(packet))):
                partner[packet.id] = unpaired.pop(queue.popleft().id)

    # One that only they have goes after whatever it followed in their run.
    following: defaultdict[str | None, list[Packet]] = defaultdict(list)
    previous = None
    for packet in theirs.packets.values():
        if packet.id in unpaired:
            following[previous].append(packet)
        else:
            previous = packet.id
    rows: list[tuple[Packet | None, Packet | None]] = [(None, each) for each in following[None]]
    for packet in ours.packets.values():
        other = partner.get(packet.id)
        rows += [(packet, other), *((None, each) for each in (following[other.id] if other else ()))]
    return rows


def _outcome(run: Snapshot, packet: Packet | None) -> dict[str, str]:
    """Taint is left out: it only echoes a difference elsewhere."""
    if packet is None:
        return {}
    state = packet.state
    errors = {each.code for each in run.lineage.findings[packet.id] if each.severity == "error"} - {"tainted"}
    return {
        "delivery": state.delivery,
        "status": state.status,
        "verdict": state.verdict.verdict if state.verdict else "not checked",
        "errors": ", ".join(sorted(errors)) or "none",
    }


def _went_differently(one: dict[str, str], other: dict[str, str]) -> bool:
    """A bad verdict is among the errors, and a run in which one more result was checked has not gone differently."""
    return one | {"verdict": ""} != other | {"verdict": ""}


def _compare(
    one: PacketDetail | None,
    other: PacketDetail | None,
    left_out: tuple[str, ...],
    part: Callable[[PacketDetail], dict[str, Any]],
) -> list[Difference]:
    ours, theirs = (part(each) if each else {} for each in (one, other))
    names = [name for name in ours | theirs if name not in left_out + _OF_TRACES]
    found = (each for name in names for each in _differences(name, ours.get(name, _ABSENT), theirs.get(name, _ABSENT)))
    return list(islice(found, _MOST_DIFFERENCES))


def _differences(path: str, ours: Any, theirs: Any) -> Iterator[Difference]:
    if isinstance(ours, dict) and isinstance(theirs, dict):
        for key in ours | theirs:
            yield from _differences(f"{path}.{key[:80]}", ours.get(key, _ABSENT), theirs.get(key, _ABSENT))
    elif isinstance(ours, list) and isinstance(theirs, list):
        for index in range(max(len(ours), len(theirs))):
            one, other = (each[index] if index < len(each) else _ABSENT for each in (ours, theirs))
            yield from _differences(f"{path}[{index}]", one, other)
    elif not same(ours, theirs):
        if isinstance(ours, str) and isinstance(theirs, str):
            ours, theirs = _from_first_difference(ours, theirs)
        yield Difference(brief(path), _format(ours), _format(theirs))


def _from_first_difference(one: str, other: str) -> tuple[str, str]:
    """Two long texts that begin alike would otherwise be cut to the same words."""
    shared = next((index for index, pair in enumerate(zip(one, other, strict=False)) if pair[0] != pair[1]), None)
    start = (min(len(one), len(other)) if shared is None else shared) - 60
    return (f"…{one[start:]}", f"…{other[start:]}") if start > 100 else (one, other)


def _format(value: Any) -> str | None:
    if value is _ABSENT:
        return None
    return f'"{brief(value)}"' if isinstance(value, str) else brief(value)
