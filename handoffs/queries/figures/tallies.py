"""What the figures need to know of a stretch of samples, in a form that adds up without losing anything."""

from array import array
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from functools import cached_property
from itertools import chain

import msgspec
from more_itertools import map_reduce
from msgspec import Struct

from handoffs.protocol.usage import Usage, total
from handoffs.queries.figures.samples import Route, Sample

_SOUND, _BROKEN = ("sound", 1), ("broken", 1)
_TALLY_OVERHEAD = 1_500


class Tally(Struct, frozen=True):
    """It is stored with its arrays in the byte order of the machine."""

    first: int | None
    last: int | None
    """The times of its first and last sample."""
    sums: dict[str, int | float]
    usage: Usage | None
    acks: bytes
    completions: bytes
    """Sorted doubles."""
    outcomes: bytes
    """For each handoff that has gone one way or the other, oldest first, 1 if it broke."""
    times: bytes
    """Of those handoffs, as 64-bit integers."""
    faults: dict[str, tuple[int, int]]
    """By the code of a first break, how many there were and when the latest was."""

    @classmethod
    def of(cls, samples: Sequence[Sample]) -> "Tally":
        sums: defaultdict[str, float] = defaultdict(int)
        for marks, times in Counter([each.marks for each in samples]).items():
            for name, amount in marks:
                sums[name] += amount * times
        settled = [each for each in samples if _SOUND in each.marks or _BROKEN in each.marks]
        return cls(
            samples[0].at,
            samples[-1].at,
            dict(sums),
            total(each.usage for each in samples),
            _sorted(each.ack_ms for each in samples if each.ack_ms is not None),
            _sorted(each.completion_ms for each in samples if each.completion_ms is not None),
            bytes(_BROKEN in each.marks for each in settled),
            array("q", [each.at for each in settled]).tobytes(),
            faults((each.fault, (1, each.at)) for each in samples if each.fault),
        )

    @classmethod
    def merged(cls, tallies: Sequence["Tally"], in_order: bool = True) -> "Tally":
        """Unless each follows the one before in time, their outcomes make no series and are left out."""
        series = tallies if in_order else ()
        return cls(
            min((each.first for each in tallies if each.first is not None), default=None),
            max((each.last for each in tallies if each.last is not None), default=None),
            dict(added(tallies)),
            total(each.usage for each in tallies),
            _sorted(chain.from_iterable(doubles(each.acks) for each in tallies)),
            _sorted(chain.from_iterable(doubles(each.completions) for each in tallies)),
            b"".join(each.outcomes for each in series),
            b"".join(each.times for each in series),
            faults(chain.from_iterable(each.faults.items() for each in tallies)),
        )


_STORED = msgspec.json.Decoder(list[tuple[Route | None, Tally]])


class Tallies:
    """Of one stretch of time, by route. Runs, and what has no route, are under None."""

    def __init__(self, routes: dict[Route | None, Tally]) -> None:
        self.routes = routes

    @classmethod
    def of(cls, samples: Sequence[Sample]) -> "Tallies":
        """`samples` are oldest first."""
        return cls(map_reduce(samples, lambda each: each.route, None, Tally.of))

    @classmethod
    def merged(cls, stretches: Sequence["Tallies"]) -> "Tallies":
        if len(stretches) == 1:
            return stretches[0]
        return cls({route: Tally.merged(tallies) for route, tallies in by_route(stretches).items()})

    @classmethod
    def decode(cls, stored: bytes) -> "Tallies":
        return cls(dict(_STORED.decode(stored)))

    def encode(self) -> bytes:
        return msgspec.json.encode(list(self.routes.items()))

    def only(self, route: Route) -> "Tallies":
        return Tallies({route: self.routes[route]} if route in self.routes else {})

    @cached_property
    def whole(self) -> Tally:
        tallies = list(self.routes.values())
        return tallies[0] if len(tallies) == 1 else Tally.merged(tallies, in_order=False)

    @cached_property
    def size(self) -> int:
        """About how many bytes it takes, with its whole."""
        arrays = (
            2 * len(each.acks) + 2 * len(each.completions) + 9 * len(each.outcomes) for each in self.routes.values()
        )
        return sum(arrays) + _TALLY_OVERHEAD * (len(self.routes) + 1)


def by_route(stretches: Iterable[Tallies]) -> dict[Route | None, list[Tally]]:
    routes: defaultdict[Route | None, list[Tally]] = defaultdict(list)
    for stretch in stretches:
        for route, tally in stretch.routes.items():
            routes[route].append(tally)
    return routes


def added(tallies: Iterable[Tally]) -> defaultdict[str, float]:
    sums: defaultdict[str, float] = defaultdict(int)
    for tally in tallies:
        for name, amount in tally.sums.items():
            sums[name] += amount
    return sums


def doubles(packed: bytes) -> Sequence[float]:
    return memoryview(packed).cast("d")


def _sorted(values: Iterable[float]) -> bytes:
    return array("d", sorted(values)).tobytes()


def faults(counts: Iterable[tuple[str, tuple[int, int]]]) -> dict[str, tuple[int, int]]:
    found: dict[str, tuple[int, int]] = {}
    for code, (count, at) in counts:
        before, latest = found.get(code, (0, at))
        found[code] = before + count, max(latest, at)
    return found
